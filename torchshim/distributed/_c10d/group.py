"""Process groups: who is in one, and the one path by which its collectives run."""

from __future__ import annotations

import collections
import re
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d import buffers
from torchshim.distributed._c10d.backends import open_transport
from torchshim.distributed._c10d.work import Work, Worker
from torchshim.distributed._control.job import Job
from torchshim.distributed._errors import DistBackendError, name_ranks
from torchshim.distributed._transport.base import Transport

# Given a transport and a flat array for each input, the array for each output.
Move = Callable[..., Sequence[np.ndarray]]
_UNIT_DIMENSION = re.compile(r"(?<=\[)(1(, |(?=\])))+|, 1(?=[,\]])")


def seconds_of(timeout: Any) -> float:
    """A `timeout=` argument in seconds."""
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, not {timeout!r}")
    if timeout <= timedelta(0):
        raise ValueError(f"timeout must be positive, but is {timeout}")
    return min(timeout.total_seconds(), 1e9)


@constrained(differences="Only `init_process_group` and `new_group` make one. Pass it to the functions of "
             "`torch.distributed`: it has no collectives of its own as methods.")
class ProcessGroup:
    """Some of a job's ranks, which make the same collective calls in the same order."""

    def __init__(self, job: Job, ranks: Sequence[int], key: str, backend: str, kinds: dict[str, str],
                 timeout: timedelta) -> None:
        self.group_name = self.group_desc = ""
        self.bound_device_id: Any = None
        self._job, self._ranks, self._key, self._backend, self._kinds = job, list(ranks), key, backend, kinds
        self._index = self._ranks.index(job.rank)
        self._seconds = seconds_of(timeout)
        self._transports = {kind: open_transport(kind, job, ranks, key) for kind in set(kinds.values())}
        self._headers = self._transports.get("mpi") or self._transports["xla"]
        self._count = 0
        self._broken = ""
        self._lock = threading.RLock()
        self._worker = Worker()
        self._unfinished: collections.deque[Work] = collections.deque()

    def __repr__(self) -> str:
        return f"<ProcessGroup {self.group_name} of ranks {self._ranks} on {'+'.join(sorted(self._transports))}>"

    def __reduce__(self) -> Any:
        raise TypeError("cannot pickle a ProcessGroup; it only has a meaning in the process that made it")

    def rank(self) -> int:
        """This process's rank within the group."""
        return self._index

    def size(self) -> int:
        """The number of ranks."""
        return len(self._ranks)

    def name(self) -> str:
        """The backend's name."""
        return self._backend

    def set_timeout(self, timeout: timedelta) -> None:
        """Change how long a call waits for absent ranks."""
        self._seconds = seconds_of(timeout)

    def _run(self, what: str, move: Move, inputs: Sequence[Tensor] = (), outputs: Sequence[Tensor] = (),
             async_op: bool = False, seconds: float | None = None) -> Work | None:
        """Run a collective, once every rank has come with the same description `what`."""
        for tensor in outputs:
            buffers.check_writable(tensor)
        tensors = (*inputs, *outputs)
        with self._lock:
            if self._unfinished:
                self._catch_up(inputs if async_op else None)
            arrays = [buffers.read(tensor) for tensor in inputs]
            kind = self._kinds["cuda" if tensors and tensors[0].is_cuda else "cpu"]
            self._count = self._job.waits.calls[self._key] = self._count + 1
            header = f"call {self._count}, {what}" + (f" on {kind}" if len(self._transports) > 1 else "")

            def call() -> Sequence[np.ndarray]:
                self._agree(header, seconds or self._seconds)
                return move(self._transports[kind], *arrays)

            if async_op:
                self._unfinished.append(work := Work(outputs, what))
                work._start(self._worker, call)
                return work
            for tensor, array in zip(outputs, call()):
                buffers.write(tensor, array)
        return None

    def _compute(self, what: str, function: Callable[[Transport], Any]) -> Any:
        """Run a blocking collective that involves no tensor, and return its result."""
        results = []

        def move(transport: Transport) -> Sequence[np.ndarray]:
            results.append(function(transport))
            return ()

        self._run(what, move)
        return results[0]

    def _catch_up(self, inputs: Sequence[Tensor] | None) -> None:
        """Finish the earlier asynchronous calls: all of them, or as far as the last that writes to one of `inputs`."""
        storages = {id(tensor._storage) for tensor in inputs or ()}
        due = max((place for place, work in enumerate(self._unfinished, 1)
                   if inputs is None or any(id(tensor._storage) in storages for tensor in work._outputs)), default=0)
        while self._unfinished and (due > 0 or self._unfinished[0]._is_over()):
            work, due = self._unfinished.popleft(), due - 1
            if not work._reported:
                work.wait()

    def _agree(self, header: str, seconds: float) -> None:
        if self._broken:
            raise DistBackendError(f"this process group can no longer be used: {self._broken}")
        try:
            self._job.waits.begin(self._key, self._ranks, header)
            headers = self._headers.agree(header, seconds)
        except BaseException as error:
            self._broken = str(error) or f"{type(error).__name__} interrupted {header}"
            raise
        finally:
            self._job.waits.end()
        if headers.count(headers[0]) < len(headers) and len({_UNIT_DIMENSION.sub("", item) for item in headers}) > 1:
            sides = "; ".join(f"{name_ranks([rank for rank, item in zip(self._ranks, headers) if item == version])}: "
                              f"{version}" for version in dict.fromkeys(headers))
            raise DistBackendError(f"ranks disagree on a collective, so no data was moved. {sides}")

    def _close(self) -> None:
        try:
            self._catch_up(None)
        finally:
            self._worker.close()
            self._broken = "it was destroyed"
            for transport in self._transports.values():
                transport.close()
