"""Timing a statement. A call only records its work, so the clock must wait for it, and unused results must be made."""

from __future__ import annotations

import contextlib
import enum
import textwrap
import time
import timeit
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torchshim as torch
from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim.utils.benchmark._measurement import Measurement, TaskSpec

_REASON = "a benchmark's timer"
_ATTEMPTS = 4  # at a block in which nothing is compiled
_SHORTEST_BLOCK = 0.005  # seconds, against which waiting for the device at its end counts for little


class Language(enum.Enum):
    """The language of a statement. Only Python can be timed."""

    PYTHON, CPP = range(2)


def timer() -> float:
    """Seconds on a clock that is read once all recorded work has finished."""
    _engine.synchronize(_REASON)
    return time.perf_counter()


@contextlib.contextmanager
def set_torch_threads(n: int) -> Iterator[None]:
    """`torch.set_num_threads` for a block."""
    count, limit = torch.get_num_threads(), _engine.InForce.switches.threads
    try:
        torch.set_num_threads(n)
        yield
    finally:
        torch.set_num_threads(count)
        _engine.switch(threads=limit)  # no limit differs from a limit to all cores


@constrained(unsupported={"global_setup": "It is for C++."},
             differences="A block during which the engine compiles is timed again, so a statement may run more often "
             "than was asked. There is no C++ and no `collect_callgrind`.")
class Timer:
    """Times `stmt` after `setup`. Both see `globals` and `torch`, and run on `num_threads` threads."""

    # pylint: disable-next=redefined-outer-name
    def __init__(self, stmt: str = "pass", setup: str = "pass", global_setup: str = "", timer: Any = timer,
                 globals: dict[str, Any] | None = None, label: str | None = None, sub_label: str | None = None,
                 description: str | None = None, env: str | None = None, num_threads: int = 1,
                 language: Language | str = Language.PYTHON) -> None:
        if not isinstance(stmt, str):
            raise ValueError("`stmt` is code as text. To time a function, pass stmt='f()' and globals={'f': f}.")
        if language not in (Language.PYTHON, "py", "python"):
            raise NotImplementedError(f"torchshim has no C++ interface, so only Python can be timed, not {language!r}")
        stmt, setup = (textwrap.dedent(code).strip() for code in (stmt, setup))
        self._task_spec = TaskSpec(stmt, setup, global_setup, label, sub_label, description, env, num_threads)

        def clock() -> float:
            _engine.synchronize(_REASON)
            return timer()

        # Each run is a graph of its own: XLA would do the equal runs of one graph only once.
        self._timer = timeit.Timer(f"{stmt}\n_end_run({_REASON!r})", setup, clock,
                                   {"torch": torch, **(globals or {}), "_end_run": _engine.flush})

    @contextlib.contextmanager
    def _prepared(self) -> Iterator[None]:
        with set_torch_threads(self._task_spec.num_threads), _engine.profiling.computing_unused_results():
            yield

    def _block(self, number: int) -> float:
        for _ in range(_ATTEMPTS - 1):
            compiles = _engine.report.current.compiles
            seconds = self._timer.timeit(number)
            if compiles == _engine.report.current.compiles:
                return seconds
        return self._timer.timeit(number)

    def timeit(self, number: int = 1000000) -> Measurement:
        """One block of `number` runs, after a few to warm up."""
        with self._prepared():
            self._timer.timeit(max(number // 100, 2))
            return Measurement(number, [self._block(number)], self._task_spec)

    def _blocks(self, min_run_time: float, enough: Callable[[Measurement], bool],
                callback: Callable[[int, float], Any] | None) -> Measurement:
        with self._prepared():
            self._timer.timeit(2)
            made = Measurement(1, [], self._task_spec)
            while self._block(made.number_per_run) < min(_SHORTEST_BLOCK, min_run_time) and made.number_per_run < 1e6:
                made.number_per_run *= 10
            while not made.raw_times or sum(made.raw_times) < min_run_time or not enough(made):
                made.raw_times.append(self._block(made.number_per_run))
                if callback is not None:
                    callback(made.number_per_run, made.raw_times[-1])
            return made

    def blocked_autorange(self, callback: Callable[[int, float], Any] | None = None,
                          min_run_time: float = 0.2) -> Measurement:
        """Blocks of a suitable size for `min_run_time` seconds. `callback` gets each one's size and time."""
        return self._blocks(min_run_time, lambda _: True, callback)

    def adaptive_autorange(self, threshold: float = 0.1, *, min_run_time: float = 0.01, max_run_time: float = 10.0,
                           callback: Callable[[int, float], Any] | None = None) -> Measurement:
        """Blocks until the interquartile range is below `threshold` of the median, or for `max_run_time` seconds."""
        return self._blocks(min_run_time, lambda made: sum(made.raw_times) > max_run_time or len(
            made.raw_times) > 3 and made.meets_confidence(threshold), callback)

    def repeat(self, repeat: int = -1, number: int = -1) -> NoReturn:
        """Raise, as in PyTorch."""
        raise NotImplementedError("a Timer chooses its own repeats; call blocked_autorange()")

    def autorange(self, callback: Any = None) -> NoReturn:
        """Raise, as in PyTorch."""
        raise NotImplementedError("a Timer times many blocks, not one; call blocked_autorange()")
