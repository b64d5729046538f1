"""NumPy arrays as the memory of a storage: viewing bytes at strides, and getting bytes that may be written to."""

from __future__ import annotations

import contextlib
import mmap
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from torchshim._engine.ir.references import attribute_is_shared
from torchshim._engine.ir.values import WORTH_ALIGNING, OutOfMemoryError, aligned_empty
from torchshim._tensor.layouts import Layout

_BYTE = np.dtype(np.uint8)
_BYTES_WORTH_MAPPING = 16 << 20


class _Untouched(mmap.mmap):
    """Zeros that take memory only where they are written. `calloc` clears a block that it has handed out before."""


class PrivateFile(mmap.mmap):
    """A file's bytes, to which writes stay private. Storages lie on parts of it, and share them where they overlap."""

    def __init__(self, *_: Any, **__: Any) -> None:
        self._parts: dict[int, tuple[int, int, weakref.ref[np.ndarray]]] = {}  # their bounds, by their ids

    def part(self, view: np.ndarray) -> np.ndarray:
        """The same bytes as a view of this memory, with a base of their own."""
        start = view.ctypes.data - np.frombuffer(self, _BYTE).ctypes.data
        base = np.ndarray(view.shape, _BYTE, self, start)
        key = id(base)
        self._parts[key] = start, start + base.size, weakref.ref(base, lambda _: self._drop(key))
        return base[:]

    def _drop(self, key: int) -> None:
        """Give back the pages that only this part lay on. A weight that XLA has copied would be in memory twice."""
        start, stop, _ = self._parts.pop(key)
        if stop - start < WORTH_ALIGNING or not hasattr(self, "madvise"):
            return
        others = sorted(item[:2] for item in self._parts.copy().values() if item[0] < stop and start < item[1])
        for low, high in (*others, (stop, stop)):
            first, end = start + -start % mmap.PAGESIZE, low - low % mmap.PAGESIZE
            if first < end:
                with contextlib.suppress(OSError):  # the process may have locked its memory
                    self.madvise(mmap.MADV_DONTNEED, first, end - first)
            start = max(start, high)

    def is_alone(self, base: np.ndarray) -> bool:
        """Whether an array is a part that no other one overlaps."""
        parts = self._parts.copy()
        own = parts.pop(id(base), None)
        return own is not None and not any(start < own[1] and own[0] < stop for start, stop, _ in parts.values())


def private_file(host: np.ndarray | None) -> PrivateFile | None:
    """The mapping that a storage's bytes are a part of, if any."""
    owner = getattr(getattr(host, "base", None), "base", None)
    return owner if isinstance(owner, PrivateFile) else None


@contextlib.contextmanager
def allocating(nbytes: int) -> Iterator[None]:
    """A block that takes so much of the host's memory, or fails as PyTorch does."""
    try:
        yield
    except (MemoryError, OSError):
        raise OutOfMemoryError(f"The host is out of memory. It has no room for {nbytes} bytes.") from None


def strided(host: np.ndarray, layout: Layout, offset: int) -> np.ndarray:
    """A view of some bytes."""
    dtype = layout.spec.dtype
    size = dtype.itemsize
    if not offset and layout.contiguous and len(layout.order) == len(layout.shape):  # the strides are NumPy's own
        return np.ndarray(layout.shape, dtype, host)
    return np.ndarray(layout.shape, dtype, host, offset * size if layout.span else 0,
                      layout.strides if size == 1 else tuple(map(size.__mul__, layout.strides)))


def memory_order(layout: Layout) -> list[int]:
    """All axes, outermost in memory first."""
    return sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])


def is_uniform(array: Any) -> bool:
    """Whether an array is one element repeated, as a filled tensor is until it is written to."""
    return array.size > 1 and not any(stride for size, stride in zip(array.shape, array.strides) if size > 1)


def _is_blank(array: Any) -> bool:
    """Whether an array is one element repeated, of which every bit is zero."""
    return is_uniform(array) and not any(array.flat[:1].tobytes())


def copied_bytes(array: Any, layout: Layout) -> np.ndarray:
    """New memory with the elements of an array at the strides of a dense layout."""
    nbytes = layout.spec.nbytes
    with allocating(nbytes):
        # Views, so that the count of references to the base tells whether anybody else can see it.
        if nbytes >= _BYTES_WORTH_MAPPING and _is_blank(array):
            return np.ndarray((nbytes,), _BYTE, _Untouched(-1, nbytes, access=mmap.ACCESS_COPY))[:]
        host = np.empty(nbytes, _BYTE)[:]
    strided(host, layout, 0)[...] = array
    return host


def aligned_copy(array: np.ndarray) -> np.ndarray:
    """A copy that XLA need not copy again, if it is large."""
    if array.nbytes < WORTH_ALIGNING or not array.flags.c_contiguous:
        return np.array(array)
    copy = aligned_empty(array.shape, array.dtype)
    copy[...] = array
    return copy


def owns_memory(array: Any) -> bool:
    """Whether an object is an array that is no window on somebody else's memory."""
    return array.__class__ is np.ndarray and (
        array.flags.owndata or array.base.__class__ is _Untouched
        or array.base.__class__ is PrivateFile and array.base.is_alone(array))


def private_bytes(array: Any, layout: Layout) -> np.ndarray | None:
    """The memory of an array that has one holder, if nothing else views it and it lies as a dense layout says."""
    if array.__class__ is not np.ndarray or not array.flags.writeable or not array.size:
        return None
    if not owns_memory(array) and (attribute_is_shared(array, "base") or not owns_memory(array.base)):
        return None
    ordered = array if layout.contiguous else array.transpose(memory_order(layout))
    return ordered.reshape(-1).view(_BYTE) if ordered.flags.c_contiguous else None
