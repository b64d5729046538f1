"""Cutting a graph where it repeats itself, so that equal blocks and the steps of a loop share one program."""

from __future__ import annotations

import collections
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Node
from torchshim._engine.ir.interning import Interned
from torchshim._engine.ir.kernels import ElementwiseKernel, Kernel
from torchshim._engine.ir.values import Spec

# A segment pays for its launch with its nodes or with its work, and must be long enough for XLA to fuse in it.
_FEWEST_NODES, _LEAST_COST, _FEWEST_PRIMITIVES = 12, 40 * costs.LAUNCH, 24
_FEWEST_REPEATS = 4  # within a program XLA shares equal loops itself, also between blocks that are only alike
_LEAST_SAVED = 48  # primitives that need not be compiled again. A node counts as one more: it may need a loop.
_MANY_SEGMENTS = 24  # in a row. Those of a longer row take more periods each, until they cost twice the least.
_PERIODS_TRIED = 48
_NOTICEABLE = 0.01

Test = tuple[int, Kernel, tuple[int, ...]]  # the first result of a guarded node, the check's kernel and its reads


def _compiling(nodes: Sequence[Node]) -> int:
    return costs.COMPILE_BASE + sum(costs.compiling(kernel.primitives, kernel.__class__ is ElementwiseKernel)
                                    for kernel, _, _ in nodes)


class Segment:
    """A run of nodes, numbered as a graph of their own. Segments are interned, so they compare by identity."""

    def __init__(self, nodes: tuple[Node, ...], tests: tuple[Test, ...]) -> None:
        self.nodes, self.tests = nodes, tests
        self.cost = sum(kernel.cost for kernel, _, _ in nodes)
        self.primitives = sum(kernel.primitives for kernel, _, _ in nodes)
        self.compiling = _compiling(nodes)
        self.sightings = 0  # of the graphs that it has been a part of
        self.hot = False  # whether it has been compiled for any graph
        self.rejected = False  # whether XLA gave no program for it that can be used

    def specs(self) -> dict[int, Spec]:
        """The spec of each slot."""
        found: dict[int, Spec] = {}
        for kernel, reads, first in self.nodes:
            found.update(zip(reads, kernel.inputs))
            found.update(enumerate(kernel.outputs, first))
        return found


_segments = Interned(Segment)


def segment_of(nodes: Sequence[Node], tests: Sequence[Test]) -> tuple[Segment, dict[int, int]]:
    """Some nodes of a graph as a segment, and the segment's slot for each of the graph's that they use."""
    slots: dict[int, int] = {}
    own, inputs, results = [], 0, 0
    for kernel, reads, first in nodes:
        for slot in reads:
            if slot not in slots:
                slots[slot], inputs = ~inputs, inputs + 1
        own.append((kernel, tuple(map(slots.__getitem__, reads)), results))
        for slot in range(first, first + len(kernel.outputs)):
            slots[slot], results = results, results + 1
    return _segments.of((tuple(own), tuple((slots[slot], *rest) for slot, *rest in tests))), slots


class _Repeat(NamedTuple):
    """Between `start` and `end`, each node has the kernel of the one `period` places before it."""

    loss: int  # the primitives that it saves, negated, so that the best comes first
    period: int
    start: int
    end: int


def cuts(nodes: Sequence[Node], patience: int) -> list[int]:
    """The places at which segments begin, and the end.

    Nodes that compile within `patience` stay whole if the launches of their segments would slow them noticeably.
    """
    places = _cuts(nodes)
    slows = (len(places) - 2) * costs.BETWEEN_SEGMENTS > _NOTICEABLE * sum(node[0].cost for node in nodes)
    return [0, len(nodes)] if slows and _compiling(nodes) <= patience else places


def _cuts(nodes: Sequence[Node]) -> list[int]:
    if len(nodes) < 2 or sum(node[0].primitives + 1 for node in nodes) <= _LEAST_SAVED:
        return [0, len(nodes)]
    finder, found, free = _Finder(nodes), {0, len(nodes)}, [(0, len(nodes))]
    queue = sorted(repeat for period in finder.periods() for repeat in finder.repeats(period))
    while queue:
        repeat = heapq.heappop(queue)
        _, period, start, end = repeat
        gap = next((gap for gap in free if gap[0] <= start and end <= gap[1]), None)
        if gap is None:  # a better one has taken some of its nodes
            for low, high in free:
                for rest in finder.rated(period, max(low, start), min(high, end)):
                    heapq.heappush(queue, rest)
            continue
        places = finder.aligned(repeat)
        found.update(places)
        free.remove(gap)
        free += [(gap[0], places[0]), (places[-1], gap[1])]
    return sorted(found)


class _Finder:
    """Finds the stretches in which a sequence of kernels repeats."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.serials = np.array([node[0].serial for node in nodes])
        self.primitives = [0, *itertools.accumulate(node[0].primitives + 1 for node in nodes)]
        self.costs = [0, *itertools.accumulate(node[0].cost for node in nodes)]

    def periods(self) -> list[int]:
        """The likeliest periods: distances from a kernel to its next two uses."""
        order = np.argsort(self.serials, kind="stable")
        ranked, weights = self.serials[order], collections.Counter[int]()
        for skip in (1, 2):
            weights.update((order[skip:] - order[:-skip])[ranked[skip:] == ranked[:-skip]].tolist())
        return heapq.nlargest(_PERIODS_TRIED, (period for period in weights if _FEWEST_REPEATS * period <= len(order)),
                              key=lambda period: weights[period] * period)

    def repeats(self, period: int) -> Iterator[_Repeat]:
        """The longest stretches with this period."""
        same = np.concatenate([[False], self.serials[period:] == self.serials[:-period], [False]])
        starts, ends = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2).T
        long = ends - starts >= (_FEWEST_REPEATS - 1) * period
        for start, end in zip(starts[long].tolist(), ends[long].tolist()):
            yield from self.rated(period, start, end + period)

    def rated(self, period: int, start: int, end: int) -> Iterator[_Repeat]:
        """The stretch with so many periods to a segment that each is worth a launch, if cutting it saves enough."""
        for length in range(period, (end - start) // _FEWEST_REPEATS + 1, period):
            primitives = self.primitives[start + length] - self.primitives[start]
            cost = self.costs[start + length] - self.costs[start]
            if primitives >= _FEWEST_PRIMITIVES and (length >= _FEWEST_NODES or cost >= _LEAST_COST) and (
                    cost >= 2 * _LEAST_COST or end - start < _MANY_SEGMENTS * (length + period)):
                saved = ((end - start) // length - 1) * primitives
                if saved >= _LEAST_SAVED:
                    yield _Repeat(-saved, length, start, end)
                return

    def aligned(self, repeat: _Repeat) -> range:
        """The cuts of a stretch, shifted within its spare nodes to where the fewest bytes pass to the next segment."""
        _, period, start, end = repeat
        count, spare = divmod(end - start, period)
        made = {slot: place for place in range(start, start + period + spare) for slot in range(
            self.nodes[place][2], self.nodes[place][2] + len(self.nodes[place][0].outputs))}
        last = {slot: (place, spec.nbytes) for place in range(start, start + 2 * period)
                for slot, spec in zip(self.nodes[place][1], self.nodes[place][0].inputs) if slot in made}
        changes = [0] * (2 * period + 1)
        for slot, (place, size) in last.items():
            changes[made[slot] + 1 - start] += size
            changes[place + 1 - start] -= size
        passing = list(itertools.accumulate(changes))
        shift = min(range(spare + 1), key=lambda shift: passing[period + shift])
        return range(start + shift, start + shift + count * period + 1, period)
