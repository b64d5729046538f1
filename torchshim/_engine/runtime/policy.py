"""The choice of executor for a graph, and the compiled programs that are kept in memory."""

from __future__ import annotations

import collections
import contextlib
import operator
import os
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import jax

from torchshim._engine.backends.base import Backend
from torchshim._engine.backends.xla import mappings
from torchshim._engine.backends.xla.clients import xla_usable
from torchshim._engine.backends.xla.executable import Executable
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph
from torchshim._engine.runtime import report
from torchshim._engine.runtime.switches import InForce

EXECUTORS = ("auto", "interpret", "compile")
_KEPT_EXECUTABLES = 256
_KEPT_SIGHTINGS = 8192
_primitives_of, _serial_of = map(operator.attrgetter, ("primitives", "serial"))


class Settings:
    """The executor in force, from TORCHSHIM_EXECUTOR."""

    executor = os.environ.get("TORCHSHIM_EXECUTOR") or "auto"
    verify = True  # whether `auto` checks each new program against the cold path


if Settings.executor not in EXECUTORS:
    raise ValueError(f"TORCHSHIM_EXECUTOR must be one of {', '.join(EXECUTORS)}, but is {Settings.executor!r}")

_executables: collections.OrderedDict[Any, Executable | None] = collections.OrderedDict()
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


def choose(graph: Graph, wanted: Collection[int], provisional: bool) -> Executable | None:
    """The executable for this graph, compiling it if its time has come; None to interpret."""
    forced = Settings.executor == "compile" and xla_usable()
    if not forced and not may_compile():
        return None
    key, slots = _key(graph, provisional), set(wanted)
    executable: Any = _executables.get(key, False)
    if executable is False:
        reason = "TORCHSHIM_EXECUTOR=compile" if forced else _hot(graph, len(slots))
        if not reason:
            return None
        executable = _compile(graph, slots, reason, provisional)
    elif executable and not slots <= executable.serves:
        executable = _compile(graph, slots | executable.serves, "more of its results were kept than before",
                              provisional)
    else:
        _executables.move_to_end(key)
        graph.rejected = executable is None
        return executable
    _executables[key] = executable
    if len(_executables) > _KEPT_EXECUTABLES:
        _executables.popitem(last=False)
    return executable


def reject(graph: Graph, executable: Executable) -> None:
    """Leave the graphs of this structure to the cold path from now on."""
    _executables[_key(graph, executable.provisional)] = None
    report.current.rejected += 1


def _key(graph: Graph, provisional: bool) -> tuple[Any, ...]:
    return graph.structure(), InForce.switches, graph.backend, provisional


def _hot(graph: Graph, results: int) -> str:
    """Count a sighting, and say why the graph should now be compiled, if it should."""
    kernels, reads, _ = zip(*graph.nodes)
    backend: Backend = graph.backend
    cost = backend.cold_cost(kernels)
    if cost <= costs.LAUNCH:
        return ""
    key = hash((*map(_serial_of, kernels), reads))
    count = _sightings.pop(key, 0) + 1
    # Interpreting an update would wait for the gradients, and hand the next step its weights as host arrays.
    if count > 1 and graph.follows_compiled or count >= backend.fewest_sightings and (
            cost > costs.launching(results)
            and costs.worth_compiling(count, cost, sum(map(_primitives_of, kernels)), len(kernels))):
        return f"seen {count} times" if count > 1 else "cheaper to compile than to interpret once"
    _sightings[key] = count
    if len(_sightings) > _KEPT_SIGHTINGS:
        _sightings.popitem(last=False)
    return ""


def _compile(graph: Graph, slots: set[int], reason: str, provisional: bool) -> Executable | None:
    if not mappings.make_room(sum(node[0].primitives for node in graph.nodes), _executables):
        report.note("a graph stays interpreted, since the process is near Linux's limit on memory mappings")
        return None
    forced = Settings.executor == "compile"
    try:
        with contextlib.nullcontext() if forced else graph.backend.compiling():
            executable: Executable = graph.backend.compile(graph, slots, not forced and Settings.verify, provisional)
    except jax.errors.JaxRuntimeError as error:
        if forced:
            graph.fail(error)
            raise
        warnings.warn(f"XLA could not compile the graph at {report.user_line()}, so it stays interpreted: {error}")
        return None
    report.note_compilation(reason, executable.operations, executable.job.from_disk)
    return executable
