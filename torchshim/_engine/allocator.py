"""Having the C library keep freed memory.

XLA allocates a step's scratch space anew for each run. By default glibc maps and unmaps a block of that size each time,
and the page faults take a quarter of a training step.
"""

from __future__ import annotations

import ctypes
import functools
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -3, -4, -8
_LARGEST = 2 ** 31 - 1


@functools.cache
def keep_freed_memory() -> bool:
    """Tune glibc's allocator, unless the user has, and say whether it did.

    Call it before any thread starts: one that has made an arena of its own leaves that for XLA's threads to use.
    """
    tuned = any(key.startswith("MALLOC_") for key in os.environ)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM_THRESHOLD, _LARGEST)
    mallopt(_ARENA_MAX, 1)  # the arenas of other threads map every block above 64 MB
    if not mallopt(_MMAP_THRESHOLD, _LARGEST):  # older versions refuse a threshold this high
        mallopt(_MMAP_MAX, 0)
    return True


def return_freed_memory() -> None:
    """Give the system the pages of all free blocks, so that those which are never used again do not count."""
    if keep_freed_memory():
        ctypes.CDLL(None).malloc_trim(0)
