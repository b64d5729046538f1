"""Launching each segment of a graph while the rest is still being recorded.

The host would otherwise wait for XLA as long as XLA had waited for the host. It is only a guess that the graph will
turn out like the last ones that began in the same way. So nothing is donated or handed out, and the results are used
only if the finished graph is given the very same programs and sizes.
"""

from __future__ import annotations

import collections
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax

from torchshim._engine.ir.graph import FIRST_ROOM, Graph, Node
from torchshim._engine.runtime import policy
from torchshim._engine.runtime.families import kind_of
from torchshim._engine.runtime.launching import Abandoned, Launcher
from torchshim._engine.runtime.patterns import Pattern
from torchshim._engine.runtime.schedule import Schedule
from torchshim._engine.runtime.signals import from_signal_handler

_STREAK = 3  # of graphs that began alike and took the same schedule
_KEPT = 16
_data_of = operator.attrgetter("data")


class _Guess:
    """How the graphs with some beginning have gone on. `pattern` is that of a padded schedule."""

    def __init__(self, graph: Graph, choice: policy.Choice) -> None:
        self.schedule, self.pattern = choice.schedule, choice.pattern
        self.nodes: Sequence[Node] = () if self.pattern else list(graph.nodes)
        self.length, self.inputs, self.sizes = len(graph.nodes), len(graph.arrays), len(choice.sizes)
        self.worthwhile = not graph.is_heavy()
        self.streak = 0

    def is_ripe(self) -> bool:
        """Whether to act on it."""
        wiring = self.schedule.wiring
        return self.worthwhile and self.streak >= _STREAK and wiring is not None and wiring.tried and all(wiring.links)


_guesses: collections.OrderedDict[Any, _Guess] = collections.OrderedDict()


def _beginning(graph: Graph) -> Any:
    return tuple((kind_of(kernel), reads) for kernel, reads, _ in graph.nodes[:FIRST_ROOM])


def note(graph: Graph, choice: policy.Choice | None) -> None:
    """Remember what a sealed graph has been given."""
    if len(graph.nodes) <= 2 * FIRST_ROOM or graph.backend.provisional:  # its launches are worth more than its time
        return
    key = graph.beginning or _beginning(graph)
    guess = _guesses.pop(key, None)
    if choice is not None and len(choice.schedule.steps) > 2:
        guess = _guesses[key] = guess if guess and guess.schedule is choice.schedule else _Guess(graph, choice)
        guess.streak += 1
        if len(_guesses) > _KEPT:
            _guesses.popitem(last=False)


def look(graph: Graph) -> None:
    """Called when an open graph has `ahead_room` nodes."""
    ahead, graph.ahead, graph.ahead_room = graph.ahead, None, math.inf
    if ahead is None and _guesses and policy.may_compile():
        graph.beginning = _beginning(graph)
        guess = _guesses.get(graph.beginning)
        if guess and guess.is_ripe():
            ahead = Ahead(guess, graph)
    if ahead is not None:
        try:
            graph.busy = True
            _go_on(graph, ahead, len(ahead.schedule.steps) - 1)
        finally:
            graph.busy = False


def finish(graph: Graph) -> None:
    """Called before a graph is sealed. Its last segment then runs while the host makes sure of the guess."""
    ahead = graph.ahead
    if ahead is not None and not graph.sealed and len(graph.nodes) == ahead.guess.length:
        graph.ahead = None
        _go_on(graph, ahead, len(ahead.schedule.steps))


def _go_on(graph: Graph, ahead: Ahead, steps: int) -> None:
    try:
        graph.ahead_room = ahead.advance(steps)
        graph.ahead = ahead
    except (Abandoned, TypeError, ValueError, IndexError, jax.errors.JaxRuntimeError) as error:
        if from_signal_handler(error):  # any other says that the graph is not the one that was expected
            raise


class Ahead(Launcher):
    """The steps that have been launched for an open graph."""

    def __init__(self, guess: _Guess, graph: Graph) -> None:
        super().__init__(guess.schedule, graph, [None] * guess.sizes)
        self.guess, self.taken = guess, 0
        self.env = [None] * (self.schedule.size + guess.sizes + guess.inputs)

    def advance(self, steps: int) -> float:
        """Launch those of so many steps whose nodes are there. Gives the number of nodes that the next one needs."""
        nodes = self.graph.nodes
        for step, link in zip(self.schedule.steps[self.done:steps], self.wiring.links[self.done:]):
            assert link is not None
            start, end = step.places[0], step.places[-1] + 1
            if link.executable.request.donated:
                break
            if end > len(nodes):
                return end
            if self.guess.pattern is None and nodes[start:end] != self.guess.nodes[start:end]:
                raise Abandoned
            self._catch_up(self.guess.pattern)
            with jax.enable_x64(True):
                self.take_step(step, link, self.packed(link))
        return math.inf

    def _catch_up(self, pattern: Pattern | None) -> None:
        """Take the inputs and the sizes that have become known."""
        graph, env, count = self.graph, self.env, self.guess.inputs
        arrays = self.unwrapped(list(map(_data_of, itertools.islice(graph.inputs, self.taken, count))), self.taken)[0]
        env[len(env) - self.taken - len(arrays):len(env) - self.taken] = arrays[::-1]
        self.taken += len(arrays)
        for index, size in enumerate(self.sizes):
            if size is None and pattern is not None:
                self.sizes[index] = env[~(count + index)] = pattern.early_value(index, graph.nodes)

    def launched_for(self, schedule: Schedule, sizes: Sequence[Any]) -> bool:
        """Whether the steps so far are those that the finished graph needs."""
        return schedule.wiring is self.wiring and all(
            guess is None or guess.tobytes() == size.tobytes() for guess, size in zip(self.sizes, sizes))
