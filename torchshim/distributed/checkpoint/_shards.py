"""Plain tensors and DTensors alike, as the boxes of a whole tensor that this rank holds."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import _engine
from torchshim._tensor.tensor import Tensor, alias, host_array, wrap_host
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed.checkpoint._boxes import Box, box_of, whole, within
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import DTensor, Partial, Shard, _geometry, distribute_tensor
from torchshim.distributed.tensor._distribute import constant
from torchshim.distributed.tensor._dtensor import from_piece


def is_global(item: Any) -> bool:
    """Whether something is a tensor that lies on several ranks."""
    return isinstance(item, DTensor)


def is_settled(tensor: Tensor) -> bool:
    """Whether the ranks hold elements of a tensor, and not terms that are still to be added up."""
    return not isinstance(tensor, DTensor) or not any(isinstance(item, Partial) for item in tensor.placements)


def settled(tensor: Any) -> Tensor:
    """A tensor without Partial placements. All ranks of its mesh call this."""
    return tensor if is_settled(tensor) else tensor.detach().redistribute(
        placements=_geometry.reduced(tensor.placements))


def parts_of(tensor: Tensor) -> list[tuple[Box, Tensor]]:
    """Each box that this rank holds of a settled tensor, with a view of its elements."""
    if not isinstance(tensor, DTensor):
        return [(whole(tensor.shape), alias(tensor))]
    if tensor.device_mesh.get_coordinate() is None:
        return []
    local, parts = alias(tensor._local_tensor), []
    own = whole(local.shape)
    spans = _geometry.global_spans(tensor.shape, tensor.device_mesh, tensor.placements)
    runs = [[(start, size, place) for (start, size), place in zip(
        along, itertools.accumulate((size for _, size in along), initial=0))] for along in spans]
    for corner in itertools.product(*runs):
        starts, sizes, places = zip(*corner) if corner else ((), (), ())
        parts.append((box_of(starts, sizes), local[within(box_of(places, sizes), own)]))
    return parts


def compact(tensor: Tensor) -> Tensor:
    """A plain tensor's elements alone, in one on the CPU that later writes do not reach."""
    return wrap_host(np.array(host_array(tensor, "a checkpoint"), order="C"))


def staged(tensor: Tensor) -> Tensor:
    """A settled copy on the CPU. All ranks of a DTensor's mesh call this."""
    tensor = settled(tensor)
    if tensor.is_meta or isinstance(tensor, DTensor) and tensor.device_mesh.get_coordinate() is None:
        return tensor
    if isinstance(tensor, DTensor):
        return from_piece(compact(tensor._local_tensor), tensor.device_mesh, tensor.placements, tensor.shape)
    return compact(tensor)


def is_unwritable(item: Any) -> bool:
    """Whether something is a tensor that must be replaced to take loaded values."""
    return isinstance(item, Tensor) and (item.is_meta or not is_settled(item))


def blank_like(tensor: Tensor) -> Tensor:
    """A settled tensor that lies as the given one does, and is not on the meta device."""
    if isinstance(tensor, DTensor):
        return constant(torch.empty, tensor.shape, tensor.device_mesh, _geometry.reduced(tensor.placements),
                        dtype=tensor.dtype)
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")


def gathered(tensor: Any) -> Tensor:
    """A DTensor as a whole one. All ranks of its mesh call this."""
    return tensor.detach().full_tensor()


def placed_like(value: Tensor, like: Tensor) -> Tensor:
    """A tensor that lies as `like` does. A part of a whole one does not keep that alive."""
    if is_global(value) and not is_global(like):
        return gathered(value)
    if isinstance(like, DTensor) and not is_global(value):
        value = distribute_tensor(value.detach(), like.device_mesh, like.placements, src_data_rank=None)
        _engine.flush("loading a checkpoint")
    return value


def stacked(local: Tensor, group: ProcessGroup) -> Tensor:
    """The ranks' tensors, joined along the first dimension. It shares memory with this rank's."""
    if is_global(local):
        raise NotImplementedError("experts that are spread over ranks cannot be sharded as well")
    mesh = DeviceMesh.from_group(group, "cuda" if local.is_cuda else "cpu")
    return DTensor.from_local(local.detach(), mesh, [Shard(0)])


def own_rows(value: Any, count: int, group: ProcessGroup, name: str) -> Tensor:
    """The reverse of `stacked`, where each rank has `count` rows. It also takes a whole tensor."""
    if len(value) != count * group.size():
        raise RuntimeError(f"size mismatch for {name}: the state dict holds {len(value)} experts, and the model has "
                           f"{count} on each of {group.size()} ranks")
    if is_global(value):
        if value.placements == (Shard(0),) and value.device_mesh.mesh.tolist() == group._ranks:
            return value.to_local()
        value = gathered(value)
    rows = value.detach()[group.rank() * count:][:count].clone()
    _engine.flush("loading a checkpoint")
    return rows
