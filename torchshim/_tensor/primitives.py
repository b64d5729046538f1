"""The few operations that the tape and in-place writes need themselves: copies, casts, sums and assignment."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.ir import casts
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import Borrowed, Shape, Spec, Value, detached, spec_of
from torchshim._engine.runtime import recorder, transfers
from torchshim._tensor import dtypes, memory
from torchshim._tensor.aliasing import check_writable, count_write, edge_of, keep_for_tape, set_history, write_value
from torchshim._tensor.definitions import Array, Operand, Raw, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_of
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.promotion import can_cast
from torchshim._tensor.routing import is_routed
from torchshim._tensor.storage import writing
from torchshim._tensor.tensor import Tensor, as_tensor, host_array, value_of, wrap, wrap_host


@kernel(None, elementwise=True)
def _to_copy(input: Operand, dtype: Any) -> Array:
    return casts.cast(input, dtype)


@kernel(None, elementwise=True)
def _copy(target: Raw, source: Operand) -> Array:
    return casts.cast(source, target.dtype)


@kernel(elementwise=True)
def add(input: Operand, other: Operand) -> Array:
    """The sum of two tensors or numbers."""
    return input + other


def add_gradients(first: Any, second: Any) -> Any:
    """As `add`, for tensors or bare values of one spec. A weight has as many of these as it has uses."""
    if first.__class__ is second.__class__ is Value:
        return recorder.record(_sum_kernel(first.spec), (first, second), True)[0]
    first, second = as_tensor(first), as_tensor(second)
    if is_routed(first) and is_routed(second) and first.layout is not second.layout:  # sparse gradients
        return first + second.to_sparse(layout=first.layout)
    return first + second if is_routed(first) or is_routed(second) else add(first, second)


@functools.lru_cache(maxsize=1024)
def _sum_kernel(spec: Spec) -> Kernel:
    layout = contiguous_layout(spec)
    return add._definition.plan(((), layout, layout)).kernel  # type: ignore[attr-defined]


@kernel()
def _sum_to_size(input: Array, extra: int, kept: Shape) -> Array:
    shape = [1 if axis in kept else input.shape[axis] for axis in range(extra, input.ndim)]
    return input.sum((*range(extra), *kept)).reshape(shape)


@functools.lru_cache(maxsize=1024)
def _broadcast_axes(whole: Shape, shape: Shape) -> tuple[int, Shape]:
    """How many axes a broadcast has added, and those that it has stretched."""
    extra = len(whole) - len(shape)
    return extra, tuple(axis for axis, size in enumerate(shape, extra) if size != whole[axis])


def sum_to_size(input: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast by summing."""
    return _sum_to_size(input, *_broadcast_axes(input._layout.shape, shape))


def cast(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    """The tensor in another dtype, or itself if it has that dtype."""
    return input if input._layout.dtype is dtype else _to_copy(input, dtype)


class _Copy(Node):
    """The backward of a copy. The tape itself takes the gradient back to the source's device."""

    __slots__ = ("label",)

    def __init__(self, edge: Edge, layout: Layout, label: str) -> None:
        super().__init__((edge,), (layout,))
        self.label = label

    def name(self) -> str:
        return self.label

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return grads

    backward_on_values = backward


def copy_as(input: Tensor, layout: Layout) -> Tensor:
    """A copy with a dense layout of the same shape and dtype, on any device. Values never change, so both share one."""
    if Duals.level and Duals.level.holds(input):
        return Duals.level.linear(copy_as, input, layout)
    taped = mode.grad and edge_of(input)
    value = input._storage.read(input._layout, input._offset, not taped)
    if isinstance(value, Borrowed):
        value = value.copy()
    moved = value.spec is not layout.spec
    if moved:
        value = transfers.transfer(value, layout.spec.device)
    if isinstance(value.data, np.ndarray) and input._layout is not input._storage.direct:
        # NumPy would carry a permuted order through all that follows, with the shortest axis in its inner loops.
        reorder = layout.contiguous and input._layout.dense and not input._layout.contiguous
        value = Value(value.spec, np.ascontiguousarray(value.data) if reorder else detached(value.data))
    result = wrap(value, layout.plain)
    if taped:
        result._edge = (_Copy(taped, layout, "ToCopyBackward0" if moved else "CloneBackward0"), 0)
    return result


def move(input: Tensor, device: str) -> Tensor:
    """The tensor on a device, or itself if it is there."""
    layout = input._layout
    if layout.spec.device == device:
        return input
    spec = spec_of(layout.shape, layout.spec.dtype, device)
    return copy_as(input, layout_of(spec, layout.strides) if layout.dense else wrap(Value(spec))._layout)


def assign(target: Tensor, source: Tensor) -> Tensor:
    """Make `target` hold the new tensor `source`, of the same spec, as the result of an in-place operation."""
    if Duals.level and Duals.level.holds(target, source):
        return Duals.level.assign(target, source)
    if target._layout.repeats:
        raise RuntimeError("cannot write to a tensor whose elements share memory, as they do after expand(). "
                           "Write to a clone().")
    if mode.grad and (edge_of(source) or edge_of(target)):
        check_writable(target)
        if source._edge is None or source._edge is target._edge:
            source = _copy(target, source)
        with writing:
            write_value(target, source._storage.read(source._layout, source._offset), taped=True)
            set_history(target, source._edge)
    elif source._storage is target._storage:  # a window that is borrowed from the target would keep it from changing
        write_value(target, value_of(source))
    else:
        write_value(target, source._storage.read(source._layout, source._offset, True))
    return target


def update(function: Callable[..., Tensor], target: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
    """Make `target` hold `function(target, ...)`, with no other thread's write in between."""
    with writing:
        layout = target._layout
        shared = target._storage.host is not None and memory.shared_map(target._storage) is not None
        if not shared or any((layout.sign, layout.repeats, mode.levels, Duals.level, mode.grad and edge_of(target))):
            return assign_result(target, function(target, *args, **kwargs))
        # Other processes may be writing to the elements that stay as they are, so only the rest are written back.
        before = np.array(host_array(target), order="C")
        copy = wrap_host(before.copy())
        assign_result(copy, function(copy, *args, **kwargs))
        if copy._edge is not None:
            return assign(target, copy)
        after, bits = np.array(host_array(copy), order="C"), f"V{before.itemsize}"
        keep_for_tape(target)
        np.copyto(target._storage.writable(layout, target._offset), after, where=after.view(bits) != before.view(bits))
        count_write(target)
        return target


def assign_result(target: Tensor, result: Tensor) -> Tensor:
    """As `assign`, after the checks and the cast of an in-place operation."""
    if result._layout.spec is not target._layout.spec:
        if not can_cast(result.dtype, target.dtype):
            raise RuntimeError(f"a {result.dtype} result cannot be written into a {target.dtype} tensor. "
                               "Convert that tensor, or use the form that returns a new one.")
        _check_shape(target, result._layout.shape)
        if result.device != target.device:
            raise RuntimeError(f"a result on {result.device} cannot be written to a tensor on {target.device}")
        result = cast(result, target.dtype)
    return assign(target, result)


def _check_shape(target: Tensor, shape: Shape) -> None:
    if shape != target._layout.shape:
        raise RuntimeError(f"a result of shape {list(shape)} cannot be written into a tensor of shape "
                           f"{list(target.shape)}. Use the form that returns a new tensor.")


def copy_into(target: Tensor, source: Any) -> Tensor:
    """Write a tensor or a number into `target`, broadcast, cast and moved as needed."""
    if isinstance(source, Tensor):
        if target.is_meta and not source.is_meta or source.ndim or not source.is_cpu:
            source = move(source, target._layout.spec.device)
        if source._layout.spec is target._layout.spec and not (mode.grad and (edge_of(source) or edge_of(target))):
            return assign(target, source)
        _check_shape(target, broadcast_shapes([target._layout.shape, source._layout.shape]))
    return assign(target, _copy(target, source))
