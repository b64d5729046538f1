"""Having the C library keep as much freed memory as a step needs again.

XLA allocates a step's scratch space anew for each run. By default glibc maps and unmaps a block of that size each time,
and the page faults take a quarter of a training step.

Threads have heaps of their own, and only the main thread's can keep a block above 64 MB. So large programs take their
memory on the calling thread. One heap for all would do too, but the compiler's threads then spend a quarter of their
time waiting for each other.
"""

from __future__ import annotations

import ctypes
import functools
import os
import platform
from typing import Any

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -2, -3, -4, -8
_LARGEST = 2 ** 31 - 1
_THREAD_HEAP = 64 << 20
_USUAL_BLOCK = 32 << 20  # as far as glibc raises its threshold for mapping by itself


class _Kept:
    block = total = 0


@functools.cache
def _tunable() -> Any:
    """glibc, unless there is none or the user has tuned it."""
    tuned = any(key.startswith("MALLOC_") for key in os.environ)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", "") or platform.libc_ver()[0] != "glibc":
        return None
    return ctypes.CDLL(None)


def limit_heaps(cores: int) -> None:
    """Called before XLA starts its many threads. Each heap keeps what was freed in it, and glibc allows 8 a core."""
    if library := _tunable():
        library.mallopt(_ARENA_MAX, 2 * cores if cores > 1 else 1)


def keep(block: int, total: int) -> None:
    """Keep freed blocks up to this size, and so many bytes of them. Larger blocks go back to the system."""
    if (block > _Kept.block or total > _Kept.total) and (library := _tunable()):
        _Kept.block = max(_Kept.block, block + block // 8, _USUAL_BLOCK)
        _Kept.total = max(_Kept.total, 2 * total, 2 * _Kept.block)
        library.mallopt(_TRIM_THRESHOLD, min(_Kept.total, _LARGEST))
        library.mallopt(_TOP_PAD, _THREAD_HEAP)  # or a thread's further heaps are unmapped whenever they fall empty
        # Older versions refuse a threshold above the usual one.
        if not library.mallopt(_MMAP_THRESHOLD, min(_Kept.block, _LARGEST)):
            library.mallopt(_MMAP_MAX, 0)


def return_freed_memory() -> None:
    """Give the system the pages of all free blocks, so that those which are never used again do not count."""
    if library := _tunable():
        library.malloc_trim(0)
