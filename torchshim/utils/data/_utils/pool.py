"""A DataLoader's worker processes, seen from the parent."""

from __future__ import annotations

import multiprocessing
import multiprocessing.connection
import os
import pickle
import signal
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torchshim import _engine
from torchshim.utils.data._utils.worker import WorkerInfo, work

_GRACE_SECONDS = 5.0
_LIVENESS_SECONDS = 1.0


class Pool:
    """Workers that each have a queue for tasks and a pipe for answers. `recipe` is what `create_fetcher` takes."""

    def __init__(self, recipe: tuple[Any, ...], count: int, seed: int, initialise: Callable[[int], None] | None,
                 context: Any) -> None:
        _engine.flush("the start of DataLoader workers")  # or each of them would compute what is pending
        self._workers: list[tuple[Any, Any, Any]] = []
        self.close = weakref.finalize(self, _stop, self._workers, os.getpid())
        context = context or multiprocessing.get_context()
        for number in range(count):
            tasks, (answers, sender) = context.Queue(), context.Pipe()
            tasks.cancel_join_thread()
            info = WorkerInfo(number, count, seed + number, recipe[1])
            process = context.Process(target=work, args=(info, recipe, initialise, tasks, sender), daemon=True)
            with _engine.quiet_fork():
                process.start()
            sender.close()  # so that the pipe ends when the worker does, also in the middle of a message
            self._workers.append((process, tasks, answers))

    def processes(self) -> list[Any]:
        """Each worker's process."""
        return [process for process, _, _ in self._workers]

    def submit(self, worker: int, task: Any) -> None:
        """Give a worker a task. It is pickled here, since the queue's own thread would swallow an error."""
        self._workers[worker][1].put(pickle.dumps(task))

    def receive(self, timeout: float) -> Any:
        """The next answer from any worker. Raises if one has died, or after `timeout` seconds unless that is 0."""
        if not self.close.alive:
            raise RuntimeError("the DataLoader's workers have stopped; iterate over it again to start new ones")
        owners = {answers: process for process, _, answers in self._workers}
        deadline = time.monotonic() + (timeout or float("inf"))
        while (left := deadline - time.monotonic()) > 0:
            for answers in multiprocessing.connection.wait(list(owners), min(left, _LIVENESS_SECONDS)):
                try:
                    message = answers.recv_bytes()  # type: ignore[union-attr]
                except (EOFError, OSError):
                    raise self._death(owners[answers]) from None
                except BaseException:  # part of a message may have been read
                    self.close()
                    raise
                return pickle.loads(message)
            for process in owners.values():
                if not process.is_alive():  # its own children can keep its pipe open
                    raise self._death(process)
        raise RuntimeError(f"the DataLoader timed out: its workers gave no batch within {timeout} seconds")

    def _death(self, process: Any) -> RuntimeError:
        process.join(_GRACE_SECONDS)
        code = process.exitcode or 0
        cause = f"is killed by signal: {signal.strsignal(-code)}" if code < 0 else f"exited unexpectedly ({code})"
        self.close()
        return RuntimeError(f"DataLoader worker (pid {process.pid}) {cause}. num_workers=0 may show the cause.")


def _stop(workers: Sequence[tuple[Any, Any, Any]], owner: int) -> None:
    if os.getpid() != owner:
        return
    for _, tasks, answers in workers:
        answers.close()
        try:
            tasks.put(None)
        except RuntimeError:  # no thread can be started while the interpreter exits
            pass
    deadline = time.monotonic() + _GRACE_SECONDS
    for process, tasks, _ in workers:
        process.join(max(0.0, deadline - time.monotonic()))
        if process.is_alive():
            process.kill()
            process.join()
        tasks.close()
