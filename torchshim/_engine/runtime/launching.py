"""One run of a schedule: launching its programs in turn, with the cold path between them where it has none."""

from __future__ import annotations

import bisect
import contextlib
import operator
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from torchshim._engine.ir.graph import Graph, hand_out
from torchshim._engine.ir.padded import Padded
from torchshim._engine.ir.references import item_is_shared
from torchshim._engine.ir.values import OutOfMemoryError, Spec, Value
from torchshim._engine.runtime import programs, report, verification
from torchshim._engine.runtime.journal import Journal
from torchshim._engine.runtime.policy import Settings
from torchshim._engine.runtime.schedule import Link, Schedule, Step
from torchshim._engine.runtime.signals import Uninterrupted

_SENT_ONCE = -1  # kept in the `slot` of a concrete value, which has no other use
_first_of = operator.itemgetter(2)


class Abandoned(Exception):
    """The graph is left to the cold path. Its inputs are intact."""


class Launcher:
    """Takes a schedule's steps. `sizes` are the further inputs of a padded graph. `env` is indexed by its slots."""

    def __init__(self, schedule: Schedule, graph: Graph, sizes: list[Any]) -> None:
        assert schedule.wiring is not None
        self.schedule, self.wiring, self.graph, self.sizes = schedule, schedule.wiring, graph, sizes
        self.backend = graph.backend
        self.env: list[Any] = []
        self.done = 0  # steps
        self.launches: list[Any] = []
        self.flags: list[Any] = []  # the alarms of the steps that have guards
        self.alarm: Any = np.False_
        self.held: set[int] = set()  # the inputs that should be donated, but must be copied for it

    def unwrapped(self, arrays: list[Any], first: int = 0) -> tuple[list[Any], Collection[int]]:
        """The graph's inputs from number `first` on as the programs take them, and the places of the strangers."""
        if Padded in map(type, arrays):
            for place, item in enumerate(arrays):
                if item.__class__ is Padded:
                    padded = ~(first + place) in self.schedule.varying
                    arrays[place] = item.array if padded else self.backend.exact(item)
        strangers = self.backend.strangers(arrays, self.schedule.target)
        for place in strangers:
            arrays[place] = np.asarray(arrays[place])
        return arrays, strangers

    def packed(self, link: Link) -> list[Any]:
        """The arrays that carry a step's scalars."""
        packs = link.executable.packed(link.scalars(self.env))
        if packs is None:
            raise Abandoned
        return packs

    def take_step(self, step: Step, link: Link | None, packs: Sequence[Any]) -> None:
        """Launch the next step, or interpret it."""
        env = self.env
        if link is None:
            self._interpret(step)
        else:
            self.wiring.pace.before(self.launches)
            results = self._launch(step, link, packs)
            if not link.executable.tried:
                self._try(step, link, results)
            for slot, array in zip(link.targets, results):
                env[slot] = array
        for slot in step.last:
            env[slot] = None
        self.done += 1

    def _spec(self, slot: int) -> Spec:
        """The true spec of a result, or of an input that some node reads."""
        nodes = self.graph.nodes
        if slot < 0:
            return next(kernel.inputs[reads.index(slot)] for kernel, reads, _ in nodes if slot in reads)
        kernel, _, first = nodes[bisect.bisect(nodes, slot, key=_first_of) - 1]
        return kernel.outputs[slot - first]

    def _part(self, step: Step) -> Graph:
        orders = self.wiring.orders
        return step.part_of(self.graph, [_in_order(self.env[slot], orders.get(slot)) for slot in step.inputs])

    def _interpret(self, step: Step) -> None:
        arrays, error = self.backend.interpret(self._part(step), step.outputs, not step.segment.rejected)
        if error is not None:
            raise Abandoned
        for own, array in arrays.items():
            self.env[step.results[own]] = array

    def _launch(self, step: Step, link: Link, packs: Sequence[Any]) -> Sequence[Any]:
        env, executable = self.env, link.executable
        for slot, shape in link.grown:
            if env[slot].shape != shape:
                env[slot] = self.backend.resized(env[slot], executable.specs[~step.inputs.index(slot)], shape)
        arguments = [*link.arrays(env), *packs]
        if self.held:
            for place, own in enumerate(executable.request.donated):
                if step.inputs[~own] in self.held:
                    arguments[place] = self.backend.copy(arguments[place], self.schedule.target)
        if self.schedule.provisional:
            arguments.append(self.alarm)
        results = executable.launch(arguments)
        self.alarm = results[-1]
        self.launches.append(self.backend.trace_of(results))
        if step.guards:
            self.flags.append(self.alarm)
        return results

    def _try(self, step: Step, link: Link, results: Sequence[Any]) -> None:
        """Check the results of a program that has not run before. Only then is it kept on disk."""
        executable = link.executable
        results[-1].block_until_ready()  # so that a lack of memory shows while the inputs are intact
        if any(map(self.backend.download, self.flags)):
            raise Abandoned
        if Settings.executor == "auto" and Settings.verify and self.backend.verifiable and not executable.job.from_disk:
            arrays = {}
            for own, slot, array in zip(executable.request.outputs, link.targets, results):
                array, spec = _in_order(array, executable.orders.get(own)), self._spec(slot)
                arrays[own] = array if array.shape == spec.shape else self.backend.resized(array, spec, spec.shape)
            try:
                fault = verification.disagreement(self._part(step), arrays)
            except OutOfMemoryError:  # the cold path needs more than there is, so it could not take over either
                fault = ""
                report.note("a program was not checked, for lack of memory")
            if fault:
                programs.give_up(step.segment)
                report.current.rejected += 1
                self.graph.rejected = True
                warnings.warn(f"XLA's program for the graph at {report.user_line()} is not used, because {fault} from "
                              "what its operations give one by one. The graph goes on that way, right but slower.")
                raise Abandoned
        executable.job.store()
        executable.tried = True


class Run(Launcher):
    """The run of a sealed graph."""

    def __init__(self, schedule: Schedule, graph: Graph, sizes: Sequence[Any], journal: Journal) -> None:
        super().__init__(schedule, graph, list(sizes))
        self.journal = journal
        ahead, graph.ahead = graph.ahead, None
        if ahead is not None and ahead.launched_for(schedule, sizes):
            self.env, self.done = ahead.env[:schedule.size], ahead.done
            self.launches, self.flags = ahead.launches, ahead.flags
            report.current.early_launches += self.done

    def complete(self, alive: dict[int, Value]) -> bool:
        """Hand out the results. If that is not to be, the graph's inputs are still intact."""
        wiring = self.wiring
        wiring.tried = wiring.tried or all(program.tried for program in wiring.programs)
        if not wiring.tried:
            self.journal.confirm(0, self.graph)
        if not wiring.pace.begin():
            return False
        donates = wiring.tried and bool(wiring.donated)
        try:
            # Donated inputs are gone until their successors have been handed out.
            with Uninterrupted() if donates else contextlib.nullcontext():
                results = self._results()
                with Uninterrupted() if self.schedule.provisional and not donates else contextlib.nullcontext():
                    self._deliver(alive, results)
        except Abandoned:
            return False
        finally:
            self.env = []
        wiring.pace.end()
        return True

    def _deliver(self, alive: dict[int, Value], results: dict[int, Any]) -> None:
        graph = self.graph
        if self.schedule.provisional and self.wiring.tried:
            self.journal.add(graph, alive, results, self.wiring.donated, self.alarm)
        elif any(map(self.backend.download, self.flags)):
            raise Abandoned
        report.current.compiled_runs += 1
        report.current.padded_runs += bool(self.sizes)
        graph.compiled = True
        hand_out(alive, results)
        graph.release()

    def _results(self) -> dict[int, Any]:
        schedule, wiring = self.schedule, self.wiring
        self._take_inputs()
        env = self.env
        if self.journal.entries:
            self.alarm = self.journal.entries[-1].alarm.data
        # Once an input has been donated, there is no way back to the cold path.
        rest = list(zip(schedule.steps, wiring.links))[self.done:]
        packs: Iterable[Sequence[Any]] = (self.packed(link) if link else () for _, link in rest)
        try:
            with jax.enable_x64(True):
                for (step, link), pack in zip(rest, list(packs) if wiring.donated else packs):
                    self.take_step(step, link, pack)
        finally:
            if self.launches:
                self.backend.launched(self.launches)
        results = {slot: env[slot] for slot in schedule.serves}
        for slot in schedule.serves.intersection(schedule.varying):
            if results[slot].shape != (shape := self._spec(slot).shape):
                results[slot] = Padded(results[slot], shape)
        return results

    def _take_inputs(self) -> None:
        wiring, backend, arrays, sources = self.wiring, self.backend, self.graph.arrays, self.graph.sources
        journaled = self.journal.references() if wiring.donated else {}
        self.held = {~index for index in wiring.donated if not wiring.tried or sources[index]() is not None
                     or isinstance(arrays[index], (np.ndarray, Padded))
                     or item_is_shared(arrays, index, journaled.get(id(arrays[index]), 0))}
        inputs, strangers = self.unwrapped(list(arrays))
        self.held.update(~index for index in strangers if index in wiring.donated)
        if np.ndarray in map(type, arrays):
            for index in wiring.kept:
                if arrays[index].__class__ is np.ndarray and (value := sources[index]()) is not None:
                    if value.slot != _SENT_ONCE:
                        value.slot = _SENT_ONCE
                    else:  # it keeps coming back, like a frozen weight
                        inputs[index] = arrays[index] = backend.adopt(value, self.schedule.target)
        self.env = [*(self.env or [None] * self.schedule.size), *reversed(self.sizes), *reversed(inputs)]


def _in_order(array: Any, order: Sequence[int] | None) -> Any:
    """Only the host's programs leave the axes of a result in another order."""
    return array if order is None else np.asarray(array).transpose(np.argsort(order))
