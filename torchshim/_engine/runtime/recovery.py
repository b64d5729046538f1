"""After an error: handing out what did not depend on it, and giving each owner back its last good value."""

from __future__ import annotations

import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.ir.graph import Graph, hand_out
from torchshim._engine.ir.values import Failure, Value


class Run(NamedTuple):
    """A sealed graph and its live results. One that was launched also has what that gave, which may be wrong."""

    graph: Graph
    alive: dict[int, Value]
    results: Mapping[int, Any] = types.MappingProxyType({})
    donated: Mapping[int, int] = types.MappingProxyType({})  # inputs, with the slots that hold their contents now
    alarm: Value | None = None


def recover(runs: Sequence[Run]) -> Exception | None:
    """Run graphs of one device kernel by kernel, in order. Each may read the results of those before it.

    Returns the first error.
    """
    given = [run.graph.arrays for run in runs]  # held to the end, so that their ids stay theirs
    moved = {id(inputs[index]): run.results[slot] for run, inputs in zip(runs, given)
             for index, slot in run.donated.items()}
    right: dict[int, Any] = {}

    def corrected(array: Any) -> Any:
        if id(array) in right:
            return right[id(array)]
        while id(array) in moved:
            array = moved[id(array)]
        return array

    first_error, undone = None, []
    for graph, alive, results, _, alarm in runs:
        graph.arrays = list(map(corrected, graph.arrays))
        written = {slot for _, *slots in graph.writes for slot in slots if isinstance(slot, int) and slot >= 0}
        arrays, error = graph.backend.interpret(graph, written.union(alive, results))
        first_error = first_error or error
        right.update((id(array), arrays[slot]) for slot, array in results.items())
        if alarm is not None:
            given.append([alarm.data])
            right[id(alarm.data)] = alarm.data = np.bool_(first_error is not None)
        undone += _failed_writes(graph, arrays)
        hand_out(alive, arrays)
        graph.release()
    for owner, previous in reversed(undone):
        if (holder := owner()) is not None:
            holder.restore(previous)
    return first_error


def _failed_writes(graph: Graph, arrays: dict[int, Any]) -> list[tuple[Any, Value | None]]:
    """The owners that took a failed value, each with the value that it had before."""
    specs = {slot: spec for kernel, _, first in graph.nodes for slot, spec in enumerate(kernel.outputs, first)}
    failed = []
    for owner, previous, slot in graph.writes:
        if isinstance(arrays[slot], Failure):
            if isinstance(previous, int):
                array = graph.arrays[~previous] if previous < 0 else arrays[previous]
                previous = Value(specs[slot], None, array) if isinstance(array, Failure) else Value(specs[slot], array)
            failed.append((owner, previous))
    return failed
