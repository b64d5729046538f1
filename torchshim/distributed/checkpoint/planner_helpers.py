"""For planners whose ranks hold other boxes of a tensor than a DTensor would."""

from __future__ import annotations

import operator

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint import _boxes
from torchshim.distributed.checkpoint.metadata import ChunkStorageMetadata, MetadataIndex, TensorStorageMetadata
from torchshim.distributed.checkpoint.planner import LoadItemType, ReadItem
from torchshim.serialization._containers import damaged

__all__ = ["create_read_items_for_chunk_list"]


def _corner(part: ChunkStorageMetadata, whole: ChunkStorageMetadata) -> torch.Size:
    return torch.Size(map(operator.sub, part.offsets, whole.offsets))


def create_read_items_for_chunk_list(fqn: str, checkpoint_md: TensorStorageMetadata,
                                     local_chunks: list[ChunkStorageMetadata]) -> list[ReadItem]:
    """The copies that fill some boxes of a tensor from the boxes that it was saved in."""
    items = []
    for place, box in enumerate(local_chunks):
        found = [(number, chunk, common) for number, chunk in enumerate(checkpoint_md.chunks)
                 if (common := _boxes.overlap(chunk, box))]
        if not _boxes.tile([common for *_, common in found], box):
            raise damaged(f"its parts of {fqn!r} do not make up the shape {list(checkpoint_md.size)}")
        items += [ReadItem(LoadItemType.TENSOR, MetadataIndex(fqn, box.offsets, place), _corner(common, box),
                           MetadataIndex(fqn, chunk.offsets, number), _corner(common, chunk), common.sizes)
                  for number, chunk, common in found]
    return items


_populate(globals())
