"""The choice of executor for a graph: the cold path, programs for its exact sizes, or those of a bucket."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import operator
import os
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from torchshim._engine.backends.xla.clients import core_count, xla_usable
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.segments import Segment
from torchshim._engine.runtime import programs
from torchshim._engine.runtime.buckets import Buckets
from torchshim._engine.runtime.families import Family, Pauses, family_of
from torchshim._engine.runtime.patterns import Capacities, Member, Pattern
from torchshim._engine.runtime.programs import Order, schedules
from torchshim._engine.runtime.schedule import Schedule, padded_twin
from torchshim._engine.runtime.switches import InForce

EXECUTORS = ("auto", "interpret", "compile")
_KEPT_SIGHTINGS = 8192
_serial_of = operator.attrgetter("serial")


class Settings:
    """The executor in force, from TORCHSHIM_EXECUTOR."""

    executor = os.environ.get("TORCHSHIM_EXECUTOR") or "auto"
    verify = True  # whether `auto` checks each new program against the cold path
    pad = False  # for tests: whether `compile` pads every graph that has come in other sizes


if Settings.executor not in EXECUTORS:
    raise ValueError(f"TORCHSHIM_EXECUTOR must be one of {', '.join(EXECUTORS)}, but is {Settings.executor!r}")

# Keyed by the hash of a structure, so that cold graphs are not kept alive.
_sightings: collections.OrderedDict[int, int] = collections.OrderedDict()


@contextlib.contextmanager
def using_executor(name: str) -> Iterator[None]:
    """Force an executor for a while, as TORCHSHIM_EXECUTOR does for a process."""
    previous, Settings.executor = Settings.executor, name
    try:
        yield
    finally:
        Settings.executor = previous


def same_bits() -> contextlib.AbstractContextManager[None]:
    """For a while no graph changes hands, so that equal work gives equal bits."""
    return using_executor("interpret") if Settings.executor == "auto" else contextlib.nullcontext()


def may_compile() -> bool:
    """Whether XLA may take over work of its own accord. Only work that never changes hands keeps its bits."""
    return Settings.executor == "auto" and not InForce.switches.deterministic and xla_usable()


class Choice(NamedTuple):
    """A schedule that has programs, and the further inputs of a padded one."""

    schedule: Schedule
    sizes: Sequence[Any] = ()
    pattern: Pattern | None = None


def _is_forced() -> bool:
    return Settings.executor == "compile" and xla_usable()


def choose(graph: Graph, wanted: Collection[int], provisional: bool) -> Choice | None:
    """How to run this graph, starting to compile it if its time has come; None to interpret."""
    if not may_compile() and not _is_forced():
        return None
    key = graph.structure(), InForce.switches, graph.backend, provisional
    schedule = schedules.get(key)
    if schedule is not None and schedule.complete and schedule.serves.issuperset(wanted):
        schedules.move_to_end(key)
        schedule.count_run()
        graph.rejected = schedule.wiring is None
        return None if graph.rejected else Choice(schedule)
    member = Member.of(graph)
    if graph.backend.cold_cost(member.kernels) <= costs.LAUNCH and not _is_forced():
        return None
    return _Sighting(graph, member, frozenset(wanted), provisional).choice(key)


def _compiling(segments: Collection[Segment]) -> int:
    return sum(segment.compiling for segment in segments if not segment.hot)


class _Sighting:
    """A graph that has no complete schedule at its exact sizes."""

    def __init__(self, graph: Graph, member: Member, wanted: frozenset[int], provisional: bool) -> None:
        self.graph, self.member, self.wanted, self.provisional = graph, member, wanted, provisional
        self.cost, self.forced = graph.backend.cold_cost(member.kernels), _is_forced()
        self.name = hash((*map(_serial_of, member.kernels), member.reads))
        self.count = _sightings[self.name] = _sightings.pop(self.name, 0) + 1
        if len(_sightings) > _KEPT_SIGHTINGS:
            _sightings.popitem(last=False)
        self.family: Family = family_of(member, graph.backend)
        self.family.note(self.name, self.cost)
        if self.count == 1:
            self.family.meet(member, self.cost)
        self.returns = self.count > 1 or graph.follows_compiling

    def choice(self, key: Any) -> Choice | None:
        """Padded while the sizes keep changing, and else at the exact ones."""
        graph, begun = self.graph, key in schedules
        # An update's sizes are those of the parameters, so its family is no larger than the model.
        padded = self._padded() if not begun and not graph.updates and (Settings.pad or not self.forced) else None
        if self.forced and padded:
            return padded
        if self.forced or begun or graph.updates or self.family.admits(self.name, self.count, padded is not None):
            exact = self._exact(key)
            if exact is not None and (exact.complete or padded is None):
                return Choice(exact)
        return padded

    def _start(self, schedule: Schedule, order: Order) -> None:
        if not self.graph.updates:  # or one that comes first would keep its own gradients waiting
            Pauses.begin(_compiling(order.segments))
        programs.start(schedule, self.graph, order, not self.forced and Settings.verify)

    def _delay(self, segments: Collection[Segment]) -> int:
        """The interpreter and the compiler slow each other on few cores. One run lets the next compilation begin."""
        delay = costs.delay(self.cost, _compiling(segments))
        return delay if self.graph.backend.cold_compiles else min(delay, max(1, core_count() // 2))

    def _must_wait(self) -> bool:
        """Whether compiling now would make one long pause out of two."""
        return not self.graph.backend.cold_compiles and not self.graph.updates and Pauses.hold_back()

    def _exact(self, key: Any) -> Schedule | None:
        graph, schedule = self.graph, schedules.get(key) or programs.waiting.pop(key, None)
        # Cutting a graph into segments takes a while. At first sight it is left to those that do much work.
        heavy = self.cost >= costs.SEGMENTING * len(graph.nodes) and self.family.members <= 1
        if schedule is None and not self.forced and (self.count < graph.backend.fewest_sightings
                                                     or not (heavy or self.returns)):
            return None
        if schedule is None or not schedule.serves >= self.wanted:
            previous = schedule
            schedule = Schedule(graph, self.wanted.union(previous.serves if previous else ()), self.provisional)
            schedule.count_run = functools.partial(self.family.note, self.name, self.cost)
            if previous is not None and previous.linked:
                self._start(schedule, Order(schedule.missing(), "more of its results were kept than before"))
        order = Order(schedule.missing(), "TORCHSHIM_EXECUTOR=compile") if self.forced else self._due(schedule)
        if order.segments or schedule.linked and not schedule.wiring and not schedule.coming:
            if not graph.updates:
                self.family.compiled.add(self.name)
                self.family.spent += _compiling(order.segments)
            self._start(schedule, order)
        programs.keep(key, schedule)
        programs.advance(schedule, graph, self.forced)
        return schedule if schedule.wiring else None

    def _due(self, schedule: Schedule) -> Order:
        """The segments that should be compiled now."""
        missing, count = schedule.missing(), self.count
        for segment in missing:
            segment.sightings += 1
        compiling = _compiling(missing)
        compiled = sum(item.cost * uses for item, uses in schedule.uses.items() if item.hot)
        saved = self.cost - (1 - costs.MIXING) * compiled
        reason = f"seen {count} times" if count > 1 else "cheaper to compile than to interpret once"
        if count == 1 and self.returns:
            reason = "it follows gradients that are being compiled"
        if compiling and not schedule.linked and self._must_wait():
            missing = []
        # Interpreting an update would wait for the gradients, and hand the next step its weights as host arrays.
        elif compiling and not (self.returns and self.graph.follows_compiled) and not (
                self.cost > costs.launching(len(self.wanted)) and costs.worth_compiling(count, saved, compiling)):
            reason = "a part of it repeats"
            missing = [item for item in missing if item.hot or len(schedule.steps) > 1 and item.cost > 2 * costs.LAUNCH
                       and costs.worth_compiling(item.sightings, item.cost * schedule.uses[item], item.compiling)]
        return Order(missing, reason, self._delay(missing) if self.returns else 0)

    def _padded(self) -> Choice | None:
        learns = self.family.members > 1 if self.forced else self.family.changing
        found = self.family.buckets_for(self.member, learns)
        if found is None:
            return None
        buckets, values = found
        lengths = tuple(map(int, values[:buckets.pattern.lengths]))
        cost = self.graph.cost() - buckets.pattern.exact_cost(self.member)
        if learns and (wish := buckets.wanted(self.member, lengths, cost)):
            if self.forced and not buckets.holding(lengths) or self._repays(buckets, wish[0], wish[2]):
                buckets.built[wish[0]] = wish[1]
                self.family.spent_on_buckets += buckets.compiling
        holding = [item for item in buckets.holding(lengths) if self.forced or buckets.pays(item, cost)]
        for capacities in holding:  # a larger bucket serves while a tighter one is compiled
            schedule = self._bucket(buckets, capacities, self.graph.backend.cold_compiles and capacities is holding[-1])
            if schedule.wiring:
                return Choice(schedule, values, buckets.pattern)
        return None

    def _repays(self, buckets: Buckets, capacities: Capacities, gain: float) -> bool:
        if not buckets.compiling and costs.COMPILE_BASE <= gain < math.inf:
            uses = Schedule(self.graph, self.wanted, self.provisional, {}).uses
            buckets.compiling = costs.PADDED_COMPILING * sum(segment.compiling for segment in uses)
        return gain == math.inf or (
            gain >= max(buckets.compiling, costs.COMPILE_BASE) and self.family.affords(buckets.compiling)
            and not self._must_wait() and buckets.is_among_best(capacities))

    def _bucket(self, buckets: Buckets, capacities: Capacities, urgent: bool) -> Schedule:
        graph, key = self.graph, (buckets, capacities, InForce.switches, self.provisional)
        schedule = previous = schedules.get(key)
        if schedule is None or not schedule.serves >= self.wanted or not (
                schedule.complete or schedule.wiring or schedule.coming):
            nodes, varying, exact = buckets.pattern.padding(self.member, capacities, len(graph.arrays))
            schedule = Schedule(padded_twin(graph, nodes), self.wanted.union(previous.serves if previous else ()),
                                self.provisional, varying, exact)
            if exact and not self.forced and not graph.backend.cold_compiles:  # a few nodes are not worth a launch
                schedule.uses = collections.Counter({segment: uses for segment, uses in schedule.uses.items()
                                                     if segment.cost > 2 * costs.LAUNCH})
            due, sizes = schedule.missing(), ", ".join(map(str, dict.fromkeys(capacities[:3])))
            self._start(schedule, Order(due, "its sizes change" + f"; it serves them up to {sizes}" * bool(sizes),
                                        0 if previous else self._delay(due)))
        programs.keep(key, schedule)
        if urgent:
            schedule.delay = 0
        programs.advance(schedule, graph, self.forced)
        return schedule
