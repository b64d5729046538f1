"""Running a graph: the choice of executor, and what happens after an error."""

from __future__ import annotations

import collections
import contextlib
import operator
import os
import warnings
from typing import Any

import jax

from torchshim._engine import allocator, compiler, costs, holes, report
from torchshim._engine.devices import xla_usable
from torchshim._engine.graph import Graph
from torchshim._engine.interpreter import interpret
from torchshim._engine.values import Failure, Value

EXECUTORS = ("auto", "interpret", "compile")
_KEPT_EXECUTABLES = 256
_KEPT_SIGHTINGS = 8192
_cost_of, _primitives_of, _serial_of = map(operator.attrgetter, ("cost", "primitives", "serial"))


class Settings:
    """The executor in force, from TORCHSHIM_EXECUTOR."""

    executor = os.environ.get("TORCHSHIM_EXECUTOR") or "auto"


if Settings.executor not in EXECUTORS:
    raise ValueError(f"TORCHSHIM_EXECUTOR must be one of {', '.join(EXECUTORS)}, but is {Settings.executor!r}")

allocator.keep_freed_memory()

_executables: collections.OrderedDict[Any, compiler.Executable | None] = collections.OrderedDict()
# Keyed by the hash of a structure, so that cold graphs are not kept alive.
_sightings: collections.OrderedDict[int, int] = collections.OrderedDict()


def execute(graph: Graph, reason: str) -> None:
    """Compute the graph's live results and hand them out. After an interrupt the graph can be executed again."""
    graph.seal()
    alive = graph.alive()
    if not alive and not graph.guards:
        graph.release()
        return
    report.current.cuts[reason, report.user_line()] += 1
    executable = _choose(graph, alive)
    if executable is not None:
        compiler.wait(0 if executable.awaited else 1)
        shares = executable.run_shares(graph)
        with compiler.Uninterrupted():
            arrays = executable.launch(graph, shares)
            if arrays is not None:
                report.current.compiled_runs += 1
                graph.compiled = True
                _deliver(graph, alive, arrays)
        if arrays is not None:
            if executable.awaited:
                compiler.wait()
            return
    report.current.interpreted_runs += 1
    arrays, error = interpret(graph, alive, Settings.executor == "auto" and xla_usable())
    if error is None:
        _deliver(graph, alive, arrays)
        return
    with compiler.Uninterrupted():
        _recover(graph, alive)
    raise error


def _deliver(graph: Graph, alive: dict[int, Value], arrays: dict[int, Any]) -> None:
    for slot, value in alive.items():
        array = arrays.get(slot)
        if isinstance(array, Failure):
            value.graph = array
        else:
            value.data = array
            value.graph = None
    graph.release()


def _recover(graph: Graph, alive: dict[int, Value]) -> None:
    """Hand out what did not depend on the error, and give each owner back its last good value."""
    writes, inputs = graph.writes, graph.arrays
    earlier = {previous for _, previous, _ in writes if isinstance(previous, int) and previous >= 0}
    arrays, _ = interpret(graph, earlier.union(alive, (slot for _, _, slot in writes)))
    specs = {first + offset: spec for kernel, _, first in graph.nodes for offset, spec in enumerate(kernel.outputs)}
    _deliver(graph, alive, arrays)
    for owner, previous, slot in reversed(writes):
        holder = owner()
        if holder is not None and isinstance(arrays[slot], Failure):
            if isinstance(previous, int):
                array = inputs[~previous] if previous < 0 else arrays[previous]
                previous = Value(specs[slot], None, array) if isinstance(array, Failure) else Value(specs[slot], array)
            holder.restore(previous)


def _choose(graph: Graph, alive: dict[int, Value]) -> compiler.Executable | None:
    """The executable for this graph, compiling it if its time has come; None to interpret."""
    if Settings.executor == "interpret" or not xla_usable():
        return None
    structure, slots = graph.structure(), set(alive)
    forced = Settings.executor == "compile"
    executable: Any = _executables.pop(structure, False)
    if executable is False:
        reason = "TORCHSHIM_EXECUTOR=compile" if forced else _hot(graph, len(slots))
        if not reason:
            return None
        executable = _compile(graph, slots, reason, forced)
    elif executable and not slots <= executable.serves:
        executable = _compile(graph, slots | executable.serves, "more of its results were kept than before", forced)
    _executables[structure] = executable
    if len(_executables) > _KEPT_EXECUTABLES:
        _executables.popitem(last=False)
    return executable


def _hot(graph: Graph, results: int) -> str:
    """Count a sighting, and say why the graph should now be compiled, if it should."""
    kernels, reads, _ = zip(*graph.nodes)
    cost = sum(map(_cost_of, kernels))
    if cost <= costs.LAUNCH:
        return ""
    key = hash((*map(_serial_of, kernels), reads))
    count = _sightings.pop(key, 0) + 1
    # Interpreting an update would wait for the gradients, and hand the next step its weights as host arrays.
    if count > 1 and graph.follows_compiled or cost > costs.launching(results) and costs.worth_compiling(
            count, cost, sum(map(_primitives_of, kernels))):
        return f"seen {count} times" if count > 1 else "cheaper to compile than to interpret once"
    _sightings[key] = count
    if len(_sightings) > _KEPT_SIGHTINGS:
        _sightings.popitem(last=False)
    return ""


def _compile(graph: Graph, slots: set[int], reason: str, forced: bool) -> compiler.Executable | None:
    try:
        with contextlib.nullcontext() if forced else holes.plugged_afterwards():
            executable = compiler.Executable(graph, slots, persist=not forced)
    except jax.errors.JaxRuntimeError as error:
        if forced:
            _deliver(graph, graph.alive(), dict.fromkeys(slots, Failure(error)))
            raise
        warnings.warn(f"XLA could not compile the graph at {report.user_line()}, so it stays interpreted: {error}")
        return None
    report.note_compilation(reason, executable.operations, executable.from_disk)
    return executable
