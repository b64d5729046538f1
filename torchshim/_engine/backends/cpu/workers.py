"""Threads that share the parts of one large kernel on the cold path. NumPy and XLA let go of Python's lock.

A signal handler may interpret a graph in the middle of another. The locks of `concurrent.futures` would then hang.
"""

from __future__ import annotations

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import threadpoolctl

from torchshim._engine.backends.xla.clients import core_count
from torchshim._engine.runtime.switches import InForce

_MOST = 16  # more would mostly wait for Python's lock


def count() -> int:
    """How many threads may work at once, the calling one included."""
    return min(InForce.switches.threads or _MOST, core_count(), _MOST)


class _Pool:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.size = 0

    def call(self, job: Callable[[], None], times: int) -> None:
        """Have a job run on so many threads, as far as they can be started."""
        with contextlib.suppress(RuntimeError):
            while self.size < times:
                threading.Thread(target=self._serve, name="torchshim worker", daemon=True).start()
                self.size += 1
        for _ in range(min(times, self.size)):
            self.jobs.put(job)

    def _serve(self) -> None:
        with np.errstate(all="ignore"):
            while True:
                self.jobs.get()()


_pool = functools.cache(_Pool)


def share(work: Callable[[int], None], parts: int) -> None:
    """Call `work` with the number of each part. The calling thread takes the first, and waits for no idle thread."""
    waiting = list(zip(range(parts - 1, 0, -1), [work] * parts))
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def take() -> tuple[int, Any]:
        try:
            return waiting.pop()
        except IndexError:
            return 0, None

    def assist() -> None:
        for number, task in iter(take, (0, None)):
            try:
                task(number)
                outcomes.put(None)
            except Exception as error:  # pylint: disable=broad-exception-caught
                outcomes.put(error)

    left = parts - 1
    try:
        _pool().call(assist, min(count(), parts) - 1)
        work(0)
        for number, _ in iter(take, (0, None)):
            work(number)
            left -= 1
    finally:
        waiting.clear()
    for _ in range(left):
        if (error := outcomes.get()) is not None:
            raise error


@functools.cache
def _blas() -> Any:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


def one_blas_thread() -> contextlib.AbstractContextManager[Any]:
    """For the time in which each thread multiplies matrices of its own."""
    return _blas().limit(limits=1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
