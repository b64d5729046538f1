"""The `xla` transport: collectives that run on the ranks' accelerators.

A device that waits for an absent rank cannot be called back. So the hosts settle everything first: that all ranks are
in the same call, that each is ready to launch, which program that is, and its place among the calls of other groups.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import jax

from torchshim import _engine
from torchshim._ranks import ending
from torchshim._tensor.tensor import Tensor, value_of, wrap
from torchshim.distributed._control.job import Job
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed._transport import coordinator, wire
from torchshim.distributed._transport.base import Agreement

_SURE, _UNSURE = 1, 2  # what a rank says of the program that it offers
_NEWS_SECONDS = 1.2


class Plan(NamedTuple):
    """`body(wire, arrays, *statics)` on `operands`, all of which are alike on every rank.

    `finish` makes this rank's results of the body's. With `cuts`, the pending graph runs before the collective or with
    it, even if the operands do not come from there.
    """

    body: Callable[..., Sequence[Any]]
    statics: tuple[Any, ...]
    operands: Sequence[Tensor]
    finish: Callable[[list[Tensor]], Sequence[Tensor]] = list
    cuts: bool = False


class Meeting(Protocol):
    """How the ranks of a call meet."""

    def meet(self, offer: int = 0, number: int = 0, stage: str = "") -> Agreement:
        """Wait for all, and compare."""

    def withdraw(self) -> None:
        """Have the call not count."""


class Turns:
    """One order for the launches of all groups, on which all ranks agree whatever threads make the calls.

    Each rank proposes a time later than any that it knows, and the latest proposal counts. A call is launched once no
    other can still get an earlier time. All ranks of a call must be ready before any proposes, so nobody waits long.
    """

    def __init__(self, job: Job) -> None:
        self._job, self._clock = job, 0
        self._times: dict[str, int] = {}  # by group, each of which makes one call at a time
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def taken(self, group: str, call: Meeting) -> Iterator[None]:
        """Within it, it is this call's turn."""
        try:
            with self._changed:
                self._clock = proposal = self._times[group] = self._clock + 1
            agreed = call.meet(0, proposal, ", about to launch").largest
            with self._changed:
                self._clock, self._times[group] = max(self._clock, agreed), agreed
                self._changed.notify_all()
                while min((due, name) for name, due in self._times.items())[1] != group:
                    self._job.check_failures("a collective")
                    self._changed.wait(0.1)
            yield
        finally:
            with self._changed:
                self._times.pop(group, None)
                self._changed.notify_all()


class Devices:
    """The accelerators of a job, one for each rank."""

    def __init__(self, job: Job) -> None:
        self.members: list[Any] = []
        self.own = ""  # the name of this rank's
        self._job, self._turns = job, Turns(job)
        self._broken = ""

    def join(self, name: str | None, seconds: float) -> None:
        """Connect this rank's accelerator, if it has one, to those of the others. Every rank calls this once."""
        if len(self._job.cards) > 1:
            self.members, self.own = coordinator.devices_of(self._job, name, seconds), name or ""

    def serves(self, ranks: Sequence[int]) -> bool:
        """Whether `run` works among these ranks."""
        return bool(self.members) or len(ranks) == 1

    def run(self, plan: Plan, ranks: Sequence[int], group: str, call: Meeting, blocking: bool) -> list[Tensor]:
        """The results of a plan's body. The device may still be computing them."""
        if self._broken:
            raise DistBackendError(f"the job's accelerators can no longer be used together: {self._broken}")
        values = list(map(value_of, plan.operands))
        name = home = values[0].spec.device
        if len(ranks) == 1:
            team = (_engine.accelerator(name).device,)
        else:
            team = tuple(self.members[rank] for rank in ranks)
            if _engine.accelerator(name).device is not self.members[self._job.rank]:
                name = self.own
        values = [value if value.spec.device == name else _engine.transfer(value, name) for value in values]
        exchange = _engine.Exchange(wire.traced, (plan.body, plan.statics), tuple(item.spec for item in values), team)
        results = self._launch(_engine.Collective(exchange, values, name, plan.cuts), group, call, blocking)[:-1]
        return [wrap(value if name == home else _engine.transfer(value, home)) for value in results]

    def _launch(self, collective: _engine.Collective, group: str, call: Meeting, blocking: bool) -> list[_engine.Value]:
        """Fused if all ranks offer the same program, and no check fails in it. Else by itself."""
        alone, may_offer = len(collective.exchange.team) == 1, blocking
        while True:
            try:
                if not (offer := collective.offer() if may_offer else 0):
                    collective.prepare()
            except BaseException:
                if blocking:
                    call.withdraw()
                raise
            agreement, may_offer = call.meet(offer, offer and (_SURE if collective.sure else _UNSURE)), False
            if not agreement.largest:
                with self._committed(group, call, alone):
                    return collective.launch()
            if agreement.same_offer:
                with self._committed(group, call, alone):
                    results = collective.launch_fused()
                if agreement.largest == _SURE or not call.meet(0, results is None, ", after its launch").largest:
                    assert results is not None
                    return results

    @contextlib.contextmanager
    def _committed(self, group: str, call: Meeting, alone: bool) -> Iterator[None]:
        """Within it, the other ranks launch too. Their devices would wait for ever, so a failure ends the job."""
        if alone:
            yield
            return
        try:
            with self._turns.taken(group, call):
                yield
        except BaseException as error:
            self._broken = str(error) or type(error).__name__
            if isinstance(error, (jax.errors.JaxRuntimeError, ValueError)):
                time.sleep(_NEWS_SECONDS)  # if a rank has died, the news of that gives a better message
                self._job.check_failures("a collective")
                ending.fail(failure := DistBackendError(f"a collective failed on rank {self._job.rank}: {error}"))
                raise failure from None
            ending.fail(error)
            raise
