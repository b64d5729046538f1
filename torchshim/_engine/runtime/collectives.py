"""This process's side of a collective: a program of its own, or the end of the pending graph's program.

The graph itself never holds the collective, so nothing that runs a graph again, or not at all, can repeat or drop one.
Whatever may fail or take long happens while a launch is prepared. Which launch is made, and when, the processes settle
among themselves.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Sequence
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends import registry
from torchshim._engine.backends.xla import mappings, teams
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.backends.xla.teams import Ending, Exchange
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.segments import segment_of
from torchshim._engine.ir.values import Shape, Value, spec_of
from torchshim._engine.runtime import policy, report, transfers
from torchshim._engine.runtime.families import family_of
from torchshim._engine.runtime.journal import Journal, journal_of
from torchshim._engine.runtime.launching import Run
from torchshim._engine.runtime.patterns import Member
from torchshim._engine.runtime.recorder import flush_graph, guarded, lock, thread_state
from torchshim._engine.runtime.schedule import Link, Schedule, Step
from torchshim._engine.runtime.signals import from_signal_handler
from torchshim._engine.runtime.switches import InForce

REASON = "a collective"
_KEPT_FUSIONS, _KEPT_SIGHTINGS, _KEPT_ALONE = 256, 8192, 512
_FREE_COPIES = 1 << 20  # bytes that could be overwritten in place


class _Fusion(Schedule):
    """A graph as one program that ends with an exchange.

    It donates nothing. So if another process dies during a run, or a check fails, the graph is as it was.
    """

    def __init__(self, graph: Graph, wanted: Collection[int]) -> None:
        super().__init__(graph, wanted, False)
        (self.step,), self.target = self.steps, self.backend.target_for(graph)
        self.overwritten = sum(graph.arrays[~slot].nbytes for slot in super()._successors(graph))

    def _successors(self, graph: Graph) -> dict[int, int]:
        return {}

    def start(self, graph: Graph, exchange: Exchange, slots: Sequence[int | None], persist: bool) -> None:
        """Have XLA begin. `slots` are those of the operands that the graph computes."""

        def program_for(request: Request) -> Executable:
            given = [self.step.results[own] for own in request.outputs]
            ending = Ending(exchange, tuple(None if slot is None else given.index(slot) for slot in slots))
            return self.backend.compile(request._replace(ending=ending), self.target, persist)

        self.linked.add(self.step.segment)
        self.coming = self.wire(graph, program_for)
        report.note_compilation("it ends with a collective", len(self.step.places),
                                self.coming.programs[0].job.from_disk)


_fusions: collections.OrderedDict[Any, _Fusion] = collections.OrderedDict()
_sightings: collections.OrderedDict[int, int] = collections.OrderedDict()


@functools.lru_cache(maxsize=_KEPT_ALONE)
def _alone(exchange: Exchange, backend: Any, switches: Any) -> Executable:
    ending = Ending(exchange, (None,) * sum(spec.size > 0 for spec in exchange.inputs))
    target = backend.target()
    executable = backend.compile(Request(segment_of((), ())[0], (), frozenset(), (), (), (), (), False, backend,
                                         target.device, switches, ending), target, False)
    executable.job.finish()
    return executable


class _FusedRun(Run):
    """It keeps the results of the exchange."""

    def __init__(self, fusion: _Fusion, graph: Graph, further: list[Any]) -> None:
        super().__init__(fusion, graph, (), Journal(graph.backend))
        self.further = further
        self.exchanged: Sequence[Any] | None = None

    def packed(self, link: Link) -> list[Any]:
        return [*super().packed(link), *self.further]

    def _launch(self, step: Step, link: Link, packs: Sequence[Any]) -> Sequence[Any]:
        results = super()._launch(step, link, packs)
        self.exchanged = results[len(link.targets):-1]
        return results


class Collective:
    """One use of an exchange, on operands of one accelerator. With `cuts`, the pending graph runs before it or with it.

    After `offer` has given a number, `launch_fused` may be called. After `prepare`, `launch` may.
    """

    def __init__(self, exchange: Exchange, operands: Sequence[Value], device: str, cuts: bool) -> None:
        self.exchange, self.backend = exchange, registry.accelerator(device)
        self.operands = [value for value in operands if value.spec.size]
        graph = thread_state.graphs.get(device)
        needed = graph is not None and graph.nodes and (cuts or any(value.graph is graph for value in operands))
        self.graph: Any = graph if needed else None
        self.sure = True  # whether the program on offer has stood its first run, and has no check that could fail
        self._fusion: Any = None
        self._twin: Any = None
        self._program: Any = None
        self._arrays: list[Any] = []

    def _concrete(self, values: Sequence[Value]) -> list[Any]:
        for value in values:
            transfers.vouch_for(value, REASON)
        return [self.backend.exact(value.data) for value in values]

    def offer(self) -> int:
        """A number that stands for the text of a program with the graph and the exchange; 0 if none is ready."""
        graph, forced = self.graph, policy.Settings.executor == "compile"
        if graph is None or not (forced or policy.may_compile()):
            return 0
        with lock:
            self._arrays = self._concrete([value for value in self.operands if value.graph is not graph])
            journal_of(self.backend).confirm()  # or wrong numbers could reach processes that never hear of it
            if graph.busy or not graph.nodes:
                return 0
            graph.seal()
            fusion = self._ready(graph, forced)
            if fusion is None or fusion.wiring is None or (link := fusion.wiring.links[0]) is None:
                return 0
            if link.executable.packed(link.scalars(graph.arrays[::-1])) is None:
                return 0
            self._fusion, self.sure, self._twin = fusion, link.executable.tried and not graph.guards, graph.snapshot()
            self._twin.arrays = list(graph.arrays)  # so that nobody donates them meanwhile
            return int.from_bytes(link.executable.job.digest[:7]) or 1

    def _ready(self, graph: Graph, forced: bool) -> _Fusion | None:
        """The graph's program. While that is only expected, the graph runs cold, or it would be compiled twice."""
        wanted = frozenset(graph.alive())
        slots = tuple(value.slot if value.graph is graph else None for value in self.operands)
        key = graph.structure(), InForce.switches, self.backend, wanted, self.exchange, slots
        fusion, name = _fusions.pop(key, None), hash(key)
        count = _sightings[name] = _sightings.pop(name, 0) + 1
        if len(_sightings) > _KEPT_SIGHTINGS:
            _sightings.popitem(last=False)
        if fusion is None:
            if not wanted or not forced and (count == 1 or family_of(Member.of(graph), self.backend).changing):
                return None
            fusion = _Fusion(graph, wanted)
            if not self._suits(fusion):
                fusion.complete = True
        _fusions[key] = fusion
        if len(_fusions) > _KEPT_FUSIONS:
            _fusions.popitem(last=False)
        if not fusion.complete:
            self._advance(fusion, graph, slots, count, forced)
        if not fusion.complete:
            with policy.using_executor("interpret"):
                flush_graph(graph, REASON)
        return None if fusion.step.segment.rejected else fusion

    def _suits(self, fusion: _Fusion) -> bool:
        sent = sum(spec.nbytes for spec in self.exchange.inputs)
        return (fusion.overwritten <= sent + _FREE_COPIES and not fusion.step.segment.rejected
                and all(spec.size for spec in fusion.step.segment.specs().values()))

    def _advance(self, fusion: _Fusion, graph: Graph, slots: Sequence[int | None], count: int, forced: bool) -> None:
        segment = fusion.step.segment
        cost = self.backend.cold_cost([node[0] for node in segment.nodes])
        try:
            if fusion.coming is None:
                if not forced and not costs.worth_compiling(count, cost, segment.compiling):
                    return
                if not mappings.make_room(segment.primitives, _fusions):
                    raise MemoryError("the process is near Linux's limit on memory mappings")
                fusion.start(graph, self.exchange, slots, not forced and policy.Settings.verify)
                fusion.delay = 0 if forced else costs.delay(cost, segment.compiling)
            if fusion.delay:
                fusion.delay -= 1
                return
            assert fusion.coming is not None
            fusion.coming.programs[0].job.finish()
            fusion.coming.pace = self.backend.pace(fusion.coming.programs, 0)
            fusion.wiring = fusion.coming
        except Exception as error:  # pylint: disable=broad-exception-caught
            if forced or from_signal_handler(error):
                raise
            report.note(f"a collective is not part of its graph's program: {error}")
        fusion.coming, fusion.complete = None, True

    def launch_fused(self) -> list[Value] | None:
        """Run the graph and the exchange. None says that a check has failed, so no process may use its results."""
        with lock:
            # A signal handler or another thread may have run the graph since, but the others count on this program.
            graph = self.graph if self.graph.nodes and not self.graph.busy else self._twin
            run, self._twin = _FusedRun(self._fusion, graph, self._arrays), None
            report.current.cuts[REASON, report.user_line()] += 1
            try:
                graph.busy = True
                passed = run.complete(graph.alive() if graph is self.graph else {})
            finally:
                graph.busy = False
            assert run.exchanged is not None
            report.current.fused_collectives += passed
            if not graph.guards:
                guarded.discard(graph)
            thread_state.uncut, thread_state.backward_pending, thread_state.ran_compiled = False, False, passed
        return self._values(run.exchanged) if passed else None

    def prepare(self) -> None:
        """Compute the operands, and compile the exchange by itself."""
        self._twin = None
        if self.graph is not None and self.graph.nodes:
            flush_graph(self.graph, REASON)
        self._arrays = self._concrete(self.operands)
        self._program = _alone(self.exchange, self.backend, InForce.switches)
        self.backend.wait(1)

    def launch(self) -> list[Value]:
        """Run the exchange by itself."""
        with jax.enable_x64(True):
            results = self._program.launch(self._arrays)
        self.backend.launched([self.backend.trace_of(results)])
        return self._values(results[:-1])

    def _values(self, arrays: Sequence[Any]) -> list[Value]:
        given = iter(arrays)
        return [Value(spec_of(aval.shape, aval.dtype, self.backend.name),
                      next(given) if aval.size else self.backend.upload(np.empty(aval.shape, aval.dtype)))
                for aval in teams.outputs_of(self.exchange)]


def resized(value: Value, shape: Shape) -> Value:
    """A value cut off, or filled up, at the end of each axis.

    It is not recorded, so that the graphs of processes that hold parts of different sizes stay equal.
    """
    if value.spec.shape == shape:
        return value
    transfers.vouch_for(value, REASON)
    backend = registry.backend_of(value.spec.device)
    return Value(spec_of(shape, value.spec.dtype, value.spec.device),
                 backend.resized(backend.exact(value.data), value.spec, shape))


def forget() -> None:
    """Drop every program."""
    _fusions.clear()
    _alone.cache_clear()
