"""Safetensors files whose weights are stored in 8 bits, with a scale for each block."""

from __future__ import annotations

from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.distributed.checkpoint import _safetensors
from torchshim.distributed.checkpoint.hf_storage import HuggingFaceStorageReader
from torchshim.distributed.checkpoint.metadata import Metadata
from torchshim.distributed.checkpoint.planner import ReadItem

__all__ = ["QuantizedHuggingFaceStorageReader"]


@constrained(ignored={"thread_count": "It only tunes PyTorch's speed."},
             differences="MXFP4 weights, which are stored as `NAME_blocks` and `NAME_scales`, raise.")
class QuantizedHuggingFaceStorageReader(HuggingFaceStorageReader):
    """Multiplies each block of a matrix `NAME` by its entry of `NAME_scale_inv`, and rounds to `target_dtype`."""

    def __init__(self, path: Any, thread_count: int = 1, target_dtype: torch.dtype = torch.float32,
                 block_size: int = 128) -> None:
        super().__init__(path, thread_count)
        self.target_dtype, self.block_size = target_dtype, block_size

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        metadata = super().read_metadata()
        entries: dict[str, Any] = metadata.state_dict_metadata
        for name, entry in entries.items():
            if name.endswith("_blocks") and f"{name.removesuffix('_blocks')}_scales" in entries:
                raise NotImplementedError(f"{name!r} is in MXFP4, which torchshim cannot read")
            scales, blocks = entries.get(f"{name}_scale_inv"), [-(-size // self.block_size) for size in entry.size]
            if scales is not None and list(scales.size) != blocks:
                raise ValueError(f"{name!r} has {blocks} blocks of block_size={self.block_size}, but its scales have "
                                 f"the shape {list(scales.size)}")
        return metadata

    def _piece(self, item: ReadItem) -> Tensor:
        piece, name = super()._piece(item), f"{item.storage_index.fqn}_scale_inv"
        if name not in self._metadata.state_dict_metadata:
            return piece
        blocks = [(corner + start + np.arange(length)) // self.block_size for corner, start, length
                  in zip(item.storage_index.offset or (), item.storage_offsets, item.lengths)]
        scales = wrap_host(_safetensors.whole(self._metadata, name)[np.ix_(*blocks)])
        return (piece.float() * scales.float()).to(self.target_dtype)


_populate(globals())
