"""NumPy arrays as the memory of a storage: viewing bytes at strides, and getting bytes that may be written to."""

from __future__ import annotations

import mmap
from typing import Any

import numpy as np

from torchshim._engine.ir.references import attribute_is_shared
from torchshim._engine.ir.values import OutOfMemoryError
from torchshim._tensor.layouts import Layout

_BYTE = np.dtype(np.uint8)
_BYTES_WORTH_MAPPING = 16 << 20


class _Untouched(mmap.mmap):
    """Zeros that take memory only where they are written. `calloc` clears a block that it has handed out before."""


def strided(host: np.ndarray, layout: Layout, offset: int) -> np.ndarray:
    """A view of some bytes."""
    dtype = layout.spec.dtype
    size = dtype.itemsize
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
    try:
        # Views, so that the count of references to the base tells whether anybody else can see it.
        if nbytes >= _BYTES_WORTH_MAPPING and _is_blank(array):
            return np.ndarray((nbytes,), _BYTE, _Untouched(-1, nbytes, access=mmap.ACCESS_COPY))[:]
        host = np.empty(nbytes, _BYTE)[:]
    except (MemoryError, OSError):
        raise OutOfMemoryError(f"The host is out of memory. It has no room for {nbytes} bytes.") from None
    strided(host, layout, 0)[...] = array
    return host


def owns_memory(array: Any) -> bool:
    """Whether an object is an array that is no window on somebody else's memory."""
    return array.__class__ is np.ndarray and (array.flags.owndata or array.base.__class__ is _Untouched)


def private_bytes(array: Any, layout: Layout) -> np.ndarray | None:
    """The memory of an array that has one holder, if nothing else views it and it lies as a dense layout says."""
    if array.__class__ is not np.ndarray or not array.flags.writeable or not array.size:
        return None
    if not owns_memory(array) and (attribute_is_shared(array, "base") or not owns_memory(array.base)):
        return None
    ordered = array if layout.contiguous else array.transpose(memory_order(layout))
    return ordered.reshape(-1).view(_BYTE) if ordered.flags.c_contiguous else None
