"""Process groups: who is in one, and the one path by which its collectives run."""

from __future__ import annotations

import collections
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, NewType

import numpy as np

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor, value_of, wrap
from torchshim.distributed._c10d import buffers
from torchshim.distributed._c10d.backends import open_transport
from torchshim.distributed._c10d.debugging import DebugLevel, tell
from torchshim.distributed._c10d.work import Work, Worker
from torchshim.distributed._control.job import Job
from torchshim.distributed._errors import DistBackendError, name_ranks
from torchshim.distributed._transport.base import PATIENT_SECONDS, Agreement, Transport
from torchshim.distributed._transport.devices import Devices, Plan

# Given a transport and a flat array for each input, the array for each output.
Move = Callable[..., Sequence[np.ndarray]]
# The same for tensors on an accelerator: given the call and the inputs, what the devices must do.
Planner = Callable[..., Plan]
GroupName = NewType("GroupName", str)
_ON_DEVICES = " on the accelerators"


def seconds_of(timeout: Any) -> float:
    """A `timeout=` argument in seconds."""
    if not isinstance(timeout, timedelta):
        raise TypeError(f"timeout must be a datetime.timedelta, not {timeout!r}")
    if timeout <= timedelta(0):
        raise ValueError(f"timeout must be positive, but is {timeout}")
    return min(timeout.total_seconds(), 1e9)


class Call:
    """One collective of a group. Its ranks may meet several times for it."""

    def __init__(self, group: ProcessGroup, what: str, seconds: float | None) -> None:
        self.group, self.size, self.index = group, group.size(), group.rank()
        self._what, self._header, self._seconds = what, "", seconds or group._seconds
        self._met = False

    def count(self) -> None:
        """Give the call its number. One that fails before that does not count, and can be made again."""
        group = self.group
        if not self._header:
            group._count = group._job.waits.calls[group._key] = group._count + 1
            self._header = f"call {group._count}, {self._what}"
            tell(DebugLevel.DETAIL, group._job.rank, "group", group.group_name, self._header)

    def withdraw(self) -> None:
        """Take back the number of a blocking call that has sent nothing. The others wait for the next one."""
        group = self.group
        if self._header:
            group._count = group._job.waits.calls[group._key] = group._count - 1

    def meet(self, offer: int = 0, number: int = 0, stage: str = "") -> Agreement:
        """Wait for every rank, and raise unless all are at the same stage of the same call."""
        self.count()
        seconds = max(self._seconds, PATIENT_SECONDS) if self._met else self._seconds
        agreement = self.group._agree(self._header + stage, seconds, offer, number)
        self._met = True
        return agreement

    def on_host(self, function: Callable[..., Any], *arrays: np.ndarray, stage: str = "") -> Any:
        """Meet, and give `function(transport, *arrays)`."""
        self.meet(stage=stage)
        transport = self.group._host
        try:
            return function(transport, *arrays)
        except BaseException as error:
            if transport.torn or not isinstance(error, DistBackendError):  # the others have not stopped with us
                self.group._break(error, self._header)
            raise


@constrained(differences="Only `init_process_group`, `new_group` and their kin make one. Its collectives take one "
             "tensor of each rank, and their tensors by position.")
class ProcessGroup:
    """Some of a job's ranks, which make the same collective calls in the same order. `methods.py` adds those."""

    def __init__(self, job: Job, ranks: Sequence[int], key: str, backend: str, kinds: dict[str, str],
                 timeout: timedelta, devices: Devices) -> None:
        self.group_name = self.group_desc = ""
        self.bound_device_id: Any = None
        self._job, self._ranks, self._key, self._backend, self._kinds = job, list(ranks), key, backend, kinds
        self._index = self._ranks.index(job.rank)
        self._seconds = seconds_of(timeout)
        self._host = open_transport(kinds["cpu"], job, ranks, key)
        self._devices = devices if kinds["cuda"] == "xla" and devices.serves(ranks) else None
        self._count = 0
        self._broken = ""
        self._lock = threading.RLock()
        self._worker = Worker()
        self._unfinished: collections.deque[Work] = collections.deque()

    def __repr__(self) -> str:
        transports = self._kinds["cpu"] + "+xla" * (self._devices is not None)
        return f"<ProcessGroup {self.group_name} of ranks {self._ranks} on {transports}>"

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

    def _keeps_on(self, device: str) -> bool:
        """Whether the collectives on a device's tensors run there."""
        return self._devices is not None and device.startswith("cuda")

    def _run(self, what: str, move: Move, inputs: Sequence[Tensor] = (), outputs: Sequence[Tensor] = (),
             async_op: bool = False, seconds: float | None = None, planner: Planner | None = None) -> Work | None:
        """Run a collective, once every rank has come with the same description `what`."""
        if planner is not None and self._keeps_on(inputs[0]._layout.spec.device):
            return self._run_on_devices(what, planner, inputs, outputs, async_op)
        for tensor in outputs:
            buffers.check_writable(tensor)
        with self._lock:
            if self._unfinished:
                self._catch_up(inputs if async_op else None)
            arrays, call = [buffers.read(tensor) for tensor in inputs], Call(self, what, seconds)
            if async_op:
                return self._start(call, lambda: call.on_host(move, *arrays), outputs)
            buffers.write_all(outputs, call.on_host(move, *arrays))
        return None

    def _start(self, call: Call, function: Callable[[], Any], outputs: Sequence[Tensor]) -> Work:
        call.count()
        self._unfinished.append(work := Work(outputs, call._what))
        work._start(self._worker, function)
        return work

    def _run_on_devices(self, what: str, planner: Planner, inputs: Sequence[Tensor], outputs: Sequence[Tensor],
                        async_op: bool = False) -> Work | None:
        """As `_run`, for a group that keeps the tensors on their device."""
        for tensor in outputs:
            buffers.check_writable(tensor)
        with self._lock:
            if async_op:
                call, operands = self._begin_on_devices(what, inputs, True)
                return self._start(call, lambda: self._carry_out(call, planner(call, *operands), False), outputs)
            buffers.write_all(outputs, self._compute_on_devices(what, planner, inputs))
        return None

    def _compute_on_devices(self, what: str, planner: Planner, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Run a blocking collective on the devices, and return its results."""
        with self._lock:
            call, operands = self._begin_on_devices(what, inputs, False)
            return self._carry_out(call, planner(call, *operands), True)

    def _begin_on_devices(self, what: str, inputs: Sequence[Tensor], async_op: bool) -> tuple[Call, list[Tensor]]:
        """The call, and its inputs as they are now."""
        if self._unfinished:
            self._catch_up(inputs if async_op else None)
        values = list(map(value_of, inputs))
        for value in values if async_op else ():
            _engine.vouch_for(value, "a collective")
        return Call(self, what + _ON_DEVICES, None), list(map(wrap, values))

    def _carry_out(self, call: Call, plan: Plan, blocking: bool) -> Sequence[Tensor]:
        assert self._devices is not None
        return plan.finish(self._devices.run(plan, self._ranks, self._key, call, blocking))

    def _compute(self, what: str, function: Callable[[Transport], Any]) -> Any:
        """Run a blocking collective that involves no tensor, and return its result."""
        with self._lock:
            if self._unfinished:
                self._catch_up(None)
            return Call(self, what, None).on_host(function)

    def _catch_up(self, inputs: Sequence[Tensor] | None) -> None:
        """Finish the earlier asynchronous calls: all of them, or as far as the last that writes to one of `inputs`."""
        storages = {id(tensor._storage) for tensor in inputs or ()}
        due = max((place for place, work in enumerate(self._unfinished, 1)
                   if inputs is None or any(id(tensor._storage) in storages for tensor in work._outputs)), default=0)
        while self._unfinished and (due > 0 or self._unfinished[0]._is_over()):
            work, due = self._unfinished.popleft(), due - 1
            if not work._reported:
                work.wait()

    def _break(self, error: BaseException, header: str) -> None:
        self._broken = str(error) or f"{type(error).__name__} interrupted {header}"

    def _agree(self, header: str, seconds: float, offer: int, number: int) -> Agreement:
        if self._broken:
            raise DistBackendError(f"this process group can no longer be used: {self._broken}")
        try:
            self._job.waits.begin(self._key, self._ranks, header)
            agreement = self._host.agree(header, seconds, offer, number)
        except BaseException as error:
            self._break(error, header)
            raise
        finally:
            self._job.waits.end()
        if headers := agreement.headers:
            if all(_ON_DEVICES in item for item in headers):
                headers = [item.replace(_ON_DEVICES, "") for item in headers]
            sides = "; ".join(f"{name_ranks([rank for rank, item in zip(self._ranks, headers) if item == version])}: "
                              f"{version}" for version in dict.fromkeys(headers))
            raise DistBackendError(f"ranks disagree on a collective, so no data was moved. {sides}")
        return agreement

    def _close(self) -> None:
        try:
            self._catch_up(None)
        finally:
            self._worker.close()
            self._broken = "it was destroyed"
            self._host.close()
