"""Storages: the memory that views share."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import numpy as np

from torchshim._engine.ir import casts
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.references import attribute_is_shared
from torchshim._engine.ir.values import CPU, Borrowed, Spec, Value, from_host, number, on_host, spec_of
from torchshim._engine.runtime import recorder, transfers
from torchshim._engine.runtime.policy import Settings
from torchshim._engine.transforms.views import Window
from torchshim._tensor import host_arrays, layouts, places
from torchshim._tensor.host_arrays import strided
from torchshim._tensor.layouts import CONJUGATED, Layout

# Held from the reading of a storage's old contents to the writing of its new ones, or another thread's write in between
# would be lost. It is the engine's own lock, as a write may run a graph: with a second one, the order would matter.
# Nothing may wait for another thread or rank while it holds it.
writing = recorder.lock

_new = object.__new__
_ELEMENTS_WORTH_A_FLUSH = 1 << 18
_BYTES_WORTH_A_CUT = 2 << 20  # of a graph that computes what is written, and that could be compiled with the write
_BYTES_NEVER_COPIED = 64 << 20
_PATCHES_OF_A_BUFFER = 8
_PART, _SMALL_PART = 4, 64  # how many times the whole exceeds each


class Cell:
    """The tape's handle on a storage. An in-place write first points it at a copy with the old contents.

    `moved` has the tensors that left the storage by an assignment to `.data`, by their ids.
    """

    __slots__ = ("storage", "moved", "__weakref__")

    storage: Storage
    moved: dict[int, Any] | None


class Storage:
    """The current contents of a run of memory.

    Normally that is an immutable `value`, whose elements lie at the dense strides of `layout`. While NumPy or a raw
    pointer can see the memory, it is the bytes in `host` instead, and `value` is None. `direct` is the layout whose
    view is `value` itself, if there is one. A value is read without a lock, so `direct` is unset before `value` is.
    """

    __slots__ = ("value", "layout", "direct", "host", "home", "pinned", "version", "patches", "cell", "__weakref__")
    form = layouts.strided  # the `layout` of the tensors on it

    def __init__(self, value: Any, layout: Layout) -> None:
        self.value = value
        self.layout = layout
        self.direct: Layout | None = layout
        self.host: Any = None
        self.home: Any = None  # the `Pages` that `host` is in whenever there is one, once a library has borrowed it
        self.pinned = False  # a raw pointer is out, so the memory stays shared
        self.version = 0
        self.patches = 0  # how often a part was written, if the storage is large
        self.cell: weakref.ref[Cell] | None = None

    @classmethod
    def over(cls, host: np.ndarray, layout: Layout) -> Storage:
        """A storage on somebody else's bytes, which `layout` covers densely."""
        storage = cls(None, layout)
        storage.host, storage.direct = host, None
        return storage

    def share(self) -> np.ndarray:
        """The storage's bytes as real memory, which stays in step with it for as long as anybody holds a view."""
        with writing:
            if self.host is None:
                transfers.to_host(self.value)
                if self.home is None:
                    self.move_to(self._own_bytes())
                    if self.viewed():  # another thread has just read the value, which must not change
                        self.move_to(np.array(self.host)[:])
                else:
                    host = self.home.open()[:]
                    strided(host, self.layout, 0)[...] = self.value.data
                    self.move_to(host)
            return self.host  # type: ignore[return-value]

    def move_to(self, host: np.ndarray) -> None:
        """Hold the contents in these bytes from now on."""
        self.direct, self.host, self.value = None, host, None

    def _private_bytes(self) -> np.ndarray | None:
        """The memory of the concrete value, if nobody else can see either."""
        if attribute_is_shared(self, "value") or attribute_is_shared(self.value, "data"):
            return None
        return host_arrays.private_bytes(self.value.data, self.layout)

    def _own_bytes(self) -> np.ndarray:
        """The memory of the concrete value, which is first copied if anybody else can see it."""
        host = self._private_bytes()
        if host is None:
            host = host_arrays.copied_bytes(np.asarray(self.value.data), self.layout)
            self.value = Value(self.layout.spec, strided(host, self.layout, 0))
        return host

    def exposed(self, layout: Layout, offset: int) -> np.ndarray:
        """A view as a NumPy array that shares the storage's memory."""
        if layout.sign:
            raise RuntimeError(f"NumPy cannot share the memory of a {layout.sign} view. Call "
                               f"{'resolve_conj' if layout.sign is CONJUGATED else 'resolve_neg'}() first, for a copy.")
        return strided(self.share(), layout, offset)

    def viewed(self) -> bool:
        """Whether anybody else holds `host`, or a view of it."""
        return attribute_is_shared(self.host, "base") or attribute_is_shared(self, "host")

    def suit(self, layout: Layout) -> None:
        """Take the shape of a view of a whole shared vector, as a weight from a file is, to spare it at each use."""
        whole = layout.dtype is self.layout.dtype and (layout.spec.size,) == self.layout.shape
        if whole and self.host is not None and layout.contiguous and not layout.sign:
            self.layout = layout

    def is_shared(self) -> bool:
        """Whether anybody else can see the memory. If not, go back to holding a value. It needs the lock."""
        if self.host is None:
            return False
        if self.pinned or self.viewed():
            return True
        if self.home is not None:
            self.replace(Value(self.layout.spec, np.array(strided(self.host, self.layout, 0))), self.layout)
            self.home.close()
            return False
        if not host_arrays.owns_memory(self.host.base):
            return True
        array = strided(self.host, self.layout, 0)
        # A file may hold numbers at odd addresses, and NumPy would then copy them at each use.
        array = array if array.flags.aligned else host_arrays.aligned_copy(array)
        self.replace(Value(self.layout.spec, array), self.layout)
        return False

    def replace(self, value: Value, layout: Layout) -> None:
        """Hold other contents, of any size."""
        self.direct = None
        self.layout, self.value, self.direct, self.host, self.pinned = layout, value, layout, None, False

    def read(self, layout: Layout, offset: int, may_run: bool = False) -> Value:
        """The elements of a view. They are `Borrowed` if the memory is shared, or is written to in place."""
        if layout is self.direct:
            return self.value
        if layout.sign:
            return places.signed(self.read(layout.plain, offset, may_run), layout, may_run)
        base, base_layout = self.value, self.layout
        if base is None:
            with writing:
                self.suit(layout)
                if self.is_shared():
                    return Borrowed(layout.spec, strided(self.host, layout, offset))
                base, base_layout = self.value, self.layout
        return self._part(base, base_layout, layout, offset, may_run)

    def _part(self, base: Value, base_layout: Layout, layout: Layout, offset: int, may_run: bool) -> Value:
        if not layout.spec.size:
            return filled(layout.spec, 0)
        self.check_bounds(layout, offset)
        if layout.dtype is not base_layout.dtype:
            base, base_layout = places.as_type(base, base_layout, layout)
        if places.coincide(layout, base_layout):
            return base
        if base.graph is None and Settings.executor == "auto":
            # A batch cut from a data set must not bring the whole set into the graph.
            part = base.data.__class__ is np.ndarray and layout.spec.size < base.spec.size
            if part or may_run and base.spec.device == CPU and (
                    layout.spec.dtype.kind in "iub" or recorder.runs_at_once()):
                # Whoever kept a window on a buffer would make the next write copy all of it.
                kind = Borrowed if self.patches and layout.spec.size * _PART <= base.spec.size else Value
                return kind(layout.spec, places.peek(base, base_layout, layout, offset))
        return places.window(base_layout, layout).read(base, offset, may_run)

    def host_view(self, layout: Layout, offset: int, reason: str) -> np.ndarray:
        """The elements of a view, for reading at once."""
        if layout is self.direct:
            return transfers.to_host(self.value, reason)
        base, base_layout = self.value, self.layout
        concrete = base is not None and base.graph is None and base.spec.device == CPU
        if concrete and layout.spec.size and layout.dtype is base_layout.dtype and not layout.sign:
            self.check_bounds(layout, offset)
            return np.asarray(places.peek(base, base_layout, layout, offset))
        return transfers.to_host(self.read(layout, offset), reason)

    def check_bounds(self, layout: Layout, offset: int) -> None:
        """Raise unless a view lies within the storage."""
        if (offset + layout.span) * layout.dtype.itemsize > self.layout.spec.nbytes:
            raise RuntimeError(f"a tensor of shape {list(layout.shape)} at offset {offset} lies outside its storage "
                               f"of {self.layout.spec.nbytes} bytes")

    def write(self, layout: Layout, offset: int, value: Value, may_cut: bool = False) -> None:
        """Replace the elements of a view. It needs the lock, unless no other thread knows the storage.

        With `may_cut`, a pending value may be computed first, if that spares copying a large storage.
        """
        if layout is not self.direct:
            if not layout.spec.size:
                return
            if layout.sign:
                layout, value = layout.plain, places.signed(value, layout, True)
            pending = value.graph is not None
            if self.is_shared() or (not pending or may_cut and value.graph.__class__ is Graph) and (
                    self.takes_in_place(layout.spec.size, pending)):
                reason = "a small write to a large tensor" if self.host is None else (
                    "a write to memory shared with NumPy")
                contents = transfers.to_host(value, reason)
                self.writable(layout, offset)[...] = contents
                return
        if value.__class__ is Borrowed:
            value = value.copy()  # type: ignore[attr-defined]
        if layout is not self.direct:
            self.check_bounds(layout, offset)
            base, base_layout = self.value, self.layout
            if layout.dtype is not base_layout.dtype:
                base, base_layout = places.as_type(base, base_layout, layout)
            if not places.coincide(layout, base_layout):
                value = places.window(base_layout, layout).write(base, offset, value, True)
                self.note_patch(layout.spec.size)
            if base_layout is not self.layout:
                (value,) = recorder.record(places.overlaying(self.layout, value.spec), (self.value, value), True)
        if value.graph is not None:
            recorder.note_write(self, self.value, value)
        elif not on_host(value.spec.device) and value.data is not None:
            transfers.vouch_for(value, "a write")  # or a failed check would take the old contents with it
        self.value = value

    def note_patch(self, count: int) -> None:
        """Say that a graph will write so many elements. A large storage that keeps getting a few is a buffer."""
        size = self.layout.spec.size
        self.patches += size >= _ELEMENTS_WORTH_A_FLUSH and count * _SMALL_PART <= size

    def takes_in_place(self, count: int, pending: bool) -> bool:
        """Whether so many elements are better written at once, sparing a copy of the rest, as a replay buffer needs.

        `pending` says that they are still to be computed. It needs the lock.
        """
        spec = self.layout.spec
        if spec.size < _ELEMENTS_WORTH_A_FLUSH or spec.device != CPU or count * _PART > spec.size:
            return False
        if self.is_shared() or Settings.executor != "auto" or self.value.failed or recorder.capturing():
            return self.host is not None
        on_numpy, small = self.value.data.__class__ is np.ndarray, count * _SMALL_PART <= spec.size
        if not pending:
            return small or on_numpy
        if not small or spec.nbytes < _BYTES_WORTH_A_CUT:
            return False
        if self.value.graph is not None:
            return self.patches >= _PATCHES_OF_A_BUFFER or spec.nbytes >= _BYTES_NEVER_COPIED
        # What XLA holds, or a waiting graph reads anyway, is better overwritten by a compiled graph.
        return on_numpy and (host_arrays.is_uniform(self.value.data) or self._private_bytes() is not None)

    def writable(self, layout: Layout, offset: int) -> np.ndarray:
        """A view on the CPU to write through, for as long as the lock is held."""
        self.check_bounds(layout, offset)
        if self.is_shared():
            if not self.host.flags.writeable:
                raise RuntimeError("this tensor shares memory that is read-only; clone() it before writing")
            return strided(self.host, layout, offset)
        recorder.settle(self.value, "a small write to a large tensor")
        self.patches += 1
        return strided(self._own_bytes(), layout, offset)

    def is_buffer(self) -> bool:
        """Whether NumPy holds the contents, and parts of them are written to."""
        return bool(self.patches) and getattr(self.value, "data", None).__class__ is np.ndarray

    def restore(self, previous: Value) -> None:
        """Go back to `previous`, because the value that replaced it has failed."""
        if self.value is not None and self.value.failed and previous.spec is self.layout.spec:
            self.value = previous

    def saved(self) -> Cell:
        """The handle through which the tape reads this storage at backward time."""
        cell = None if self.cell is None else self.cell()
        if cell is None:
            cell = _new(Cell)
            cell.storage, cell.moved = self, None
            self.cell = weakref.ref(cell)
        return cell

    def hand_over(self) -> None:
        """Leave the present contents to the tape, before an in-place write."""
        cell = self.cell and self.cell()
        if cell:
            value = self.read(self.layout, 0)
            cell.storage = Storage(value.copy() if isinstance(value, Borrowed) else value, self.layout)
        self.cell = None


def spread(value: Value, view: Layout, offset: int, base: Layout) -> Value:
    """A value for the dense layout `base`: zeros, with `value` added at the places of a view."""
    if not view.spec.size:
        return filled(base.spec, 0)
    if view.sign:
        value = places.signed(value, view, False)
    return value if places.coincide(view, base) else places.window(base, view).spread(value, offset)


@functools.lru_cache(maxsize=4096)
def _expansion(spec: Spec) -> Window:
    return Window(spec_of((), spec.dtype, spec.device), (), spec.shape, (0,) * len(spec.shape))


def _scalar(item: Any, dtype: np.dtype) -> Any:
    if isinstance(item, int):
        item = number(item).data  # wraps where NumPy would refuse a Python integer
    with np.errstate(all="ignore"):
        return casts.cast_on_host(np.array(item), dtype)


@functools.cache
def _zero_and_one(dtype: np.dtype) -> tuple[Any, Any]:
    return _scalar(0, dtype), _scalar(1, dtype)


def filled(spec: Spec, item: Any, may_run: bool = True) -> Value:
    """A value with `item` everywhere."""
    usual = item.__class__ is int and 0 <= item <= 1
    scalar = _zero_and_one(spec.dtype)[item].copy() if usual else _scalar(item, spec.dtype)
    if not spec.size or not spec.shape:
        host = from_host(np.broadcast_to(scalar, spec.shape) if spec.shape else scalar)
        return host if spec.device == CPU else transfers.transfer(host, spec.device)
    window = _expansion(spec)
    source = Value(window.base if spec.device == CPU else spec_of((), spec.dtype, CPU), scalar)
    if on_host(spec.device) or spec.device == "meta":
        return window.read(source, 0, may_run)
    return window.read(transfers.transfer(source, spec.device), 0, may_run)
