"""Storages: the memory that views share."""

from __future__ import annotations

import functools
import sys
import weakref
from typing import Any

import numpy as np

from torchshim._engine import casts, devices, recording
from torchshim._engine.execution import Settings
from torchshim._engine.kernels import Kernel, trace_kernel
from torchshim._engine.values import CPU, Borrowed, Spec, Value, from_host, number, spec_of
from torchshim._engine.windows import Window
from torchshim._tensor.layouts import Layout, contiguous_layout

_BYTE = np.dtype(np.uint8)
_ELEMENTS_WORTH_A_FLUSH = 1 << 18


class Cell:
    """The tape's handle on a storage. An in-place write first points it at a copy with the old contents."""

    __slots__ = ("storage", "__weakref__")

    def __init__(self, storage: Storage) -> None:
        self.storage = storage


class Storage:
    """The current contents of a run of memory.

    Normally that is an immutable `value`, whose elements lie at the dense strides of `layout`. While NumPy or a raw
    pointer can see the memory, it is the bytes in `host` instead, and `value` is None. `direct` is the layout whose
    view is `value` itself, if there is one.
    """

    __slots__ = ("value", "layout", "direct", "host", "home", "pinned", "version", "cell", "__weakref__")

    def __init__(self, value: Any, layout: Layout) -> None:
        self.value = value
        self.layout = layout
        self.direct: Layout | None = layout
        self.host: Any = None
        self.home: Any = None  # the `Pages` that `host` is in whenever there is one, once a raw pointer has named them
        self.pinned = False  # a raw pointer is out, so the memory stays shared until `pointers.recall`
        self.version = 0
        self.cell: weakref.ref[Cell] | None = None

    @classmethod
    def over(cls, host: np.ndarray, layout: Layout) -> Storage:
        """A storage on somebody else's bytes, which `layout` covers densely."""
        storage = cls(None, layout)
        storage.host, storage.direct = host, None
        return storage

    def share(self) -> np.ndarray:
        """The storage's bytes as real memory, which stays in step with it for as long as anybody holds a view."""
        if self.host is None:
            contents = recording.to_host(self.value)
            # A view, so that the count of references to its base tells whether anybody else can see it.
            host = (np.empty(self.layout.spec.nbytes, _BYTE) if self.home is None else self.home.open())[:]
            _strided(host, self.layout, 0)[...] = contents
            self.host, self.value, self.direct = host, None, None
        return self.host

    def exposed(self, layout: Layout, offset: int) -> np.ndarray:
        """A view as a NumPy array that shares the storage's memory."""
        return _strided(self.share(), layout, offset)

    def viewed(self) -> bool:
        """Whether anybody else holds `host`, or a view of it."""
        # Two references each: the one that we hold, and the argument.
        return sys.getrefcount(self.host.base) > 2 or sys.getrefcount(self.host) > 2

    def _still_shared(self) -> bool:
        """Whether anybody else can see the host memory. If not, go back to holding a value."""
        if self.pinned or self.viewed():
            return True
        if self.home is not None:
            self.replace(Value(self.layout.spec, np.array(_strided(self.host, self.layout, 0))), self.layout)
            self.home.close()
            return False
        owner = self.host.base
        if owner.__class__ is not np.ndarray or not owner.flags.owndata:
            return True
        self.replace(Value(self.layout.spec, _strided(self.host, self.layout, 0)), self.layout)
        return False

    def replace(self, value: Value, layout: Layout) -> None:
        """Hold other contents, of any size."""
        self.value, self.layout, self.direct, self.host, self.pinned = value, layout, layout, None, False

    def read(self, layout: Layout, offset: int, may_run: bool = False) -> Value:
        """The elements of a view. They are `Borrowed` if the memory is shared."""
        if layout is self.direct:
            return self.value
        if self.host is not None and self._still_shared():
            return Borrowed(layout.spec, _strided(self.host, layout, offset))
        if not layout.spec.size:
            return filled(layout.spec, 0)
        base, base_layout = self._as_type(layout, offset)
        if _same_places(layout, base_layout):
            return base
        if base.graph is None and Settings.executor == "auto":
            # A batch cut from a data set must not bring the whole set into the graph.
            part = base.data.__class__ is np.ndarray and layout.spec.size < base.spec.size
            if part or may_run and base.spec.device == CPU and (
                    layout.spec.dtype.kind in "iub" or recording.runs_at_once()):
                return Value(layout.spec, _peek(base, base_layout, layout, offset))
        return _window(base_layout, layout).read(base, offset, may_run)

    def host_view(self, layout: Layout, offset: int, reason: str) -> np.ndarray:
        """The elements of a view, for reading at once."""
        base = self.value
        concrete = self.host is None and base.graph is None and base.spec.device == CPU
        if concrete and layout is not self.direct and layout.spec.size and layout.dtype is self.layout.dtype:
            self.check_bounds(layout, offset)
            return np.asarray(_peek(base, self.layout, layout, offset))
        return recording.to_host(self.read(layout, offset), reason)

    def check_bounds(self, layout: Layout, offset: int) -> None:
        """Raise unless a view lies within the storage."""
        if (offset + layout.span) * layout.dtype.itemsize > self.layout.spec.nbytes:
            raise RuntimeError(f"a tensor of shape {list(layout.shape)} at offset {offset} lies outside its storage "
                               f"of {self.layout.spec.nbytes} bytes")

    def _as_type(self, layout: Layout, offset: int) -> tuple[Value, Layout]:
        self.check_bounds(layout, offset)
        if layout.dtype is self.layout.dtype:
            return self.value, self.layout
        (value,) = recording.record(_reinterpreting(self.layout, layout.spec.dtype), (self.value,), True)
        return value, contiguous_layout(value.spec)

    def write(self, layout: Layout, offset: int, value: Value) -> None:
        """Replace the elements of a view."""
        if layout is not self.direct:
            if not layout.spec.size:
                return
            if self.host is not None and self._still_shared():
                if not self.host.flags.writeable:
                    raise RuntimeError("this tensor shares memory that is read-only; clone() it before writing")
                contents = recording.to_host(value, "a write to memory shared with NumPy")
                _strided(self.host, layout, offset)[...] = contents
                return
            if layout.dtype is self.layout.dtype and self._write_in_place(layout, offset, value):
                return
        if value.__class__ is Borrowed:
            value = value.copy()  # type: ignore[attr-defined]
        if layout is not self.direct:
            base, base_layout = self._as_type(layout, offset)
            if not _same_places(layout, base_layout):
                value = _window(base_layout, layout).write(base, offset, value, True)
            if base_layout is not self.layout:
                (value,) = recording.record(_overlaying(self.layout, value.spec), (self.value, value), True)
        if value.graph is not None:
            recording.note_write(self, self.value, value)
        self.value = value

    def _write_in_place(self, layout: Layout, offset: int, value: Value) -> bool:
        """Write a small part of a large host array without copying the rest, as filling a replay buffer needs."""
        size = self.layout.spec.size
        if (size < _ELEMENTS_WORTH_A_FLUSH or layout.spec.size * 64 > size or self.layout.spec.device != CPU
                or Settings.executor != "auto" or value.graph is not None):
            return False
        self.check_bounds(layout, offset)
        recording.settle(self.value, "a small write to a large tensor")
        # Two references each: the holder's and the argument.
        if (sys.getrefcount(self.value) > 2 or sys.getrefcount(self.value.data) > 2
                or self.value.data.__class__ is not np.ndarray or not self.value.data.flags.owndata):
            self.value = Value(self.layout.spec, np.array(self.value.data))
        return _window(self.layout, layout).poke(self.value.data, offset, recording.to_host(value))

    def restore(self, previous: Value) -> None:
        """Go back to `previous`, because the value that replaced it has failed."""
        if self.value is not None and self.value.failed and previous.spec is self.layout.spec:
            self.value = previous

    def saved(self) -> Cell:
        """The handle through which the tape reads this storage at backward time."""
        cell = self.cell and self.cell()
        if not cell:
            cell = Cell(self)
            self.cell = weakref.ref(cell)
        return cell

    def hand_over(self) -> None:
        """Leave the present contents to the tape, before an in-place write."""
        cell = self.cell and self.cell()
        if cell:
            value = self.read(self.layout, 0)
            cell.storage = Storage(value.copy() if isinstance(value, Borrowed) else value, self.layout)
        self.cell = None


def _strided(host: np.ndarray, layout: Layout, offset: int) -> np.ndarray:
    dtype = layout.spec.dtype
    size = dtype.itemsize
    return np.ndarray(layout.shape, dtype, host, offset * size if layout.span else 0,
                      layout.strides if size == 1 else tuple(map(size.__mul__, layout.strides)))


def _peek(base: Value, base_layout: Layout, layout: Layout, offset: int) -> Any:
    """A view of a concrete value. Where that lies in memory as its layout says, a new shape needs no window."""
    data = base.data
    if data.__class__ is np.ndarray and base_layout.contiguous and data.flags.c_contiguous and data.dtype.kind != "V":
        return _strided(data, layout, offset)
    return _window(base_layout, layout).peek(base, offset)


def _same_places(layout: Layout, base: Layout) -> bool:
    return layout.spec is base.spec and layout.dense and layout.order == base.order


@functools.lru_cache(maxsize=8192)
def _window(base: Layout, view: Layout) -> Window:
    return Window(base.spec, base.strides, view.shape, view.strides)


def spread(value: Value, view: Layout, offset: int, base: Layout) -> Value:
    """A value for the dense layout `base`: zeros, with `value` added at the places of a view."""
    if not view.spec.size:
        return filled(base.spec, 0)
    return value if _same_places(view, base) else _window(base, view).spread(value, offset)


def _memory_order(layout: Layout) -> list[int]:
    return sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])


@functools.lru_cache(maxsize=256)
def _reinterpreting(base: Layout, dtype: np.dtype) -> Kernel:
    return trace_kernel("view as dtype", lambda array: [casts.reinterpret(array.transpose(_memory_order(base)), dtype)],
                        [base.spec], base.spec.device)


@functools.lru_cache(maxsize=256)
def _overlaying(base: Layout, flat: Spec) -> Kernel:
    order = _memory_order(base)
    inverse = np.argsort(order).tolist()
    return trace_kernel("write as dtype",
                        lambda old, new: [casts.overlay(old.transpose(order), new).transpose(inverse)],
                        [base.spec, flat], base.spec.device)


@functools.lru_cache(maxsize=4096)
def _expansion(spec: Spec) -> Window:
    return Window(spec_of((), spec.dtype, spec.device), (), spec.shape, (0,) * len(spec.shape))


def filled(spec: Spec, item: Any, may_run: bool = True) -> Value:
    """A value with `item` everywhere."""
    if isinstance(item, int):
        item = number(item).data  # wraps where NumPy would refuse a Python integer
    with np.errstate(all="ignore"):
        scalar = np.array(item).astype(spec.dtype)
    if not spec.size or not spec.shape:
        host = from_host(np.broadcast_to(scalar, spec.shape) if spec.shape else scalar)
        return host if spec.device == CPU else recording.transfer(host, spec.device)
    window = _expansion(spec)
    source = Value(spec_of((), spec.dtype, CPU), scalar)
    if devices.on_host(spec.device) or spec.device == "meta":
        return window.read(source, 0, may_run)
    return window.read(recording.transfer(source, spec.device), 0, may_run)
