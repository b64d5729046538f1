"""The schedules and programs that are kept in memory, and how a schedule gets its programs."""

from __future__ import annotations

import collections
import functools
import warnings
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax

from torchshim._engine.backends.xla import compilation, mappings
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.segments import Segment
from torchshim._engine.runtime import report
from torchshim._engine.runtime.schedule import Schedule

_KEPT_SCHEDULES, _KEPT_WAITING = 256, 128

schedules: collections.OrderedDict[Any, Schedule] = collections.OrderedDict()  # these hold the programs
waiting: collections.OrderedDict[Any, Schedule] = collections.OrderedDict()  # these have none yet
_programs: weakref.WeakValueDictionary[Request, Executable] = weakref.WeakValueDictionary()


class Order(NamedTuple):
    """Segments to compile. Their programs take over after `delay` runs, however long XLA takes."""

    segments: Sequence[Segment]
    reason: str
    delay: int = 0


def keep(key: Any, schedule: Schedule) -> None:
    """Keep a schedule, in place of the one of its kind that has been out of use the longest."""
    begun = schedule.coming or schedule.linked or schedule.complete
    kept, most = (schedules, _KEPT_SCHEDULES) if begun else (waiting, _KEPT_WAITING)
    kept[key] = schedule
    kept.move_to_end(key)
    if len(kept) > most:
        kept.popitem(last=False)


def start(schedule: Schedule, graph: Graph, order: Order, persist: bool) -> None:
    """Have XLA begin on the programs of an order. With `persist`, they may come from the disk cache and go there."""
    due = order.segments
    primitives = sum(segment.primitives for segment in due if not segment.hot)
    if primitives and not mappings.make_room(primitives, schedules):
        report.note("a graph stays interpreted, since the process is near Linux's limit on memory mappings")
        due = []
        schedule.uses.clear()
    schedule.linked.update(due)
    schedule.target = schedule.target or graph.backend.target_for(graph)
    schedule.coming = schedule.wire(graph, functools.partial(_program, schedule.target, order.reason, persist))
    schedule.delay = order.delay
    for segment in due:
        segment.hot = True


def _program(target: compilation.Target, reason: str, persist: bool, request: Request) -> Executable:
    executable = _programs.get(request)
    if executable is None:
        executable = _programs[request] = _compile(request, target, persist)
        report.note_compilation(reason, len(request.segment.nodes), executable.job.from_disk)
    return executable


def _compile(request: Request, target: compilation.Target, persist: bool) -> Executable:
    return request.backend.compile(request, target, persist)


def _finish(executable: Executable) -> None:
    executable.finish()


def advance(schedule: Schedule, graph: Graph, forced: bool) -> None:
    """Count a run, and switch to the coming programs if it is their turn. If `forced`, XLA's errors are raised."""
    wiring = schedule.coming
    if wiring is None:
        return
    graph.compiled = True
    if schedule.delay and not forced:
        graph.compiling = True
        schedule.delay -= 1
        return
    for executable in wiring.programs:
        try:
            _finish(executable)
        except jax.errors.JaxRuntimeError as error:
            if forced:
                schedule.coming = None
                graph.fail(error)
                raise
            warnings.warn(f"XLA could not compile the graph at {report.user_line()}, so it stays interpreted: {error}")
            graph.rejected = True
            give_up(executable.request.segment)
            return
    wiring.pace = schedule.backend.pace([link.executable for link in wiring.links if link], schedule.peak_bytes(wiring))
    schedule.wiring, schedule.coming = wiring if wiring.programs else None, None
    schedule.complete = not schedule.missing()


def give_up(segment: Segment) -> None:
    """Leave a segment to the cold path from now on."""
    segment.rejected = True
    for schedule in schedules.values():
        if segment in schedule.linked:
            schedule.wiring = schedule.coming = None
            schedule.complete = False
