"""A graph's structure as a sequence of segments, and the programs that they are linked to."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from torchshim._engine.backends.base import Backend
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.backends.xla.lowering import Order
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph, Node
from torchshim._engine.ir.segments import Segment, cuts, segment_of
from torchshim._engine.ir.values import Shape
from torchshim._engine.runtime.switches import InForce

_USUAL_BUCKETS = 4  # each of which is compiled

Picker = Callable[[Sequence[Any]], Sequence[Any]]


class Step:
    """One use of a segment. `inputs` and `results` give the graph's slots for its own."""

    def __init__(self, graph: Graph, places: Sequence[int], exact: bool) -> None:
        nodes = [graph.nodes[place] for place in places]
        firsts = {node[2] for node in nodes}
        guards = [(index, guard) for index, guard in enumerate(graph.guards) if guard.slot in firsts]
        self.segment, slots = segment_of(nodes, [(guard.slot, guard.check.kernel, guard.check.reads)
                                                 for _, guard in guards])
        self.places = places  # of its nodes in the graph
        self.exact = exact  # whether it has no padded form, and so is never compiled
        self.guards = [(index, slots[guard.slot]) for index, guard in guards]
        self.inputs = [slot for slot, own in slots.items() if own < 0]
        self.results = [slot for slot, own in slots.items() if own >= 0]
        self.outputs: list[int] = []  # its own slots that somebody reads later
        self.last: list[int] = []  # the graph's slots that nobody reads after it

    def part_of(self, graph: Graph, arrays: Sequence[Any]) -> Graph:
        """The step as a sealed graph with these inputs, and with the kernels of `graph`, which are never padded."""
        part = Graph(graph.backend)
        kernels = [graph.nodes[place][0] for place in self.places]
        part.nodes = [(kernel, reads[:len(kernel.inputs)], first)
                      for kernel, (_, reads, first) in zip(kernels, self.segment.nodes)]
        part.guards = [graph.guards[index]._replace(slot=slot) for index, slot in self.guards]
        part.result_bytes = sum(kernel.nbytes for kernel in kernels)
        part.sealed, part.arrays = True, list(arrays)
        for kernel, reads, _ in part.nodes:
            for slot, spec in zip(reads, kernel.inputs):
                if slot < 0 and part.arrays[~slot].shape != spec.shape:
                    part.arrays[~slot] = graph.backend.resized(part.arrays[~slot], spec, spec.shape)
        return part


class Link(NamedTuple):
    """A step's program, and how it is wired to the graph's slots."""

    executable: Executable
    arrays: Picker
    scalars: Picker
    targets: Sequence[int]
    grown: Sequence[tuple[int, Shape]]  # inputs that may come in another size than the program takes


class Wiring:
    """A link for each step that is compiled, and what follows from them for the graph as a whole."""

    def __init__(self, links: Sequence[Link | None]) -> None:
        self.links = links
        self.programs = list(dict.fromkeys(link.executable for link in links if link))
        self.orders: dict[int, Order] = {}
        self.donated: dict[int, int] = {}  # the indices of inputs, each with the slot of its successor
        self.kept: list[int] = []  # the indices of the other inputs that some program takes as an array
        self.tried = False  # whether all programs have been
        self.pace: Any = None


class Schedule:
    """It serves any graph of the same structure that wants a subset of `serves`.

    For a padded graph, `varying` has the padded shape of each slot whose true shape may differ, and `exact` the
    places of the nodes that have no padded form.
    """

    def __init__(self, graph: Graph, wanted: Collection[int], provisional: bool,
                 varying: dict[int, Shape] | None = None, exact: Collection[int] = ()) -> None:
        self.backend: Backend = graph.backend
        self.serves, self.provisional, self.varying = frozenset(wanted), provisional, varying or {}
        self.target: Any = None  # chosen with its first programs, since that starts XLA
        self.size = len(graph.results)
        places = {node[2]: place for place, node in enumerate(graph.nodes)}
        needed = [places[node[2]] for node, _ in graph.needed(wanted)]
        patience = costs.SHORT_PAUSE // (1 if varying is None else _USUAL_BUCKETS)
        self.steps: list[Step] = []
        for is_exact, group in itertools.groupby(needed, exact.__contains__):
            run = list(group)
            whole = is_exact or self.backend.saves_launches and varying is None
            bounds = [0, len(run)] if whole else cuts([graph.nodes[place] for place in run], patience)
            self.steps += [Step(graph, run[start:end], is_exact) for start, end in itertools.pairwise(bounds)]
        self.uses = collections.Counter(step.segment for step in self.steps if not step.exact)
        self._last_reader = {slot: step for step in self.steps for slot in step.inputs}
        for step in self.steps:
            step.outputs = [own for own, slot in enumerate(step.results) if slot in wanted or slot in self._last_reader]
            step.last = [slot for slot in (*step.inputs, *step.results)
                         if slot not in wanted and self._last_reader.get(slot, step) is step]
        self.wiring: Wiring | None = None
        self.coming: Wiring | None = None  # the next one, while its programs are compiled
        self.delay = 0  # the runs until that takes over
        self.linked: set[Segment] = set()  # the segments that either has a program for
        self.complete = False  # whether nothing is left to compile
        self.count_run: Callable[[], None] = lambda: None

    def missing(self) -> list[Segment]:
        """The segments that could be compiled, and are not."""
        return [segment for segment in self.uses if segment not in self.linked and not segment.rejected]

    def wire(self, graph: Graph, program_for: Callable[[Request], Executable]) -> Wiring:
        """Link each step of a `linked` segment. Equal segments give the outputs that any of them needs."""
        outputs: dict[Segment, set[int]] = collections.defaultdict(set)
        plain: dict[Segment, set[int]] = collections.defaultdict(set)
        for step in self.steps:
            outputs[step.segment].update(step.outputs)
            plain[step.segment].update(own for own in step.outputs if step.results[own] in self.serves)
        compiled = [step for step in self.steps
                    if not step.exact and step.segment in self.linked and not step.segment.rejected]
        successors = self._successors(graph) if len(compiled) == len(self.steps) else {}
        orders: dict[int, Order] = {}
        links: dict[Step, Link] = {}
        made: set[int] = set()
        for step in compiled:
            request = self._request(graph, step, successors, orders, outputs[step.segment], plain[step.segment])
            executable = program_for(request)
            arrays, scalars = ([step.inputs[~own] for own in group]
                               for group in ((*request.donated, *request.kept), request.scalars))
            links[step] = Link(executable, _picker(arrays), _picker(scalars),
                               [step.results[own] for own in request.outputs],
                               [(slot, self.varying[slot]) for slot in arrays
                                if slot in self.varying and slot not in made])
            made.update(step.results)
            orders.update((step.results[own], order) for own, order in executable.orders.items())
        wiring = Wiring(list(map(links.get, self.steps)))
        wiring.orders = orders
        for step, link in links.items():
            request = link.executable.request
            wiring.donated.update((~step.inputs[~own], slot) for own, slot in zip(request.donated, link.targets))
            wiring.kept += [~slot for own in request.kept
                            if (slot := step.inputs[~own]) < 0 and slot not in self.varying]
        wiring.kept = sorted(set(wiring.kept).difference(wiring.donated))
        return wiring

    def _successors(self, graph: Graph) -> dict[int, int]:
        """Inputs that nobody holds any more, each with the result that took its place.

        A failure must lose no input. So none is given up ahead of a guard, unless the same program keeps it then.
        """
        if len(self.steps) > 1 if self.backend.provisional else graph.guards:
            return {}
        origins: dict[int, int] = {}
        for _, previous, slot in graph.writes:
            if isinstance(previous, int):
                origins[slot] = origins.get(previous, previous)
        return {origin: slot for slot, origin in origins.items()
                if origin < 0 and slot in self.serves and slot not in self.varying and graph.sources[~origin]() is None}

    def _request(self, graph: Graph, step: Step, successors: dict[int, int], orders: dict[int, Order],
                 outputs: set[int], plain: set[int]) -> Request:
        specs, results = step.segment.specs(), {slot: own for own, slot in enumerate(step.results)}
        scalars = self.backend.packable(graph, {~index: specs[~index] for index, slot in enumerate(step.inputs)
                                                if slot < 0})
        arrays = sorted({~index for index in range(len(step.inputs))}.difference(scalars), reverse=True)
        donated = {own: results[successors[slot]] for own in arrays
                   if successors.get(slot := step.inputs[~own]) in results and self._last_reader[slot] is step}
        return Request(step.segment, (*donated.values(), *sorted(outputs.difference(donated.values()))),
                       frozenset(outputs - plain), tuple(donated), tuple(own for own in arrays if own not in donated),
                       tuple(scalars),
                       tuple((own, orders[slot]) for own in arrays if (slot := step.inputs[~own]) in orders),
                       self.provisional, self.backend, self.target.device, InForce.switches)

    def peak_bytes(self, wiring: Wiring) -> int:
        """The most that the results of the programs take at a time, beyond the donated inputs."""
        sizes: dict[int, int] = {}
        held = peak = 0
        for step, link in zip(self.steps, wiring.links):
            if link:
                request, specs = link.executable.request, link.executable.specs
                for own, slot in list(zip(request.outputs, link.targets))[len(request.donated):]:
                    sizes[slot] = specs[own].nbytes
                    held += sizes[slot]
            peak = max(peak, held)
            held -= sum(sizes.pop(slot, 0) for slot in step.last)
        return peak


def _picker(slots: Sequence[int]) -> Picker:
    return operator.itemgetter(*slots) if len(slots) > 1 else lambda items: [items[slot] for slot in slots]


def padded_twin(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """A sealed graph with other kernels, which may read further inputs, and with their checks for its guards."""
    twin = graph.snapshot()
    kernels = {first: (old[0], kernel) for old, (kernel, _, first) in zip(graph.nodes, nodes)}
    twin.nodes = list(nodes)
    twin.guards = [guard._replace(check=kernels[guard.slot][1].checks[kernels[guard.slot][0].checks.index(guard.check)])
                   for guard in graph.guards]
    return twin
