"""Views. A dimension that a view leaves alone keeps its shards, and so do partial sums."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._engine import META, Shape
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._calls import Call, aligned, all_but, cuts_along, mapped, rule_for
from torchshim.distributed.tensor._contents import piece_of
from torchshim.distributed.tensor._dtensor import DTensor, become, twin_of, with_strides
from torchshim.distributed.tensor._geometry import SHARDS, Cut, Placements
from torchshim.distributed.tensor._moves import copied
from torchshim.distributed.tensor._plans import Labels, Rule, Run
from torchshim.distributed.tensor._rules.pointwise import pointwise
from torchshim.distributed.tensor.placement_types import Placement, Shard, _StridedShard


def _with_twins(call: Call, twin: Tensor) -> Any:
    return call.local(twin, *map(twin_of, call.tensors[1:]))


def viewed(call: Call, labels: Labels, result: Labels, local: Callable[[Tensor], Any] | None = None) -> Any:
    """The views that a call gives of its first argument. `local` takes those of a piece, if the call itself cannot."""
    like = _with_twins(call, twin_of(call.first))
    run = Run(call.name, [call.first], Rule([labels], result, (0,)))
    return run.wrapped(run.compute(local or call.local), like)


def _numbers_only(call: Call) -> bool:
    """Read the arguments that are tensors and stand for numbers. Returns whether the first is a tensor."""
    for key, item in list(call.arguments.items())[1:]:
        call.arguments[key] = mapped(item, lambda tensor: tensor.tolist())
    return isinstance(call.first, DTensor)


@rule_for("permute transpose swapdims swapaxes movedim moveaxis t")
def _permute(call: Call) -> Any:
    ndim = call.first.ndim
    order = call.local(torch.empty(tuple(range(2, ndim + 2)), device=META)).shape
    return viewed(call, range(ndim), [size - 2 for size in order])


@rule_for("narrow select unbind split chunk split_with_sizes tensor_split unsafe_split unsafe_chunk")
def _along(call: Call) -> Any:
    if not _numbers_only(call) or not call.first.ndim:
        return NotImplemented
    labels = all_but(call.first.ndim, call.dim())
    return viewed(call, labels, [item for item in labels if item is not None or call.name not in ("select", "unbind")])


@rule_for("__iter__")
def _iterate(call: Call) -> Any:
    return iter(call.first.unbind()) if call.first.ndim else NotImplemented


@rule_for("expand expand_as broadcast_to")
def _expand(call: Call) -> Any:
    tensor = call.first
    if not isinstance(tensor, DTensor):
        return tensor.expand(call["other"].shape)
    shape = _with_twins(call, twin_of(tensor)).shape
    labels = aligned(tensor, shape)
    return viewed(call, labels, range(len(shape)),
                  lambda piece: piece.expand([-1 if dim in labels else size for dim, size in enumerate(shape)]))


def _regrouped(mesh: DeviceMesh, cuts: Sequence[Cut], before: int, shape: Shape) -> dict[int, tuple[int, int]] | None:
    """Where the even cuts of a dimension fall in a new shape: by axis, the dimension and the blocks outside the cut.

    In the row-major index of an element each cut is one digit, and `before` counts the values of the digits above it.
    """
    outer, found = [1, *itertools.accumulate(shape, operator.mul)], {}
    if any(cut.blocks > 1 for cut in cuts[:-1]):
        return None
    for cut in cuts:
        before *= cut.blocks
        after = before * mesh.size(cut.axis)
        dim = next((dim for dim in range(len(shape)) if not before % outer[dim] and not outer[dim + 1] % after), None)
        if dim is None:
            return None
        found[cut.axis], before = (dim, before // outer[dim]), after
    return found


def _reshaped(tensor: DTensor, shape: Shape) -> dict[int, Placement]:
    """By axis of the mesh, the shards that the pieces of a tensor still are once it has another shape."""
    mesh, old = tensor._mesh, tensor._layout.shape
    kept: dict[int, Placement] = {}
    digits: dict[int, tuple[int, int]] = {}
    for dim, cuts in _geometry.cuts_of(mesh, tensor._placements).items() if tensor.numel() else ():
        before, taken = math.prod(old[:dim]), [item.dim for item in kept.values()]  # type: ignore[attr-defined]
        same = [new for new, size in enumerate(shape)
                if size == old[dim] and math.prod(shape[:new]) == before and new not in taken]
        if same:
            kept.update((cut.axis, _geometry.on_dim(tensor._placements[cut.axis], same[0])) for cut in cuts)
        elif _geometry.is_even(old[dim], mesh, cuts):
            found = _regrouped(mesh, cuts, before, shape) or {}
            plain = all(blocks == math.prod(mesh.size(other) for other, (dim_of_other, _) in found.items()
                                            if other < axis and dim_of_other == new)
                        for axis, (new, blocks) in found.items())
            if plain or not mesh._balanced:  # no sbp is strided
                digits.update(found)
    for axis, (dim, blocks) in digits.items():
        blocks //= math.prod(mesh.size(other) for other, (new, outside) in digits.items()
                             if other < axis and new == dim and outside * mesh.size(other) <= blocks)
        kept[axis] = Shard(dim) if blocks == 1 else _StridedShard(dim, split_factor=blocks)
    return kept


@rule_for("view view_as reshape reshape_as flatten unflatten ravel squeeze unsqueeze")
def _reshape(call: Call) -> Any:
    tensor = call.first
    if not isinstance(tensor, DTensor):
        return call.function(tensor, twin_of(call["other"]))
    if not call.name.endswith("_as"):
        _numbers_only(call)
    twin = twin_of(tensor)
    like = _with_twins(call, twin)
    if like is twin:
        return tensor
    if like.dtype is not tensor.dtype:
        return pointwise(call) if like.shape == tensor.shape else NotImplemented
    kept = _reshaped(tensor, like._layout.shape)
    labels = [dim if all(cut.axis in kept for cut in cuts_along(tensor, dim)) else None for dim in range(tensor.ndim)]
    run = Run(call.name, [tensor], Rule([labels], labels, (0,)))
    placements: Placements = tuple(kept[axis] if isinstance(item, SHARDS) else item
                                   for axis, item in enumerate(run.result))
    shape = _geometry.local_shape(like.shape, call.mesh, placements)
    if like._storage is not twin._storage:
        return run.wrapped(copied(run.pieces[0]).view(shape), like, placements)
    result = run.pieces[0].reshape(shape)
    if result._storage is not run.pieces[0]._storage:
        run.detour()
        result = run.pieces[0].view(shape)
    return run.wrapped(result, like, placements)


@rule_for("view_as_real view_as_complex")
def _complex(call: Call) -> Any:
    ndim, splitting = call.first.ndim, call.name == "view_as_real"
    return viewed(call, range(ndim) if splitting else all_but(ndim, ndim - 1), range(ndim))


@rule_for("as_strided as_strided_copy as_strided_scatter")
def _as_strided(call: Call) -> Any:
    tensor = call.first
    if not tensor._layout.contiguous or tensor._layout.spec.nbytes != tensor._storage.layout.spec.nbytes:
        raise RuntimeError(f"{call.name} reads memory, which a DTensor has only if it is contiguous and not a part of "
                           "another. Call it on a clone(), or on full_tensor().")
    run = Run(call.name, call.tensors, call.rule(()))
    run.detour()
    return run.wrapped(run.compute(call.local))


@rule_for("t_ transpose_ swapdims_ swapaxes_ squeeze_ unsqueeze_")
def _in_place(call: Call) -> Any:
    tensor, piece = call.first, piece_of(call.first)
    leaf = piece.requires_grad and piece.is_leaf
    if leaf and mode.grad:
        raise RuntimeError("autograd cannot follow an in-place change to a leaf that requires grad. "
                           "Do it under torch.no_grad(), or on a clone().")
    view = getattr(tensor._beside(piece), call.name[:-1])(*call._bound.args[1:], **call._bound.kwargs)
    if leaf:
        tensor.data = view
        return tensor
    return with_strides(become(tensor, view._local_tensor, call.mesh, view._placements, view.shape, view._storage),
                        view.stride())
