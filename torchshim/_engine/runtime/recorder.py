"""The engine's front door: record a call, run what was recorded, and cut a graph that has grown too large."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends import registry
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import Check, Kernel
from torchshim._engine.ir.values import (CPU, HOST_TYPES, META, Batch, Borrowed, Failure, Later, NeedsLoop, Value,
                                         as_host, detached, in_pytorchs_terms, on_host)
from torchshim._engine.runtime import ahead, collector, journal, report
from torchshim._engine.runtime.executor import execute, peek
from torchshim._engine.runtime.policy import Settings
from torchshim._engine.runtime.switches import InForce
from torchshim._engine.runtime.tiny_loops import TinyLoop


class _Thread(threading.local):
    """Each thread records its own graphs, so that threads do not disturb each other's structure."""

    def __init__(self) -> None:
        self.graphs: dict[str, Graph] = {}
        self.at_once = False
        self.capture: Any = None  # what takes the calls instead, while a function is traced for JAX
        self.loop = TinyLoop()
        self.uncut = False  # whether nothing has run since the training step began
        self.short_step = False  # see `steps`
        self.step_bytes = 0  # see `Graph`
        self.ran_compiled = False  # whether the latest graph did
        self.compiling = False  # whether it is about to
        self.backward_pending = False  # whether the latest backward pass has been recorded without a cut


thread_state = _Thread()
_ARRAY, _new = np.ndarray, object.__new__
lock = threading.RLock()
guarded: set[Graph] = set()  # held until they run, so that no failure is lost with a dead thread
with np.errstate(all="ignore"):
    _silent = contextvars.copy_context()  # running in a copy of it costs a sixteenth of entering `errstate`


# One function, since every op passes through it and a call costs as much as several of its tests.
# pylint: disable-next=too-many-branches
def record(kernel: Kernel, values: Sequence[Value], may_run: bool = False) -> list[Value]:
    """The results of a kernel, normally still pending. With `may_run`, small host work is done at once."""
    device = kernel.device
    if device == META:
        return [Value(spec) for spec in kernel.outputs]
    state = thread_state.__dict__  # each attribute of a thread's own costs a look-up of this
    if state["capture"] is not None:
        return state["capture"].record(kernel, values)
    checks = _check_known(kernel, values) if kernel.checks else ()
    graph = state["graphs"].get(device)
    # Integer work never waits: indices and labels that stay concrete are checked at the call.
    now = (may_run and kernel.small and (graph is None or graph.sealed or kernel.integral) or state["at_once"]
           or (loop := state["loop"]).allowance and loop.admits(kernel.cost))
    if now and Settings.executor == "auto" and not checks and (kernel.small or device == CPU):
        for value in values:
            if value.graph is not None or device != CPU and not is_on_host(value):
                break
        else:
            return run_now(kernel, values)
    with lock:
        if graph is None or graph.busy:
            graph = None
        elif not graph.sealed and (
                len(graph.nodes) >= graph.next_look or graph.input_bytes >= graph.input_room
                or graph.result_bytes >= graph.result_room):
            _look(graph, kernel)
        if graph is None or graph.sealed:
            graph = open_graph(device)
        for value in values:
            if value.graph is not None and value.graph is not graph:
                if value.graph.__class__ is Batch:
                    return value.graph.record(kernel, values)
                settle(value, "a value from another device or thread")
        if checks:
            guarded.add(graph)
        try:
            graph.busy = True
            if not graph.sealed:
                return graph.append(kernel, values, checks)
        finally:
            graph.busy = False
    return record(kernel, values)  # a signal handler has run the graph meanwhile


def open_graph(device: str) -> Graph:
    """Start this thread's next graph for a device."""
    graph = thread_state.graphs[device] = Graph(registry.backend_of(device))
    if graph.backend.provisional:
        with lock:
            journal.journal_of(graph.backend).pending.add(graph)
    return graph


def is_on_host(value: Value) -> bool:
    """Whether NumPy can read a concrete value where it is."""
    return on_host(value.spec.device) or isinstance(value.data, HOST_TYPES)


def run_now(kernel: Kernel, values: Sequence[Value]) -> list[Value]:
    """Run a kernel on NumPy, on concrete host values whose checks have passed."""
    arrays: Any = []
    loans: tuple[Any, ...] = ()
    for value in values:
        array = value.data
        if array.__class__ is not _ARRAY:
            array = np.asarray(array)
        if value.__class__ is Borrowed:
            loans += (array,)
        arrays.append(array)
    try:
        arrays = _silent.copy().run(kernel.run, *arrays)
    except MemoryError as error:
        raise in_pytorchs_terms(error) from None
    results: list[Value] = []
    for array in arrays:
        if loans:
            array = _apart(array, loans)
        value = _new(Value)  # calling the class takes twice as long
        value.spec, value.graph, value.slot = kernel.outputs[len(results)], None, 0
        value.data = array if array.base is None else detached(array)
        results.append(value)
    return results


def _apart(array: Any, loans: Sequence[Any]) -> Any:
    """A result, copied if it lies in borrowed memory."""
    for loan in loans:
        if array is loan or array.base is not None and np.may_share_memory(array, loan):
            return array.copy()
    return array


def record_on_large_loan(kernel: Kernel, values: Sequence[Value]) -> list[Value]:
    """As `record`, where an argument is borrowed and large: a kernel that costs less than a copy runs at once."""
    loan = sum(value.spec.size for value in values if value.__class__ is Borrowed)
    if kernel.cost > loan // 2 or not on_host(kernel.device) or thread_state.capture:
        return record(kernel, values)
    for value in values:
        settle(value, "an operation on shared memory")
    _check_known(kernel, values)
    return run_now(kernel, values)


def _check_known(kernel: Kernel, values: Sequence[Value]) -> list[tuple[Check, str]]:
    """Run the checks whose inputs are on the host, and return the others with the line that asked for them."""
    waiting = []
    for check in kernel.checks:
        arrays = []
        for index in check.reads:
            value = values[index]
            if value.graph is not None or not is_on_host(value):
                waiting.append((check, report.user_line()))
                break
            arrays.append(as_host(value.data))
        else:
            error = check.verdict(*_silent.copy().run(check.kernel.run, *arrays))
            if error is not None:
                raise error
    return waiting


def _look(graph: Graph, kernel: Kernel) -> None:
    if len(graph.nodes) >= graph.ahead_room:
        ahead.look(graph)
    if (len(graph.nodes) >= graph.room or graph.input_bytes >= graph.input_room
            or graph.result_bytes >= graph.result_room):
        _grow_or_cut(graph, kernel)
    graph.next_look = min(graph.room, graph.ahead_room)


def _grow_or_cut(graph: Graph, kernel: Kernel) -> None:
    """Cut a full graph before its rarest repeated kernel, which in a loop is the same place in every round."""
    limits = graph.backend.limits
    most = limits.step_nodes if thread_state.uncut or thread_state.backward_pending or graph.updates else limits.nodes
    graph.result_room = limits.result_bytes
    if graph.room <= len(graph.nodes) < most:
        graph.room = min(2 * graph.room, most)
        collector.allow_for(graph.room)
        return
    # A backward pass and an update are the last to read their inputs anyway.
    counts = graph.input_bytes >= graph.input_room and not thread_state.backward_pending and not graph.updates
    fullness = max(len(graph.nodes) / most, graph.input_bytes / limits.input_bytes,
                   graph.result_bytes / limits.result_bytes,
                   graph.abandoned_bytes() / limits.abandoned_bytes if counts else 0)
    if fullness < 1:
        graph.input_room = graph.input_bytes + max(limits.abandoned_bytes // 2, graph.input_bytes // 16)
        return
    if graph.anchor is None:
        uses = collections.Counter(node[0] for node in graph.nodes)
        graph.anchor = min((item for item, count in uses.items() if count > 1), key=uses.__getitem__, default=kernel)
    if kernel is graph.anchor or fullness >= 2:
        flush_graph(graph, "the cap on a graph's size")


def flush_graph(graph: Graph, reason: str) -> None:
    """Run one graph."""
    with lock:
        if graph.busy:
            peek(graph)
            return
        try:
            graph.busy = True
            graph.in_short_step = thread_state.short_step
            graph.trains = graph.updates or thread_state.uncut or thread_state.backward_pending
            if graph.trains:
                if not graph.updates and graph.is_heavy():
                    thread_state.step_bytes += graph.input_bytes + graph.result_bytes
                graph.step_bytes = thread_state.step_bytes
            thread_state.uncut = False
            execute(graph, reason)
            thread_state.ran_compiled, thread_state.compiling = graph.compiled, graph.compiling
        finally:
            graph.busy = False
            thread_state.backward_pending = False
            collector.restore()
            if not graph.guards:
                guarded.discard(graph)


def flush(reason: str) -> None:
    """Run everything that this thread has recorded."""
    for graph in list(thread_state.graphs.values()):
        if graph.nodes:
            flush_graph(graph, reason)
        else:
            graph.sealed = True


def launch_checks(reason: str) -> None:
    """Run this thread's graphs if they hold a check. An accelerator's may not have been heard of afterwards."""
    if guarded:
        for graph in list(thread_state.graphs.values()):
            if graph.guards:
                flush_graph(graph, reason)


def flush_checks(reason: str) -> None:
    """Raise the error of any check that this thread has recorded, so that it comes before what follows."""
    launch_checks(reason)
    with lock:
        journal.confirm_all()


def synchronize(reason: str) -> None:
    """Run everything that this thread has recorded and every waiting check, and wait for the end."""
    flush(reason)
    for graph in list(guarded):
        flush_graph(graph, reason)
    with lock:
        journal.confirm_all()
    registry.wait()


def settle(value: Value, reason: str) -> None:
    """Make a value concrete, or raise the error that it depends on."""
    graph = value.graph
    if isinstance(graph, Graph):
        flush_graph(graph, reason)
        graph = value.graph
    if isinstance(graph, Failure):
        raise graph.error()
    if isinstance(graph, Later):
        value.data = graph.compute()
        value.graph = None


def note_write(owner: Any, previous: Value | None, value: Value) -> None:
    """Say that `owner` replaced `previous` by the pending `value`, which has the same spec.

    The old buffer may then be reused for the new value. If the new value fails, `owner.restore(previous)` is called.
    """
    graph = value.graph
    if graph.__class__ is Graph:
        source: int | Value | None = previous
        if previous is not None:
            source = previous.slot if previous.graph is graph else graph.inputs.get(previous, previous)
        graph.writes.append((weakref.ref(owner), source, value.slot))
    elif graph.__class__ is Batch and previous is not None:
        if not {*graph.levels} <= {*getattr(previous.graph, "levels", ())}:
            raise NeedsLoop("vmap: the examples of a batch cannot all be written into one tensor that they share")
    elif thread_state.capture:
        thread_state.capture.note_write(owner, previous)


def capturing() -> Any:
    """The `Capture` that takes this thread's calls, while a function is traced for JAX; else None."""
    return thread_state.capture


def runs_at_once() -> bool:
    """Whether this thread is inside `at_once`."""
    return thread_state.at_once


@contextlib.contextmanager
def at_once() -> Iterator[None]:
    """Run this thread's host work as it is called, whatever its size. Meant for loading data."""
    previous, thread_state.at_once = thread_state.at_once, True
    try:
        yield
    finally:
        thread_state.at_once = previous


def switch(**changes: Any) -> None:
    """Change some of the `Switches` for what is called from now on."""
    changed = InForce.switches._replace(**changes)
    if changed != InForce.switches:
        flush("a change of settings")
        InForce.switches = changed
