"""Keeping the holes that XLA's compiler leaves in the heap away from the programs that it has compiled.

A large compilation leaves over ten thousand free blocks of different sizes. glibc walks lists of those, under its lock,
whenever one of XLA's threads takes a buffer, which made a step a fifth slower than in a run that loads its programs
from disk. So their pages go back to the system, and their addresses are taken until the compiler next needs them.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

from torchshim._engine.backends.cpu import allocator

_MANY_HOLES = 2000
_SMALLEST, _LARGEST = 1 << 10, 1 << 20  # smaller blocks have a list for each size, and larger ones are few

_plugs: list[int] = []


class _Usage(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = [(name, ctypes.c_size_t) for name in (
        "arena", "ordblks", "smblks", "hblks", "hblkhd", "usmblks", "fsmblks", "uordblks", "fordblks", "keepcost")]


@functools.cache
def _library() -> Any:
    """The C library, if its allocator is ours to tune and can count its holes."""
    library = ctypes.CDLL(None) if allocator.tunable() else None
    if library is None or not hasattr(library, "mallinfo2"):
        return None
    library.mallinfo2.restype = _Usage
    library.malloc.restype = library.sbrk.restype = ctypes.c_size_t
    library.malloc.argtypes = library.free.argtypes = library.sbrk.argtypes = [ctypes.c_size_t]
    return library


def unplug() -> None:
    """Called before a compilation."""
    while _plugs:
        _library().free(_plugs.pop())


def plug() -> None:
    """Called after a compilation."""
    library = _library()
    if library is not None and library.mallinfo2().ordblks >= _MANY_HOLES:
        allocator.return_freed_memory()
        _plug(library)


def _plug(library: Any) -> None:
    """Take blocks of falling sizes, each size until the heap would have to grow. None is written to."""
    usage = library.mallinfo2()
    end = library.sbrk(0) - usage.keepcost
    size = left = usage.fordblks - usage.keepcost
    spared: list[int] = []  # held only so that the smaller blocks are not cut from them
    try:
        while size >= _SMALLEST and left > 0:
            address = library.malloc(size)
            if 0 < address < end:
                (spared if size > _LARGEST else _plugs).append(address)
                left -= size
            else:
                library.free(address)
                size = size * 3 // 4
    finally:
        for address in spared:
            library.free(address)
