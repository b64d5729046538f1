"""What is computed over all the gradients of a model, which may lie on several meshes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import torchshim as torch
from torchshim import linalg
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import _geometry, _transfers
from torchshim.distributed.tensor._calls import Call, replica, rule_for
from torchshim.distributed.tensor._dtensor import DTensor, from_piece
from torchshim.distributed.tensor._geometry import REPLICATE, SHARDS
from torchshim.distributed.tensor.placement_types import Partial, Shard


def _joint_norm(pieces: Sequence[Tensor], order: float) -> Tensor:
    norms = [linalg.vector_norm(piece if piece.numel() else piece.new_zeros(1), order) for piece in pieces]
    return linalg.vector_norm(torch.stack([item.to(norms[0].device) for item in norms]), order)


@rule_for("get_total_norm")
def _total_norm(call: Call) -> Any:
    """One exchange serves all the tensors that are sharded along the same axes. They may lie on several meshes."""
    order, norms = call["norm_type"], []
    groups: dict[tuple[DeviceMesh, tuple[bool, ...]], list[Tensor]] = {}
    for tensor in call["tensors"]:
        if not isinstance(tensor, DTensor):
            norms.append(linalg.vector_norm(tensor, order))
        elif order <= 0:
            norms.append(_transfers.everywhere(cast(DTensor, linalg.vector_norm(tensor, order))))
        else:
            key = tensor._mesh, tuple(isinstance(item, SHARDS) for item in tensor._placements)
            groups.setdefault(key, []).append(tensor._piece_from(tensor, _geometry.reduced(tensor._placements)))
    for (mesh, sharded), pieces in groups.items():
        each = from_piece(_joint_norm(pieces, order).reshape([1] * mesh.ndim), mesh,
                          tuple(Shard(axis) if cut else REPLICATE for axis, cut in enumerate(sharded)),
                          [size if cut else 1 for size, cut in zip(mesh.shape, sharded)])
        norms.append(linalg.vector_norm(_transfers.everywhere(each), order))
    total = linalg.vector_norm(torch.stack([item.to(norms[0].device) for item in norms]), order)
    return replica(total, _transfers.whole_job(call.mesh) if call.mesh._balanced else call.mesh)


@rule_for("unscale")
def _unscale(call: Call) -> Any:
    """Every rank must skip the same steps, so each learns whether a gradient overflowed on any other."""
    groups: dict[Any, list[Tensor]] = {}  # by mesh
    for grad in call["grads"]:
        groups.setdefault(getattr(grad, "_mesh", None), []).append(getattr(grad, "_local_tensor", grad))
    flags = call.function(groups.pop(None, []), call["factor"])
    for mesh, pieces in groups.items():
        for flag in call.function(pieces, call["factor"]):
            flags.append(_transfers.everywhere(from_piece(flag, mesh, (Partial("max"),) * mesh.ndim, ())))
    return flags
