"""The choice of executor for a graph, and the compiled programs that are kept in memory."""

from __future__ import annotations

import collections
import contextlib
import functools
import math
import operator
import os
import warnings
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import jax

from torchshim._engine.backends.xla import compilation, mappings
from torchshim._engine.backends.xla.clients import xla_usable
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.segments import Segment
from torchshim._engine.runtime import report
from torchshim._engine.runtime.buckets import Buckets
from torchshim._engine.runtime.families import Family, family_of
from torchshim._engine.runtime.patterns import Capacities, Member, Pattern
from torchshim._engine.runtime.schedule import Schedule, padded_twin
from torchshim._engine.runtime.switches import InForce

EXECUTORS = ("auto", "interpret", "compile")
_KEPT_SCHEDULES, _KEPT_WAITING = 256, 128
_KEPT_SIGHTINGS = 8192
_serial_of = operator.attrgetter("serial")


class Settings:
    """The executor in force, from TORCHSHIM_EXECUTOR."""

    executor = os.environ.get("TORCHSHIM_EXECUTOR") or "auto"
    verify = True  # whether `auto` checks each new program against the cold path
    pad = False  # for tests: whether `compile` pads every graph that has come in other sizes


if Settings.executor not in EXECUTORS:
    raise ValueError(f"TORCHSHIM_EXECUTOR must be one of {', '.join(EXECUTORS)}, but is {Settings.executor!r}")

_schedules: collections.OrderedDict[Any, Schedule] = collections.OrderedDict()  # these hold the programs
_waiting: collections.OrderedDict[Any, Schedule] = collections.OrderedDict()  # these have none yet
_programs: weakref.WeakValueDictionary[Request, Executable] = weakref.WeakValueDictionary()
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


def may_compile() -> bool:
    """Whether XLA may take over work of its own accord. Only work that never changes hands keeps its bits."""
    return Settings.executor == "auto" and not InForce.switches.deterministic and xla_usable()


class Choice(NamedTuple):
    """A schedule that has programs, and the further inputs of a padded one."""

    schedule: Schedule
    sizes: Sequence[Any] = ()
    pattern: Pattern | None = None


def choose(graph: Graph, wanted: Collection[int], provisional: bool) -> Choice | None:
    """How to run this graph, starting to compile it if its time has come; None to interpret."""
    forced = Settings.executor == "compile" and xla_usable()
    if not forced and not may_compile():
        return None
    key = graph.structure(), InForce.switches, graph.backend, provisional
    schedule = _schedules.get(key)
    if schedule is not None and schedule.complete and schedule.serves.issuperset(wanted):
        _schedules.move_to_end(key)
        schedule.owner()
        graph.rejected = schedule.wiring is None
        return schedule.wiring and Choice(schedule)
    member = Member.of(graph)
    cost = graph.backend.cold_cost(member.kernels)
    if cost <= costs.LAUNCH and not forced:
        return None
    return _Sighting(graph, member, cost, frozenset(wanted), provisional).choice(key, forced)


def reject(segment: Segment) -> None:
    """Leave a segment to the cold path from now on."""
    report.current.rejected += 1
    _give_up(segment)


def _give_up(segment: Segment) -> None:
    segment.rejected = True
    for schedule in _schedules.values():
        if segment in schedule.linked:
            schedule.linked.discard(segment)
            schedule.wiring = schedule.coming = None
            schedule.complete = False


class _Sighting:
    """A graph that has no complete schedule at its exact sizes."""

    def __init__(self, graph: Graph, member: Member, cost: int, wanted: frozenset[int], provisional: bool) -> None:
        self.graph, self.member, self.cost, self.wanted, self.provisional = graph, member, cost, wanted, provisional
        self.name = hash((*map(_serial_of, member.kernels), member.reads))
        self.count = _sightings[self.name] = _sightings.pop(self.name, 0) + 1
        if len(_sightings) > _KEPT_SIGHTINGS:
            _sightings.popitem(last=False)
        self.family: Family = family_of(member, graph.backend)
        self.family.note(self.name, cost)
        if self.count == 1:
            self.family.meet(member, cost)

    def choice(self, key: Any, forced: bool) -> Choice | None:
        """Padded while the sizes keep changing, and else at the exact ones."""
        graph, family = self.graph, self.family
        pads = not graph.updates and (Settings.pad if forced else True)  # parameters keep their shapes
        padded = self._padded(forced) if pads and key not in _schedules else None
        if forced and padded:
            return padded
        if forced or key in _schedules or graph.updates or family.admits(self.name, self.count, padded is not None):
            exact = self._exact(key, forced, padded is not None)
            if exact is not None and (exact.complete or padded is None):
                return Choice(exact)
        return padded

    def _exact(self, key: Any, forced: bool, served: bool) -> Schedule | None:
        graph, backend = self.graph, self.graph.backend
        schedule = _schedules.get(key) or _waiting.pop(key, None)
        # Cutting a graph into segments takes a while. At first sight it is left to those that do much work.
        if schedule is None and not forced and (self.count < backend.fewest_sightings or self.count == 1 and (
                self.cost < costs.SEGMENTING * len(graph.nodes) or self.family.members > 1)):
            return None
        if schedule is None or not schedule.serves >= self.wanted:
            previous, schedule = schedule, Schedule(graph, self.wanted | (schedule.serves if schedule else set()),
                                                    self.provisional)
            schedule.owner = functools.partial(self.family.note, self.name, self.cost)
            if previous is not None and previous.linked:
                _start(schedule, key, graph, schedule.missing(), "more of its results were kept than before", 0)
        missing = schedule.missing()
        due, reason = (missing, "TORCHSHIM_EXECUTOR=compile") if forced else self._due(schedule, missing)
        if due or schedule.linked and not schedule.wiring and not schedule.coming:
            if not graph.updates:
                self.family.compiled.add(self.name)
                self.family.spent += _compiling(due)
            _start(schedule, key, graph, due, reason, 0 if forced else self._delay(due, served))
        elif not schedule.linked:
            _keep(_waiting, key, schedule, _KEPT_WAITING)
        _advance(schedule, graph)
        return schedule if schedule.wiring else None

    def _due(self, schedule: Schedule, missing: Sequence[Segment]) -> tuple[Sequence[Segment], str]:
        """The segments that should be compiled now, and why."""
        graph, count = self.graph, self.count
        new = [segment for segment in missing if not segment.hot]
        for segment in new:
            segment.sightings += 1
        reason = f"seen {count} times" if count > 1 else "cheaper to compile than to interpret once"
        # Interpreting an update would wait for the gradients, and hand the next step its weights as host arrays.
        if count > 1 and graph.follows_compiled:
            return missing, reason
        # The same goes, less so, for the rest of any graph that is compiled in part.
        saved = self.cost - (1 - costs.MIXING) * sum(segment.cost * uses for segment, uses in schedule.uses.items()
                                                     if segment.hot)
        if not new or self.cost > costs.launching(len(self.wanted)) and costs.worth_compiling(count, saved,
                                                                                                _compiling(new)):
            return missing, reason
        return [segment for segment in missing if segment.hot or (
            len(schedule.steps) > 1 and segment.cost > 2 * costs.LAUNCH and costs.worth_compiling(
                segment.sightings, segment.cost * schedule.uses[segment], segment.compiling))], "a part that repeats"

    def _delay(self, due: Sequence[Segment], served: bool = True) -> int:
        """How often the graph runs as before, while XLA compiles."""
        return costs.delay(self.cost, _compiling(due)) if self.count > 1 or served else 0

    def _padded(self, forced: bool) -> Choice | None:
        found = self.family.buckets_for(self.member, self.family.members > 1 if forced else self.family.changing)
        if found is None:
            return None
        buckets, values = found
        lengths = tuple(map(int, values[:buckets.pattern.lengths]))
        cost = self.graph.cost() - buckets.pattern.exact_cost(self.member)
        if (forced or self.family.changing) and (wish := buckets.wanted(self.member, lengths, cost)):
            capacities, padded_cost, gain = wish
            if forced and not buckets.holding(lengths) or self._repays(buckets, gain):
                buckets.built[capacities] = padded_cost
        holding = [item for item in buckets.holding(lengths) if forced or buckets.pays(item, cost)]
        schedules = []
        for capacities in holding:
            waits = forced or self.graph.backend.cold_compiles and capacities is holding[-1]
            schedules.append(self._bucket(buckets, capacities, waits))
            if schedules[-1].wiring or schedules[-1].complete:
                break
        return Choice(schedules[-1], values, buckets.pattern) if schedules and schedules[-1].wiring else None

    def _repays(self, buckets: Buckets, gain: float) -> bool:
        if not buckets.compiling and costs.COMPILE_BASE <= gain < math.inf:
            uses = Schedule(self.graph, self.wanted, self.provisional, {}).uses
            buckets.compiling = sum(segment.compiling for segment in uses)
        return gain >= max(buckets.compiling, costs.COMPILE_BASE)

    def _bucket(self, buckets: Buckets, capacities: Capacities, waits: bool) -> Schedule:
        graph = self.graph
        key = buckets, capacities, InForce.switches, self.provisional
        schedule = _schedules.get(key)
        if schedule is None or not schedule.serves >= self.wanted or not (
                schedule.complete or schedule.wiring or schedule.coming):
            nodes, varying, exact = buckets.pattern.padding(self.member, capacities, len(graph.arrays))
            waits = waits or schedule is not None
            schedule = Schedule(padded_twin(graph, nodes), self.wanted | (schedule.serves if schedule else set()),
                                self.provisional, varying, exact)
            # Between nodes that stay exact, a few cheap ones are not worth a launch.
            due = [segment for segment in schedule.missing()
                   if not exact or waits or graph.backend.cold_compiles or segment.cost > 2 * costs.LAUNCH]
            schedule.uses = collections.Counter({segment: schedule.uses[segment] for segment in due})
            sizes = ", ".join(map(str, dict.fromkeys(capacities[:3])))
            _start(schedule, key, graph, due, f"its sizes change; it serves them up to {sizes}" if sizes
                   else "its sizes change", 0 if waits else self._delay(due))
        _schedules.move_to_end(key)
        _advance(schedule, graph, waits)
        return schedule


def _compiling(segments: Collection[Segment]) -> int:
    return sum(segment.compiling for segment in segments if not segment.hot)


def _keep(kept: collections.OrderedDict[Any, Schedule], key: Any, schedule: Schedule, most: int) -> None:
    kept[key] = schedule
    kept.move_to_end(key)
    if len(kept) > most:
        kept.popitem(last=False)


def _start(schedule: Schedule, key: Any, graph: Graph, due: Sequence[Segment], reason: str, delay: int) -> None:
    """Have XLA compile some more segments. Their programs take over after `delay` runs, however long that takes."""
    primitives = sum(segment.primitives for segment in due if not segment.hot)
    if primitives and not mappings.make_room(primitives, _schedules):
        report.note("a graph stays interpreted, since the process is near Linux's limit on memory mappings")
        due = []
        schedule.uses.clear()
    schedule.linked.update(due)
    schedule.coming = schedule.wire(graph, functools.partial(_program, schedule, reason))
    schedule.delay = delay
    for segment in due:
        segment.hot = True
    _keep(_schedules, key, schedule, _KEPT_SCHEDULES)


def _program(schedule: Schedule, reason: str, request: Request) -> Executable:
    executable = _programs.get(request)
    if executable is None:
        executable = _programs[request] = _compile(request, schedule.target)
        report.note_compilation(reason, len(request.segment.nodes), executable.job.from_disk)
    return executable


def _compile(request: Request, target: compilation.Target) -> Executable:
    return request.backend.compile(request, target, Settings.executor == "auto" and Settings.verify)


def _advance(schedule: Schedule, graph: Graph, waits: bool = False) -> None:
    """Count a run, and switch to the coming programs if it is their turn."""
    wiring = schedule.coming
    if wiring is None:
        return
    graph.compiled = True  # so that the update that follows is compiled beside it
    if schedule.delay and not waits:
        schedule.delay -= 1
        return
    for executable in wiring.programs:
        try:
            _finish(executable)
        except jax.errors.JaxRuntimeError as error:
            if Settings.executor == "compile":
                schedule.coming = None
                graph.fail(error)
                raise
            warnings.warn(f"XLA could not compile the graph at {report.user_line()}, so it stays interpreted: {error}")
            graph.rejected = True
            _give_up(executable.request.segment)
            return
    wiring.pace = schedule.backend.pace([link.executable for link in wiring.links if link], schedule.peak_bytes(wiring))
    schedule.wiring, schedule.coming = wiring if wiring.programs else None, None
    schedule.complete = not schedule.missing()


def _finish(executable: Executable) -> None:
    executable.job.finish()
