"""Asynchronous calls: the threads that run them, and their handles."""

from __future__ import annotations

import concurrent.futures
import contextlib
import queue
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d import buffers
from torchshim.distributed._control.sockets import background
from torchshim.distributed._errors import DistBackendError
from torchshim.futures import Future

Outcome = concurrent.futures.Future[Any]


def settle(outcome: Outcome, function: Callable[[], Any]) -> None:
    """Have `outcome` take a function's result or error."""
    try:
        outcome.set_result(function())
    except Exception as error:  # pylint: disable=broad-exception-caught
        outcome.set_exception(error)


def _ends_within(outcome: Outcome, seconds: float) -> bool:
    with contextlib.suppress(TimeoutError):
        outcome.exception(seconds)
    return outcome.done()


class Worker:
    """Runs functions one after another, in a thread that starts on first use."""

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[tuple[Callable[[], Any], Outcome] | None] = queue.SimpleQueue()
        self._thread: Any = None

    def submit(self, function: Callable[[], Any], outcome: Outcome) -> Outcome:
        """Have `outcome` take the function's result or error."""
        self._thread = self._thread or background(self._work)
        self._tasks.put((function, outcome))
        return outcome

    def _work(self) -> None:
        for function, outcome in iter(self._tasks.get, None):
            settle(outcome, function)
            del function, outcome  # they hold whole buffers

    def close(self) -> None:
        """Finish what was submitted, and stop."""
        if self._thread is not None:
            self._tasks.put(None)
            self._thread.join()
            self._thread = None


class Work:
    """The handle of an asynchronous call, whose results another thread moves and writes to the tensors."""

    def __init__(self, outputs: Sequence[Tensor], what: str) -> None:
        self._outcome = Outcome()
        self._results = outputs
        self._outputs = [buffers.target_for_later(tensor) for tensor in outputs]
        self._what = what
        self._reported = False
        self._source: int | None = None

    @staticmethod
    def _finished(results: Sequence[Tensor], what: str) -> Work:
        work = Work((), what)
        work._results = results
        work._outcome.set_result(None)
        return work

    def _start(self, worker: Worker, move: Callable[[], Sequence[np.ndarray | Tensor]]) -> None:
        """Have a worker call `move`, which gives the contents of each output."""
        self._outcome.set_running_or_notify_cancel()
        worker.submit(lambda: buffers.write_all(self._outputs, move()), self._outcome)

    def _is_over(self) -> bool:
        """Whether there is nothing left to wait for, and no error that nobody has seen."""
        return self._reported or self.is_completed() and self.is_success()

    def _check_waiting(self, start: float) -> None:
        """Raise if the call can never finish. A collective's own thread sees to that."""

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        """Block until the results are in their tensors, or raise the call's error. Zero means the group's timeout."""
        start, outcome, seconds = time.monotonic(), self._outcome, timeout.total_seconds()
        while not _ends_within(outcome, min(seconds or 0.1, 0.1)):
            self._check_waiting(start)
            if 0 < seconds < time.monotonic() - start:
                raise DistBackendError(f"{self._what} did not finish within the {seconds:g} s given to wait()")
        self._reported = True
        outcome.result()
        return True

    def synchronize(self) -> None:
        """The same as `wait()`."""
        self.wait()

    def is_completed(self) -> bool:
        """Whether the call has finished, well or badly."""
        return self._outcome.done()

    def exception(self) -> BaseException | None:
        """The call's error, if it has failed."""
        return self._outcome.exception() if self._outcome.done() else None

    def is_success(self) -> bool:
        """Whether the call has met no error so far."""
        return self.exception() is None

    def result(self) -> list[Tensor]:
        """The tensors that the call writes, once it has."""
        self.wait()
        return list(self._results)

    def source_rank(self) -> int:
        """The sender's rank within the group, for a receive."""
        self.wait()
        if self._source is None:
            raise RuntimeError(f"source_rank() is only known for a receive, not for {self._what}")
        return self._source

    _source_rank = source_rank

    @constrained(differences="The future's `then` and `add_done_callback` wait for the call, and run the callback in "
                 "the calling thread.")
    def get_future(self) -> Future[list[Tensor]]:
        """A future whose value is `result()`."""
        return _FutureOfWork(self)


class _FutureOfWork(Future[list[Tensor]]):
    """Completes in the thread that asks. A callback in the worker's could make collectives in another order by rank."""

    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    def _complete(self) -> None:
        try:
            result = self._work.result()
        except Exception as error:  # pylint: disable=broad-exception-caught
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                self._outcome.set_exception(error)
        else:
            with contextlib.suppress(concurrent.futures.InvalidStateError):
                self._outcome.set_result(result)

    def done(self) -> bool:
        if self._work.is_completed():
            self._complete()
        return super().done()

    def wait(self) -> list[Tensor]:
        self._complete()
        return super().wait()

    def value(self) -> list[Tensor]:
        return self.wait()

    def add_done_callback(self, callback: Callable[[Future[list[Tensor]]], Any]) -> None:
        self._complete()
        super().add_done_callback(callback)
