"""Asynchronous calls: the threads that run them, and their handles."""

from __future__ import annotations

import concurrent.futures
import queue
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributed import _buffers
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed._sockets import background
from torchshim.futures import Future

Outcome = concurrent.futures.Future[Any]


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
            try:
                outcome.set_result(function())
            except Exception as error:  # pylint: disable=broad-exception-caught
                outcome.set_exception(error)
            del function, outcome  # they hold whole buffers

    def close(self) -> None:
        """Finish what was submitted, and stop."""
        if self._thread is not None:
            self._tasks.put(None)
            self._thread.join()
            self._thread = None


class Work:
    """The handle of an asynchronous call.

    Another thread moves the data, but only the caller's writes to tensors: a write to a view replaces its whole
    storage, and would race with the program's own writes to other parts.
    """

    def __init__(self, outcome: Outcome, outputs: Sequence[Tensor], what: str) -> None:
        self._outcome: Outcome | None = outcome  # an array for each output; None once they are written
        self._outputs = self._results = outputs
        self._what = what
        self._reported = False
        self._source: int | None = None

    def _check_waiting(self, start: float) -> None:
        """Raise if the call can never finish. A collective's own thread sees to that."""

    def wait(self, timeout: timedelta = timedelta(0)) -> bool:
        """Block until the results are in their tensors, or raise the call's error. Zero means the group's timeout."""
        start, outcome, seconds = time.monotonic(), self._outcome, timeout.total_seconds()
        if outcome is None:
            return True
        while not outcome.done() and not concurrent.futures.wait([outcome], min(seconds or 0.1, 0.1)).done:
            self._check_waiting(start)
            if 0 < seconds < time.monotonic() - start:
                raise DistBackendError(f"{self._what} did not finish within the {seconds:g} s given to wait()")
        self._reported = True
        for tensor, array in zip(self._outputs, outcome.result()):
            _buffers.write(tensor, array)
        self._outcome = None
        return True

    def synchronize(self) -> None:
        """The same as `wait()`."""
        self.wait()

    def is_completed(self) -> bool:
        """Whether the call has finished, well or badly. If it went well, the results are then in their tensors."""
        if self._outcome is not None and not self._outcome.done():
            return False
        return self.exception() is not None or self.wait()

    def exception(self) -> BaseException | None:
        """The call's error, if it has failed."""
        return self._outcome.exception() if self._outcome is not None and self._outcome.done() else None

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

    @constrained(differences="Waits for the call, and returns a future that is already complete.")
    def get_future(self) -> Future[list[Tensor]]:
        """A future whose value is `result()`."""
        future: Future[list[Tensor]] = Future()
        future.set_result(self.result())
        return future
