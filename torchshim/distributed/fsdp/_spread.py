"""Where a unit lies: the ranks that divide it, those that repeat it, and the device that computes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from torchshim._engine import CPU, accelerator_count
from torchshim._tensor import devices, primitives
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed.device_mesh import DeviceMesh, _group_of, _join
from torchshim.distributed.fsdp._movement import Cut
from torchshim.distributed.tensor import DTensor, Replicate, Shard
from torchshim.distributed.tensor._dtensor import from_piece
from torchshim.distributed.tensor.placement_types import _StridedShard


def default_device_type() -> str:
    """The type of device that is used unless another is asked for."""
    return "cuda" if accelerator_count() else CPU


def default_mesh() -> DeviceMesh:
    """All ranks, in one dimension."""
    kind = default_device_type()
    return DeviceMesh._made(kind, np.arange(_join(kind).size()))


class Spread:
    """A mesh whose last dimension divides, unless `undivided`, and whose other one replicates."""

    def __init__(self, mesh: Any, offload: bool, undivided: bool = False, device: Any = None) -> None:
        if not isinstance(mesh, DeviceMesh) or mesh.ndim > 2:
            raise ValueError(f"sharding takes a DeviceMesh of one dimension or two (replicate, shard), not {mesh!r}")
        if mesh._balanced:  # the mesh of a `placement`, whose uneven splits are not those of `chunk`
            mesh = DeviceMesh._made(mesh.device_type, mesh._ranks)
        groups = mesh.get_all_groups()
        self.mesh, self.size, self.key = mesh, mesh.size(), tuple(group._key for group in groups)
        self.shards: ProcessGroup | None = None if undivided else groups.pop()
        self.replicas: ProcessGroup | None = groups[0] if groups and (undivided or groups[0].size() > 1) else None
        self.device = devices.resolve(mesh.device_type if device is None else device)
        self._home = CPU if offload else self.device
        self.on_devices = mesh.get_all_groups()[-1]._keeps_on(self.device)  # whether no data need pass the host

    def neighbours(self, count: int) -> ProcessGroup:
        """This rank's run of `count` ranks, among those that divide."""
        assert self.shards is not None
        return _group_of(self.shards._ranks[self.shards.rank() // count * count:][:count])

    def mesh_for(self, whole: Tensor) -> DeviceMesh:
        """The mesh of a parameter's shard. That of a tensor-parallel one has the parameter's own dimensions too."""
        return DeviceMesh._concatenate([self.mesh, whole.device_mesh]) if isinstance(whole, DTensor) else self.mesh

    @no_grad()
    def shard(self, whole: Tensor, cut: Cut) -> DTensor:
        """This rank's part of a parameter, as a copy."""
        mesh, inner = self.mesh_for(whole), whole.placements if isinstance(whole, DTensor) else ()
        piece = (whole._local_tensor if isinstance(whole, DTensor) else whole).detach()
        placement: Any = Replicate()
        if cut.dim is not None and self.shards is not None:
            place = self.shards.size(), self.shards.rank()
            piece = (piece.new_empty(cut.part_shape(*place)) if piece.is_meta
                     else wrap_host(cut.part(host_array(piece), *place)))
            blocks = math.prod(mesh.size(axis) for axis, item in enumerate(inner, self.mesh.ndim)
                               if item.is_shard(cut.dim))
            placement = Shard(cut.dim) if blocks == 1 else _StridedShard(cut.dim, split_factor=blocks)
        piece = piece if piece.is_meta else primitives.move(piece, self._home)
        return from_piece(piece, mesh, (*[Replicate()] * (self.mesh.ndim - 1), placement, *inner), whole.shape)
