"""OneFlow's spelling of DTensors: a `placement` is a mesh whose uneven splits are balanced, and an sbp a placement."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import torchshim as torch
from torchshim import sbp as sbps
from torchshim._engine import META, Shape
from torchshim._ops.global_tensors import placement
from torchshim._tensor import dtypes
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.tensor import Tensor, alias
from torchshim.distributed._c10d.collectives import broadcast
from torchshim.distributed._c10d.objects import all_gather_object
from torchshim.distributed._c10d.world import world
from torchshim.distributed._errors import name_ranks
from torchshim.distributed.device_mesh import DeviceMesh, _agree, _grid, _join
from torchshim.distributed.tensor import _distribute, _geometry, _transfers
from torchshim.distributed.tensor._dtensor import DTensor, become, from_first_replica, from_piece, on_mesh_device
from torchshim.distributed.tensor._geometry import REPLICATE, SUM, Placements
from torchshim.distributed.tensor._moves import copied
from torchshim.distributed.tensor.placement_types import Shard
from torchshim.nn.parameter import Parameter


def mesh_for_ranks(device_type: str, ranks: Any) -> DeviceMesh:
    """The mesh behind a `placement`. The ranks are by default those of the whole job."""
    size = _join(device_type).size()
    return _transfers.mesh_of(device_type, _grid(range(size) if ranks is None else ranks, size))


def placement_of(tensor: DTensor) -> placement:
    """`Tensor.placement`."""
    return placement(tensor._mesh.device_type, tensor._mesh._ranks)


def sbp_of(tensor: DTensor) -> tuple[sbps.sbp, ...]:
    """`Tensor.sbp`."""
    if not all(isinstance(item, Shard) or item in (REPLICATE, SUM) for item in tensor._placements):
        raise AttributeError(f"the placements {tensor._placements} have no sbp")
    return tuple(sbps.split(item.dim) if isinstance(item, Shard) else sbps.partial_sum if item == SUM
                 else sbps.broadcast for item in tensor._placements)


def _mesh_for(given: Any) -> DeviceMesh:
    if not isinstance(given, placement):
        raise TypeError(f"placement must be a torchshim.placement, not {given!r}")
    return given._mesh


def _placements_for(given: Any, mesh: DeviceMesh, ndim: int) -> Placements:
    items = tuple(given) if isinstance(given, (tuple, list)) else (given,)
    if not all(isinstance(item, sbps.sbp) for item in items):
        raise TypeError(f"sbp must be split(dim), broadcast, partial_sum or a sequence of them, not {given!r}")
    if len(items) != mesh.ndim:
        raise ValueError(f"the ranks {mesh._ranks.tolist()} need one sbp for each of their {mesh.ndim} axes, but got "
                         f"{items}")
    if any(item._dim is not None and not -ndim <= item._dim < ndim for item in items):
        raise IndexError(f"{items} splits a dimension that a tensor of {ndim} dimensions does not have")
    return tuple(Shard(item._dim % ndim) if item._dim is not None else SUM if item == sbps.partial_sum else REPLICATE
                 for item in items)


class _Offer(NamedTuple):
    """What a rank brings to `to_global`."""

    target: str
    shape: Shape
    dtype: str
    requires_grad: bool
    meta: bool


def _sides(found: dict[int, Any]) -> str:
    return "; ".join(f"{name_ranks([rank for rank, item in found.items() if item == version])}: {version}"
                     for version in dict.fromkeys(found.values()))


def _whole_shape(shapes: dict[int, Shape], mesh: DeviceMesh, placements: Placements) -> Shape:
    """The shape of the tensor whose pieces have these shapes, by rank."""
    shape = list(shapes[mesh._key[2][0]])
    if {len(item) for item in shapes.values()} == {len(shape)}:
        for dim, cuts in _geometry.cuts_of(mesh, placements).items():
            splitting = tuple(slice(None) if axis in (cut.axis for cut in cuts) else 0 for axis in range(mesh.ndim))
            shape[dim] = sum(shapes[rank][dim] for rank in mesh._ranks[splitting].flat)
    needed = {int(rank): _geometry.local_shape(shape, mesh, placements, place)
              for place, rank in np.ndenumerate(mesh._ranks)}
    if needed != shapes:
        raise RuntimeError(f"to_global: the local tensors are not the pieces of one tensor. Their shapes are "
                           f"{_sides(shapes)}. A tensor of shape {tuple(shape)} would need {_sides(needed)}.")
    return tuple(shape)


def _from_local(tensor: Tensor, given: Any, sbp: Any) -> DTensor:
    if given is None or sbp is None:
        raise ValueError("to_global of a local tensor needs both `placement` and `sbp`")
    mesh = _mesh_for(given)
    offers: list[Any] = [None] * world().default.size()
    all_gather_object(offers, tuple(_Offer(f"{given} as {tuple(sbp) if isinstance(sbp, (tuple, list)) else (sbp,)}",
                                           tensor._layout.shape, tensor.dtype._name,
                                           bool(mode.grad and edge_of(tensor)), tensor.is_meta)))
    offers = [_Offer(*offer) for offer in offers]
    members = {rank: offers[rank] for rank in mesh._key[2]}
    for found in ({rank: offer.target for rank, offer in enumerate(offers)},
                  {rank: f"{offer.dtype} with requires_grad={offer.requires_grad}{' on meta' * offer.meta}"
                   for rank, offer in members.items()}):
        if len(set(found.values())) > 1:
            raise RuntimeError(f"ranks disagree on to_global. {_sides(found)}")
    first = offers[mesh._key[2][0]]
    placements = _placements_for(sbp, mesh, len(first.shape))
    shape = _whole_shape({rank: offer.shape for rank, offer in members.items()}, mesh, placements)
    if mesh._coordinate is None:  # what this rank passed does not count, and gets no gradient
        piece = torch.empty(first.shape, dtype=dtypes.BY_NAME[first.dtype], device=META,
                            requires_grad=first.requires_grad)
        return from_piece(copied(piece), mesh, placements, shape)
    piece = on_mesh_device(tensor, mesh, first.shape)
    return from_piece(from_first_replica(piece, mesh, placements), mesh, placements, shape)


def to_global(tensor: Tensor, given: Any, sbp: Any, grad_sbp: Any = None) -> DTensor:
    """`Tensor.to_global`."""
    if not isinstance(tensor, DTensor):
        result = _from_local(tensor, given, sbp)
    else:
        mesh = tensor._mesh if given is None else _mesh_for(given)
        placements = _placements_for(sbp_of(tensor) if sbp is None else sbp, mesh, tensor.ndim)
        result = (tensor.redistribute(placements=placements) if mesh == tensor._mesh
                  else _transfers.transferred(tensor, mesh, placements))
    if grad_sbp is not None:
        _placements_for(grad_sbp, result._mesh, result.ndim)
    return result


def convert_all(tensors: Sequence[Tensor], given: Any, sbp: Any) -> None:
    """Make each tensor, and its gradient, global in place. Nothing changes unless all of them can be converted."""
    with grad_enabled(False):
        results = [(to_global(tensor, given, sbp), tensor.grad) for tensor in tensors]
        results = [(new, None if grad is None else to_global(grad, given, sbp)) for new, grad in results]
    for tensor, (new, grad) in zip(tensors, results):
        wanted = tensor.requires_grad and tensor.is_leaf
        if not isinstance(tensor, DTensor):
            if isinstance(tensor, Parameter):
                vars(tensor)["_is_param"] = True
            tensor._edge = tensor._grad = None
            tensor.__class__ = DTensor
        become(tensor, alias(new._local_tensor).requires_grad_(wanted), new._mesh, new._placements, new.shape)
        tensor.grad = grad


def made(factory: Callable[..., Tensor], name: str, args: Sequence[Any], options: dict[str, Any]) -> DTensor:
    """The result of a factory that was given `placement=` and `sbp=`."""
    given, sbp, wanted = options.pop("placement", None), options.pop("sbp", None), options.pop("requires_grad", False)
    clashing = [key for key in ("device", "out") if options.pop(key, None) is not None]
    if given is None and sbp is None:
        raise ValueError(f"{name}: leave `placement` and `sbp` out to make a local tensor")
    if given is None or sbp is None or clashing:
        raise ValueError(f"{name}: a global tensor needs both `placement` and `sbp`, and takes no `device` or `out`")
    mesh, everybody = _mesh_for(given), world().default
    like = factory(*args, **options, device="cpu" if name == "tensor" else META)
    _agree(everybody, f"{name} of a {like.dtype._name}{tuple(like.shape)} on {given} as "
                      f"{tuple(sbp) if isinstance(sbp, (tuple, list)) else (sbp,)}")
    placements = _placements_for(sbp, mesh, like.ndim)
    if name in ("zeros", "ones", "empty"):
        return _distribute.constant(getattr(torch, name), like.shape, mesh, placements, dtype=like.dtype,
                                    requires_grad=wanted)
    if name == "tensor":
        broadcast(like, mesh._key[2][0])
    else:
        like = _distribute.drawn(lambda: factory(*args, **options, device="cpu"), name,
                                 everybody if name.startswith("rand") else None, options.get("generator"))
    return _distribute.from_whole(like, mesh, placements).requires_grad_(wanted)  # type: ignore[return-value]
