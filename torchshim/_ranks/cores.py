"""Sharing a host's cores among its ranks."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Sequence

_BLAS_TIMEOUT = "OPENBLAS_THREAD_TIMEOUT"
_THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Blas:
    """What is known of NumPy's BLAS."""

    rests = False  # whether its threads soon leave the other cores after a product


def usable() -> list[int]:
    """The cores that this thread may run on."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def share(cores: Sequence[int], index: int, count: int) -> list[int]:
    """The cores of one rank among `count`. With more ranks than cores, neighbours have one in common."""
    start = index * len(cores) // count
    return list(cores[start:max(start + 1, (index + 1) * len(cores) // count)])


def thread_counts(count: int) -> dict[str, str]:
    """The variables that hold BLAS to a rank's share, unless the user has set any."""
    if count == 1 or any(name in os.environ for name in _THREAD_COUNTS):
        return {}
    return dict.fromkeys(_THREAD_COUNTS, str(max(1, len(usable()) // count)))


def let_blas_rest() -> None:
    """Load NumPy so that OpenBLAS's threads sleep 2**19 cycles after a product, unless it is too late for that.

    By default they spin for a tenth of a second, while XLA's threads and the interpreter's share what cores are left.
    """
    if "numpy" not in sys.modules and _BLAS_TIMEOUT not in os.environ:
        os.environ[_BLAS_TIMEOUT] = "19"
        try:
            importlib.import_module("numpy")
        finally:
            del os.environ[_BLAS_TIMEOUT]
        Blas.rests = True


def _binding() -> bool:
    return hasattr(os, "sched_setaffinity") and os.environ.get("TORCHSHIM_BIND_CORES") != "0"


def claim(index: int, count: int, launcher: int) -> None:
    """Keep this process to its share, by which XLA sizes its thread pool. A binding by the launcher stands."""
    with contextlib.suppress(OSError):
        if hasattr(os, "sched_getaffinity") and os.sched_getaffinity(0) != os.sched_getaffinity(launcher):
            return
    os.environ.update(thread_counts(count))
    if _binding():
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, share(usable(), index, count))


@contextlib.contextmanager
def lent(index: int, count: int) -> Iterator[None]:
    """Keep this thread to one rank's share for a while, so that a process started meanwhile inherits it."""
    if not _binding():
        yield
        return
    cores = usable()
    os.sched_setaffinity(0, share(cores, index, count))
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
