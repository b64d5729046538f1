"""Memory that keeps its address while it is out of use."""

from __future__ import annotations

import ctypes
import functools
import mmap
from collections.abc import Callable

import numpy as np

from torchshim._engine.ir.values import OutOfMemoryError

AVAILABLE = hasattr(mmap, "MADV_DONTNEED")  # not on Windows
_NO_ACCESS = 0


@functools.cache
def _mprotect() -> Callable[[int, int, int], int]:
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return prototype(("mprotect", ctypes.CDLL(None)))


class Pages:
    """A run of addresses. Closed, it takes no memory, and an access faults where it would have met stale numbers."""

    def __init__(self, nbytes: int) -> None:
        self._map = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE)
        self.start = np.frombuffer(self._map, np.uint8).ctypes.data

    def open(self) -> np.ndarray:
        """The bytes, whose contents are not defined."""
        if _mprotect()(self.start, len(self._map), mmap.PROT_READ | mmap.PROT_WRITE):
            raise OutOfMemoryError(f"cannot get {len(self._map)} bytes of memory at the address of a storage")
        return np.frombuffer(self._map, np.uint8)

    def close(self) -> None:
        """Give the memory back to the system."""
        _mprotect()(self.start, len(self._map), _NO_ACCESS)
        self._map.madvise(mmap.MADV_DONTNEED)
