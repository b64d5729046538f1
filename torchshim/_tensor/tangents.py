"""Forward-mode differentiation: where tangents are kept, and how they pass through kernels, views and writes.

A tangent belongs to a base tensor and has its layout. So the tangent of a view is the same view of that, and the code
that makes views knows nothing of it. Tangents are computed on tensors, so the tape can differentiate them in turn.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir.values import spec_of
from torchshim._engine.transforms.conventions import without_conventions
from torchshim._engine.transforms.vjp import derivative
from torchshim._tensor import dispatch, primitives, saving
from torchshim._tensor.aliasing import Regather, edge_of, make_view, place_of, view_at
from torchshim._tensor.calls import Call, Plan, call_on_tensors
from torchshim._tensor.definitions import Definition
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge
from torchshim._tensor.storage import filled
from torchshim._tensor.tensor import Tensor, wrap


class _SharedBase:
    """The base of views that share memory and history with `tensor`, but not its tangent."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __getattr__(self, name: str) -> Any:
        return getattr(self.tensor, name)

    @property
    def _edge(self) -> Edge | None:
        return self.tensor._edge

    @_edge.setter
    def _edge(self, edge: Edge | None) -> None:
        self.tensor._edge = edge


class _Entry(NamedTuple):
    """The tangent of a base and its views. `whole` is dense, and stands for the bytes of `storage` from `start` on."""

    whole: Tensor
    storage: Any
    start: int
    watch: Any  # a weak reference to the base, which removes the entry


class Kept(dict[int, Tensor]):
    """Tangents that a node of the tape holds by position, for a backward pass within the level. Its end empties it."""


@contextlib.contextmanager
def tangents_enabled(enabled: bool) -> Iterator[None]:
    """Have this thread see tangents, or not, for a while."""
    previous, mode.tangents = mode.tangents, enabled
    try:
        yield
    finally:
        mode.tangents = previous


@contextlib.contextmanager
def computing_tangents() -> Iterator[None]:
    """Tangents have none of their own. They bypass the packers, as a checkpoint's second run is without them."""
    with tangents_enabled(False), saving.packing():
        yield


def _base_of(tensor: Tensor) -> Any:
    return tensor if tensor._view is None else tensor._view.base


def _start_of(tensor: Tensor) -> int:
    return tensor._offset * tensor._layout.dtype.itemsize


def _may_overlap(layout: Layout) -> bool:
    reach = 0
    for axis in reversed(layout.order):
        if layout.strides[axis] <= reach:
            return True
        reach += (layout.shape[axis] - 1) * layout.strides[axis]
    return False


def _zeros(layout: Layout) -> Tensor:
    return wrap(filled(layout.spec, 0, False), layout.plain if layout.dense else None)


def _zeros_over(layout: Layout) -> Tensor:
    """Dense zeros of which a tensor with this layout can be a view."""
    spec = layout.spec
    return _zeros(layout if layout.dense else contiguous_layout(spec_of((layout.span,), spec.dtype, spec.device)))


def _part(whole: Tensor, layout: Layout, distance: int) -> Tensor:
    """The view that begins so many bytes into a dense tensor."""
    if layout is whole._layout and not distance:
        return whole
    if not layout.spec.size:
        return _zeros(layout)
    size = layout.dtype.itemsize
    if not 0 <= distance <= whole._layout.spec.nbytes - layout.span * size:
        raise RuntimeError("this view reaches beyond the dual tensor that it was taken from, where there is no tangent")
    result = view_at(whole, layout, (_start_of(whole) + distance) // size)
    if result._edge is not None and mode.grad:
        result._edge = (Regather(edge_of(whole), place_of(result), place_of(whole), "AsStrided"), 0)
    return result


def set_apart(view: Tensor) -> Tensor:
    """Make a view, and those that will be taken from it, independent of its base's tangent."""
    if view._view is not None:
        base = view._view.base
        view._view = view._view._replace(base=_SharedBase(base if isinstance(base, Tensor) else base.tensor))
    return view


def primal_of(tensor: Tensor) -> Tensor:
    """A view of the whole tensor, with its history and without its tangent."""
    return set_apart(make_view(tensor, "Alias", lambda layout: (layout, 0)))


class Level:
    """The tangents that exist between `enter_dual_level` and `exit_dual_level`."""

    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}
        self._kept: weakref.WeakValueDictionary[int, Kept] = weakref.WeakValueDictionary()

    def open(self) -> None:
        """Have every op look for tangents."""
        Duals.level = self
        dispatch.route(self._dispatch)

    def close(self) -> None:
        """Drop all tangents."""
        dispatch.route(dispatch.dispatch)
        Duals.level = None
        self._entries.clear()
        for kept in list(self._kept.values()):
            kept.clear()

    def holds(self, *items: Any) -> bool:
        """Whether this thread sees a tangent on any of the items."""
        return mode.tangents and not mode.inference and any(
            isinstance(item, Tensor) and id(_base_of(item)) in self._entries for item in items)

    def refuse(self, operation: str, *items: Any) -> None:
        """Raise if a tangent would be lost."""
        if self.holds(*items):
            raise NotImplementedError(f"{operation} has no forward-mode derivative, and was given a dual tensor. If no "
                                      "tangent is meant to pass there, use detach().")

    def tangent(self, tensor: Any) -> Tensor | None:
        """The tangent of a tensor, if it has one. A write to either follows the other's views."""
        if not self.holds(tensor):
            return None
        entry = self._entries[id(_base_of(tensor))]
        if entry.storage is not tensor._storage:
            raise NotImplementedError("a dual tensor was pointed at other memory, by `.data =` or set_(), which its "
                                      "tangent cannot follow. Use copy_(), or make a new dual tensor.")
        return _part(entry.whole, tensor._layout, _start_of(tensor) - entry.start)

    def _enter(self, base: Any, whole: Tensor, start: int) -> None:
        entries, key = self._entries, id(base)
        entries[key] = _Entry(whole, base._storage, start, weakref.ref(base, lambda _: entries.pop(key, None)))

    def attach(self, tensor: Tensor, tangent: Tensor) -> Tensor:
        """Give a tangent to a new tensor or view. It is used as it is if it has the same dense layout."""
        layout, whole = tensor._layout, tangent
        if tangent._layout is not layout or not layout.dense or layout.sign:
            whole = _zeros_over(layout)
            with computing_tangents():
                primitives.copy_into(_part(whole, layout, 0), tangent)
        self._enter(_base_of(set_apart(tensor)), whole, _start_of(tensor))
        return tensor

    def with_tangent(self, tensor: Tensor, tangent: Tensor) -> Tensor:
        """A dual view of a tensor, or a copy if its elements may share memory, and so could not differ in tangent."""
        layout = tensor._layout
        with tangents_enabled(False):
            result = (primitives.copy_as(tensor, contiguous_layout(layout.spec)) if _may_overlap(layout)
                      else primal_of(tensor))
        return self.attach(result, tangent)

    def share(self, source: Tensor, result: Tensor) -> None:
        """Give the tangent of `source` to a tensor on the same memory, as if that were a view of it."""
        entry = self._entries.get(id(_base_of(source)))
        if entry is not None:
            self._enter(result, entry.whole, entry.start)

    def forget(self, base: Tensor) -> None:
        """Drop the tangent of a tensor that is no view."""
        self._entries.pop(id(base), None)

    def keep(self, items: Sequence[Any]) -> Kept:
        """The present tangents of some items."""
        kept = Kept()
        for place, tangent in enumerate(map(self.tangent, items)):
            if tangent is not None:
                kept[place] = primitives.copy_as(tangent, contiguous_layout(tangent._layout.spec))
        self._kept[id(kept)] = kept
        return kept

    def linear(self, function: Callable[..., Tensor], tensor: Tensor, *arguments: Any) -> Tensor:
        """Apply a linear function that makes a new tensor to a dual tensor."""
        tangent = self.tangent(tensor)
        with tangents_enabled(False):
            result = function(tensor, *arguments)
        with computing_tangents():
            return self.attach(result, function(tangent, *arguments))

    def assign(self, target: Tensor, source: Tensor) -> Tensor:
        """`primitives.assign`, where either tensor is dual."""
        tangent = self.tangent(source)
        with tangents_enabled(False):
            primitives.assign(target, source)
        self.overwrite(target, tangent)
        return target

    def overwrite(self, target: Tensor, tangent: Tensor | None) -> None:
        """Write the tangent of a tensor's new elements. None stands for zeros."""
        base = _base_of(target)
        if id(base) not in self._entries:
            self._enter(base, _zeros_over(base._layout), _start_of(base))
        part = self.tangent(target)
        assert part is not None
        with computing_tangents():
            primitives.copy_into(part, 0 if tangent is None else tangent)

    def _dispatch(self, definition: Definition, operands: Sequence[Any], static: tuple[Any, ...]) -> Any:
        result = dispatch.dispatch(definition, operands, static)
        if self._entries and self.holds(*(item for operand in operands for item in (
                operand if isinstance(operand, (list, tuple)) else (operand,)))):
            plan, items = dispatch.planned(definition, operands, static)
            self.push(plan, items, (result,) if plan.single else result)
        return result

    def push(self, plan: Plan, items: Sequence[Any], outputs: Sequence[Tensor]) -> None:
        """Give the outputs of a kernel their tangents. `items` are its inputs, as tensors or bare values."""
        given = {place: tangent for place, tangent in enumerate(map(self.tangent, items)) if tangent is not None}
        if not given or not plan.seeded:
            return
        with computing_tangents():
            found = _pushed(plan, [*items, *outputs], given)
        for index in plan.seeded:
            output = outputs[index]
            self.attach(output, found[index] if index in found else _zeros(output._layout))
        edge = outputs[plan.seeded[0]]._edge
        if edge is not None and isinstance(edge[0], Call):
            edge[0].tangents = self.keep([*items, *outputs])


def _pushed(plan: Plan, known: Sequence[Any], tangents: dict[int, Tensor]) -> dict[int, Tensor]:
    """The tangents of a kernel's outputs, by position, but for some that are zero. `known` has inputs, then outputs.

    The backward kernel is linear in the gradients, so its own backward kernel multiplies by the Jacobian. Unlike
    `jax.jvp`, that also serves the ops whose backward pass is written by hand.
    """
    rule = derivative(without_conventions(plan.kernel), tuple(tangents), plan.seeded, False)
    if not rule.seeds:
        return {}
    adjoint, count = rule.backward, len(rule.saved)
    twice = derivative(adjoint, tuple(range(count, len(adjoint.inputs))), tuple(range(len(adjoint.outputs))), False)
    specs, given = (*adjoint.inputs, *adjoint.outputs), list(tangents.values())
    items = [known[rule.saved[index]] if index < count else filled(specs[index], 0, False) for index in twice.saved]
    for index in twice.seeds:
        tangent, spec = given[index], adjoint.outputs[index]
        items.append(tangent if tangent._layout.spec is spec else primitives.copy_into(wrap(filled(spec, 0)), tangent))
    return dict(zip(rule.seeds, call_on_tensors(twice.backward, items)))


def carried(tensor: Tensor, result: Tensor) -> Tensor:
    """`result`, a new tensor without history on the memory of `tensor`, with any tangent that that has."""
    if Duals.level:
        Duals.level.share(tensor, result)
    return result
