"""Running a graph: the choice of executor, and what happens after an error."""

from __future__ import annotations

import collections
import contextlib
import operator
import os
import warnings
from typing import Any

import jax

from torchshim._engine.backends.cpu import allocator, holes
from torchshim._engine.backends.devices import on_host, xla_usable
from torchshim._engine.backends.interpreter import interpret
from torchshim._engine.backends.xla import executable as compiler, mappings
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.values import Failure, OutOfMemoryError, Value, in_pytorchs_terms
from torchshim._engine.runtime import report, verification
from torchshim._engine.runtime.signals import Uninterrupted
from torchshim._engine.runtime.switches import InForce

EXECUTORS = ("auto", "interpret", "compile")
_KEPT_EXECUTABLES = 256
_KEPT_SIGHTINGS = 8192
_KEPT_FOR_INTERPRETING = 256 << 20
_cost_of, _primitives_of, _serial_of = map(operator.attrgetter, ("cost", "primitives", "serial"))


class Settings:
    """The executor in force, from TORCHSHIM_EXECUTOR."""

    executor = os.environ.get("TORCHSHIM_EXECUTOR") or "auto"
    verify = True  # whether `auto` checks each new program against the cold path


if Settings.executor not in EXECUTORS:
    raise ValueError(f"TORCHSHIM_EXECUTOR must be one of {', '.join(EXECUTORS)}, but is {Settings.executor!r}")

allocator.tunable()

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
    if executable is not None and _run_compiled(executable, graph, alive):
        return
    report.current.interpreted_runs += 1
    if on_host(graph.device):
        allocator.keep(0, min(graph.result_bytes, _KEPT_FOR_INTERPRETING))
    # A graph that XLA has failed on gets none of its help.
    chunked = (Settings.executor == "auto" and xla_usable() and not InForce.switches.deterministic
               and executable is None and not graph.rejected)
    arrays, error = interpret(graph, alive, chunked)
    if error is None:
        _deliver(graph, alive, arrays)
        return
    del arrays
    with Uninterrupted():
        _recover(graph, alive)
    raise error


def peek(graph: Graph) -> None:
    """Hand out the results of a busy graph, and leave it as it is for the code that was interrupted."""
    twin, alive = graph.snapshot(), graph.alive()
    arrays, error = interpret(twin, alive)
    if error is not None:
        raise error
    _hand_out({slot: alive[slot] for slot in arrays}, arrays)


def _run_compiled(executable: compiler.Executable, graph: Graph, alive: dict[int, Value]) -> bool:
    """Launch a program and hand out its results. If that is not to be, the graph's inputs are still intact."""
    packed = executable.prepare(graph)
    if packed is None:
        return False
    try:
        if executable.tried:
            with Uninterrupted():  # donated inputs are gone, and their successors are not yet handed out
                done = _finish(graph, alive, executable.launch(graph, packed))
        else:
            done = _finish(graph, alive, _first_run(executable, graph, packed))
    except jax.errors.JaxRuntimeError as error:
        if not isinstance(in_pytorchs_terms(error), OutOfMemoryError):
            raise
        return False
    if executable.awaited:
        compiler.wait()
    return done


def _first_run(executable: compiler.Executable, graph: Graph, packed: list[Any]) -> dict[int, Any] | None:
    """The results of a program that has not run yet, if they stand the check. Only then is it kept on disk."""
    arrays = executable.launch(graph, packed)
    if arrays is None:
        return None
    if Settings.executor == "auto" and Settings.verify and not executable.job.from_disk:
        try:
            fault = verification.disagreement(graph, arrays)
        except OutOfMemoryError:  # the cold path needs more than there is, so it could not take over either
            fault = ""
            report.note("a program was not checked, for lack of memory")
        if fault:
            _executables[_key(graph)] = None
            report.current.rejected += 1
            warnings.warn(f"XLA's program for the graph at {report.user_line()} is not used, because {fault} from "
                          "what its operations give one by one. The graph goes on that way, right but slower.")
            return None
    executable.job.store()
    executable.tried = True
    return arrays


def _finish(graph: Graph, alive: dict[int, Value], arrays: dict[int, Any] | None) -> bool:
    if arrays is not None:
        report.current.compiled_runs += 1
        graph.compiled = True
        _deliver(graph, alive, arrays)
    return arrays is not None


def _deliver(graph: Graph, alive: dict[int, Value], arrays: dict[int, Any]) -> None:
    _hand_out(alive, arrays)
    graph.release()


def _hand_out(alive: dict[int, Value], arrays: dict[int, Any]) -> None:
    for slot, value in alive.items():
        array = arrays.get(slot)
        if isinstance(array, Failure):
            value.graph = array
        else:
            value.data = array
            value.graph = None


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
    forced = Settings.executor == "compile"
    # Only a graph that never changes its executor gives the same bits in every round.
    if Settings.executor == "interpret" or InForce.switches.deterministic and not forced or not xla_usable():
        return None
    structure, slots = _key(graph), set(alive)
    executable: Any = _executables.get(structure, False)
    if executable is False:
        reason = "TORCHSHIM_EXECUTOR=compile" if forced else _hot(graph, len(slots))
        if not reason:
            return None
        executable = _compile(graph, slots, reason, forced)
    elif executable and not slots <= executable.serves:
        executable = _compile(graph, slots | executable.serves, "more of its results were kept than before", forced)
    else:
        _executables.move_to_end(structure)
        graph.rejected = executable is None
        return executable
    _executables[structure] = executable
    if len(_executables) > _KEPT_EXECUTABLES:
        _executables.popitem(last=False)
    return executable


def _key(graph: Graph) -> tuple[Any, ...]:
    return graph.structure(), InForce.switches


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
            count, cost, sum(map(_primitives_of, kernels)), len(kernels)):
        return f"seen {count} times" if count > 1 else "cheaper to compile than to interpret once"
    _sightings[key] = count
    if len(_sightings) > _KEPT_SIGHTINGS:
        _sightings.popitem(last=False)
    return ""


def _compile(graph: Graph, slots: set[int], reason: str, forced: bool) -> compiler.Executable | None:
    if not mappings.make_room(sum(node[0].primitives for node in graph.nodes), _executables):
        report.note("a graph stays interpreted, since the process is near Linux's limit on memory mappings")
        return None
    try:
        with contextlib.nullcontext() if forced else holes.plugged_afterwards():
            executable = compiler.Executable(graph, slots, persist=not forced and Settings.verify)
    except jax.errors.JaxRuntimeError as error:
        if forced:
            _deliver(graph, graph.alive(), dict.fromkeys(slots, Failure(error)))
            raise
        warnings.warn(f"XLA could not compile the graph at {report.user_line()}, so it stays interpreted: {error}")
        return None
    report.note_compilation(reason, executable.operations, executable.job.from_disk)
    return executable
