"""Views and in-place writes, and what both mean for the tape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir.values import Borrowed, Value, spec_of
from torchshim._tensor.dtypes import complex32
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import SINK, Edge, Node
from torchshim._tensor.storage import Storage, filled, spread, writing
from torchshim._tensor.tensor import Tensor, is_dual, value_of, wrap

Place = tuple[Layout, int]  # a layout and an offset
# From a tensor's layout and further arguments, the layout of a view and the distance to its first element.
Geometry = Callable[..., Place]

STALE_VIEW = ("a backward pass reached a view of complex32 elements whose base got another history after the view was "
              "taken. Take the view again after that change.")

_new = object.__new__
_new_tuple = tuple.__new__  # calling a named tuple's class takes three times as long


class View(NamedTuple):
    """What a view knows of its base: when the base's edge is no longer `base_edge`, its own is stale."""

    base: Tensor
    base_edge: Edge | None
    taped: bool  # whether gradients were enabled when it was taken


def edge_of(tensor: Tensor) -> Edge | None:
    """Where the tensor's gradient goes; None if it needs none."""
    view = tensor._view
    if view is not None and view.base_edge is not view.base._edge:
        base = view.base
        tensor._view = View(base, base._edge, view.taped)
        if base._edge is None or not tensor.dtype.is_floating_point and not tensor.dtype.is_complex:
            move_history(tensor, None)
        elif view.taped or tensor._edge is not SINK:
            move_history(tensor, (Regather(base._edge, place_of(tensor), place_of(base), "AsStrided"), 0))
    return tensor._edge


def move_history(tensor: Tensor, edge: Edge | None) -> None:
    """Give a tensor a new edge. A request to retain its gradient follows it."""
    old, tensor._edge = tensor._edge, edge
    if old and edge and old[0].hooks and old[1] in old[0].hooks.retained:
        edge[0].hook_tables().retained[edge[1]] = old[0].hooks.retained.pop(old[1])


def place_of(tensor: Tensor) -> Place:
    """Where in its storage a tensor lies."""
    return tensor._layout, tensor._offset


def view_at(input: Tensor, layout: Layout, offset: int) -> Tensor:
    """A view of `input`. If that needs a gradient and gradients are enabled, the caller sets the view's edge."""
    result, view = _new(Tensor), input._view  # every view passes here, so `on_storage` is written out
    base = input if view is None else view.base
    result._storage, result._layout, result._offset = input._storage, layout, offset
    result._view = _new_tuple(View, (base, base._edge, mode.grad and (view is None or view.taped)))
    result._edge = None if base._edge is None else SINK
    result._counter = input._counter
    result._leaf = result._grad = None
    return result


def make_view(input: Tensor, name: str, geometry: Geometry, *arguments: Any) -> Tensor:
    """The view that `geometry(layout, *arguments)` describes. Its gradient follows from the same function."""
    place = layout, distance = geometry(input._layout, *arguments)
    result = view_at(input, layout, input._offset + distance)
    if result._edge is not None and mode.grad:
        whole = contiguous_layout(input._layout.spec)
        if whole is not input._layout:
            place = geometry(whole, *arguments)
        result._edge = (Regather(input._edge if input._view is None else edge_of(input), place, (whole, 0), name), 0)
    return result


class Regather(Node):
    """The backward of every view: the gradient is laid out at one place of an empty storage and read at another."""

    __slots__ = ("source", "target", "label")

    def __init__(self, edge: Edge | None, source: Place, target: Place, label: str) -> None:
        Node.__init__(self, (edge,), (source[0],))
        self.source, self.target, self.label = source, target, label

    def name(self) -> str:
        return f"{self.label}Backward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (grads[0] if grads[0] is None else regather(grads[0], self.source, self.target),)

    def backward_on_values(self, grads: Sequence[Any]) -> Sequence[Any]:
        """The gradient as a bare value."""
        (grad,) = grads
        return (_regathered(grad if grad.__class__ is Value else _lasting_value(grad), self.source, self.target),)


def _scratch(part: Place, whole: Place) -> tuple[Layout, int, int]:
    """A dense layout in the dtype of `part` that covers two places, and the offsets of both in it."""
    (layout, offset), (other, other_offset) = part, whole
    if (layout.dtype is other.dtype and other.dense
            and other_offset <= offset and offset + layout.span <= other_offset + other.span):
        return other.plain, offset - other_offset, 0
    if other.dtype is complex32:
        raise NotImplementedError(STALE_VIEW)
    size, other_size = layout.dtype.itemsize, other.dtype.itemsize
    start = min(offset * size, other_offset * other_size) // max(size, other_size) * max(size, other_size)
    stop = max((offset + layout.span) * size, (other_offset + other.span) * other_size)
    flat = contiguous_layout(spec_of(((stop - start) // size,), layout.spec.dtype, layout.spec.device))
    return flat, offset - start // size, other_offset - start // other_size


def _lasting_value(tensor: Tensor) -> Value:
    value = tensor._storage.read(tensor._layout, tensor._offset)
    return value.copy() if isinstance(value, Borrowed) else value


def _regathered(value: Value, source: Place, target: Place) -> Value:
    scratch, source_offset, target_offset = _scratch(source, target)
    value = spread(value, source[0], source_offset, scratch)
    return value if scratch is target[0] else Storage(value, scratch).read(target[0], target_offset)


def regather(tensor: Tensor, source: Place, target: Place) -> Tensor:
    """Add `tensor` into zeros at the place `source`, and read the place `target`. Its adjoint swaps the two."""
    if is_dual(tensor):
        return Duals.level.linear(regather, tensor, source, target)
    result = wrap(_regathered(_lasting_value(tensor), source, target))
    if mode.grad and edge_of(tensor):
        result._edge = (Regather(tensor._edge, target, source, "AsStridedBackward"), 0)
    return result


class _Overwrite(Node):
    """The backward of a write through a view: the written part's gradient goes to the source, the rest to the base."""

    __slots__ = ("part", "whole")

    def __init__(self, base: Edge | None, source: Edge | None, part: Place, whole: Place) -> None:
        super().__init__((base, source), (whole[0],))
        self.part, self.whole = part, whole

    def name(self) -> str:
        return "CopySlices"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        (grad,) = grads
        if grad is None:
            return None, None
        return self.edges[0] and self._erase(grad), self.edges[1] and regather(grad, self.whole, self.part)

    def _erase(self, grad: Tensor) -> Tensor:
        if is_dual(grad):
            return Duals.level.linear(self._erase, grad)
        same = self.part[0].dtype is self.whole[0].dtype and self.whole[0].dense
        scratch, whole_offset, part_offset = _scratch(self.whole, self.whole if same else self.part)
        if same:
            part_offset = self.part[1] - self.whole[1]
        storage = Storage(spread(value_of(grad), self.whole[0], whole_offset, scratch), scratch)
        storage.write(self.part[0], part_offset, filled(self.part[0].spec, 0))
        result = wrap(storage.read(self.whole[0], whole_offset))
        if mode.grad and edge_of(grad):
            result._edge = (_Overwrite(grad._edge, None, self.part, self.whole), 0)
        return result


def write_value(target: Tensor, value: Value, taped: bool = False) -> None:
    """Replace a tensor's elements by a value of the same spec, leaving its history as it is."""
    storage = target._storage
    with writing:
        if storage.cell is not None:
            keep_for_tape(target, taped)
        storage.write(target._layout, target._offset, value, not taped)
        count_write(target)


def keep_for_tape(target: Tensor, taped: bool = False) -> None:
    """Before a write, leave the old contents to the tape. One through `.data` is meant to be seen."""
    if target._counter is None or taped:
        target._storage.hand_over()


def count_write(target: Tensor) -> None:
    """Advance a tensor's version."""
    if target._counter is None:
        target._storage.version += 1
    else:
        target._counter[0] += 1


def check_writable(target: Tensor) -> None:
    """Raise if a write to `target` cannot go on the tape."""
    view = target._view
    base = target if view is None else view.base
    if view is not None and not view.taped:
        raise RuntimeError("this view was taken under no_grad, so autograd cannot follow a write to it. "
                           "Take the view and write to it either both inside or both outside no_grad.")
    if base._edge is not None and base._edge[0] is base._leaf:
        raise RuntimeError(f"autograd cannot follow an in-place change to {'a view of ' * (view is not None)}a leaf "
                           "that requires grad. Do it under torch.no_grad(), or on a clone().")


def set_history(target: Tensor, edge: Edge | None) -> None:
    """Say that the elements of `target` now come from `edge`. For a view that changes the history of its base."""
    if target._view is None:
        move_history(target, edge)
    else:
        base = target._view.base
        move_history(base, (_Overwrite(base._edge, edge, place_of(target), place_of(base)), 0))
