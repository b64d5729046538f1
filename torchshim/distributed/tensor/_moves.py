"""Taking a rank's piece of a global tensor from one set of placements to another, and its gradient back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial as bound
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine import Shape, Value, spec_of
from torchshim._ops.shapes import joining, views
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import contiguous_layout
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, wrap
from torchshim.distributed._c10d import exchanges, plans, reductions
from torchshim.distributed._c10d.group import Planner
from torchshim.distributed._transport.base import Transport
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor import _geometry
from torchshim.distributed.tensor._geometry import SUM, Cut, Placements, Span
from torchshim.distributed.tensor.placement_types import Partial


class Route(NamedTuple):
    """A change of placements. The data travels as `dtype`, if that is given."""

    source: Placements
    target: Placements
    dtype: dtypes.dtype | None = None


def copied(piece: Tensor) -> Tensor:
    """A row-major copy. Values never change, so it costs nothing."""
    return primitives.copy_as(piece, contiguous_layout(piece._layout.spec))


def _blank(like: Tensor, sizes: dict[int, int]) -> Tensor:
    """A tensor for a collective to fill, with the shape of `like` but for `sizes`."""
    spec = like._layout.spec
    spec = spec_of(tuple(sizes.get(dim, size) for dim, size in enumerate(spec.shape)), spec.dtype, spec.device)
    return wrap(Value(spec) if spec.size else filled(spec, 0))


def taken(tensor: Tensor, dim: int, spans: Sequence[Span]) -> Tensor:
    """Some runs of a dimension, joined."""
    parts = [views.narrow(tensor, dim, *span) for span in spans]
    return parts[0] if len(parts) == 1 else joining.cat(parts, dim)


def _joined(parts: Sequence[Tensor], dim: int, spans: Sequence[Sequence[Span]]) -> Tensor:
    """The inverse of `taken`, given every rank's part."""
    if len(spans[0]) > 1:
        blocks = [joining.split_with_sizes(part, [size for _, size in own], dim) for part, own in zip(parts, spans)]
        parts = [part for block in zip(*blocks) for part in block]
    return joining.cat(list(parts), dim)


class _Journey:
    """One piece on its way. Each step works along one axis of the mesh; on `meta` only the shape changes."""

    def __init__(self, piece: Tensor, mesh: DeviceMesh, shape: Shape, what: str) -> None:
        self.piece, self.mesh, self.shape, self.what = piece, mesh, shape, what
        self.here = _geometry.position(mesh)

    def _run(self, axis: int, move: Callable[..., Any], inputs: Sequence[Tensor], outputs: Sequence[Tensor],
             planner: Planner) -> None:
        if not self.piece.is_meta:
            self.mesh.get_group(axis)._run(self.what, move, inputs, outputs, planner=planner)

    def _spans_before(self, dim: int, cuts: Sequence[Cut]) -> list[list[Span]]:
        """How the last of some cuts divided what the others had left."""
        length = _geometry.lengths(self.mesh, cuts[:-1], self.shape[dim], self.here)[-1]
        return _geometry.spans_of(self.mesh, cuts[-1], length)

    def gather(self, dim: int, cuts: Sequence[Cut]) -> None:
        """Undo the last of a dimension's cuts."""
        spans = self._spans_before(dim, cuts)
        parts = [_blank(self.piece, {dim: _geometry.total(own)}) for own in spans]
        sizes = [part._layout.spec.nbytes for part in parts]
        self._run(cuts[-1].axis, lambda transport, array: exchanges.all_gather(transport, array, sizes), [self.piece],
                  parts, bound(plans.all_gather, plans.shapes_of(parts)))
        self.piece = _joined(parts, dim, spans)

    def exchange(self, dim: int, cuts: Sequence[Cut], new_dim: int, cut: Cut) -> None:
        """Undo the last cut of one dimension and cut another along the same axis, without ever holding both whole."""
        old, new = self._spans_before(dim, cuts), _geometry.spans_of(self.mesh, cut, self.piece.shape[new_dim])
        had, gets = ([_geometry.total(own) for own in spans] for spans in (old, new))
        parts = [_blank(self.piece, {dim: length, new_dim: gets[self.here[cut.axis]]}) for length in had]
        sizes = np.outer(had, gets) * _blank(self.piece, {dim: 1, new_dim: 1})._layout.spec.nbytes
        self._run(cut.axis, lambda transport, *arrays: exchanges.all_to_all(transport, arrays, sizes),
                  [taken(self.piece, new_dim, own) for own in new], parts,
                  bound(plans.all_to_all, sizes // self.piece.dtype.itemsize, plans.shapes_of(parts)))
        self.piece = _joined(parts, dim, old)

    def _reduction(self, partial: Partial) -> reductions.Reduction:
        return reductions.checked(getattr(reductions.ReduceOp, partial.reduce_op.upper()),
                                   self.piece._layout.spec.dtype)

    def reduce(self, axis: int, partial: Partial) -> None:
        """Combine the ranks' terms."""
        result, reduction = _blank(self.piece, {}), self._reduction(partial)
        self._run(axis, lambda transport, array: [reductions.reduced(transport.all_reduce, array, reduction,
                                                                      transport.size)], [self.piece], [result],
                  bound(plans.all_reduce, reduction))
        self.piece = result

    def cut(self, dim: int, cut: Cut, partial: Partial | None) -> None:
        """Keep this rank's share of a dimension, of the combined terms if the piece is partial."""
        spans = _geometry.spans_of(self.mesh, cut, self.piece.shape[dim])
        if partial is None:
            self.piece = taken(self.piece, dim, spans[self.here[cut.axis]])
            return
        result = _blank(self.piece, {dim: _geometry.total(spans[self.here[cut.axis]])})
        reduction = self._reduction(partial)

        def move(transport: Transport, *arrays: np.ndarray) -> list[np.ndarray]:
            return [exchanges.reduce_scatter(transport, arrays, reduction)]

        self._run(cut.axis, move, [taken(self.piece, dim, own) for own in spans], [result],
                  bound(plans.reduce_scatter, reduction))
        self.piece = result

    def spread(self, axis: int, partial: Partial) -> None:
        """Make terms of a replicated piece. Where repeating it would change the result, the first rank keeps it."""
        if self.here[axis] and partial.reduce_op in ("sum", "product"):
            self.piece = wrap(filled(self.piece._layout.spec, partial.reduce_op == "product"))


def _pending(mesh: DeviceMesh, shape: Shape, route: Route) -> tuple[dict[int, list[Cut]], list[int], list[Any]]:
    """The cuts of each dimension at the start, the dimension of each that must be undone, and the cuts to make."""
    old, new = ({dim: [cut for cut in cuts if mesh.size(cut.axis) > 1]
                 for dim, cuts in _geometry.cuts_of(mesh, placements).items()} for placements in route[:2])
    undo, make = [], []
    for dim in range(len(shape)):
        before, after = old.get(dim, []), new.get(dim, [])
        shared = next((place for place, pair in enumerate(zip(before, after)) if pair[0] != pair[1]),
                      min(len(before), len(after)))
        undo += [dim] * (len(before) - shared)
        make += [(dim, cut) for cut in after[shared:]]
    return old, undo, make


def carried(piece: Tensor, mesh: DeviceMesh, shape: Shape, route: Route) -> Tensor:
    """This rank's piece at the end of a route, as a new tensor without history."""
    with grad_enabled(False):
        piece = primitives.cast(piece, route.dtype or piece.dtype)
        if route.source == route.target:
            return copied(piece)
        source, target = (" ".join(map(str, placements)) for placements in route[:2])
        journey = _Journey(piece, mesh, shape, f"moving a {piece.dtype._name}{tuple(shape)} from {source} to {target}")
        changed = [axis for axis, size in enumerate(mesh.shape)
                   if route.source[axis] != route.target[axis] and size > 1]
        partials = {axis: item for axis in changed if isinstance(item := route.source[axis], Partial)}
        for axis in [axis for axis in partials if (partials[axis], route.target[axis]) == (SUM, Partial("avg"))]:
            journey.piece = journey.piece * mesh.size(axis)
            changed.remove(axis)
            del partials[axis]
        cuts, undo, make = _pending(mesh, shape, route)
        if len(undo) == len(make) == 1 and undo[0] != make[0][0] and cuts[undo[0]][-1].axis == make[0][1].axis:
            dim = undo.pop()
            journey.exchange(dim, cuts[dim], *make.pop())
        for dim in undo:
            journey.gather(dim, cuts[dim])
            cuts[dim].pop()
        for dim, cut in make:
            journey.cut(dim, cut, partials.pop(cut.axis, None))
        for axis, partial in partials.items():
            journey.reduce(axis, partial)
        for axis in changed:
            if isinstance(item := route.target[axis], Partial):
                journey.spread(axis, item)
        return copied(journey.piece)


class Back(Node):
    """The backward of a move, which is another move: `move(gradient, *arguments)`.

    The backward of that is the first move again, since a second derivative's gradients lie as the tensors did.
    """

    __slots__ = ("move", "arguments")

    def __init__(self, edge: Edge, result: Tensor, move: Callable[..., Tensor], *arguments: Any) -> None:
        super().__init__((edge,), (result._layout,))
        self.move, self.arguments = move, arguments

    def name(self) -> str:
        return "RedistributeBackward"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (self.move(grads[0], *self.arguments),)


def moved(piece: Tensor, mesh: DeviceMesh, shape: Shape, route: Route, back: Route | None = None) -> Tensor:
    """`carried`, on the tape. Unless `back` says otherwise, a gradient lies as its tensor does but is never partial."""
    result = carried(piece, mesh, shape, route)
    if mode.grad and (edge := edge_of(piece)) and (result.dtype.is_floating_point or result.dtype.is_complex):
        back = back or Route(_geometry.reduced(route.target), _geometry.reduced(route.source))
        result._edge = (Back(edge, result, moved, mesh, shape, back, route), 0)
    return result
