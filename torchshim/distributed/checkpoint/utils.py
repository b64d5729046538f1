"""Finding what a record is made from, or goes to."""

from __future__ import annotations

from typing import Any

from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _shards
from torchshim.distributed.checkpoint.metadata import MetadataIndex

__all__ = ["find_state_dict_object", "find_tensor_shard"]


def find_tensor_shard(tensor: Tensor, index: MetadataIndex) -> Tensor:
    """A view of the box that starts at `index.offset`, among those that this rank holds."""
    found = [part for box, part in _shards.parts_of(tensor) if index.offset in (None, box.offsets)]
    if not found:
        raise ValueError(f"this rank holds no part of {index.fqn!r} that starts at {index.offset}")
    return max(found, key=Tensor.numel)  # an empty box may start at the same place


def find_state_dict_object(state_dict: dict[str, Any], index: MetadataIndex) -> Any:
    """An object of a flat state dict, or a box of one of its tensors."""
    if index.fqn not in state_dict:
        raise ValueError(f"the state dict has no entry {index.fqn!r}")
    if isinstance(value := state_dict[index.fqn], Tensor):
        return find_tensor_shard(value, index)
    if index.offset is not None:
        raise ValueError(f"{index.fqn!r} is no tensor, so it has no part at {index.offset}")
    return value


_populate(globals())
