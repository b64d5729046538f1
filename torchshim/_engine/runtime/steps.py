"""Where a training step is cut, so that XLA computes one part while the next is recorded."""

from __future__ import annotations

import collections
import threading

from torchshim._engine.backends.xla import clients
from torchshim._engine.ir import costs
from torchshim._engine.ir.graph import Graph, Node
from torchshim._engine.ir.values import CPU, Value
from torchshim._engine.runtime import journal
from torchshim._engine.runtime.recorder import flush, flush_graph, launch_checks, lock, open_graph, thread_state

_SHORT_INPUT_BYTES = 4 << 20  # a large table is cheap to look up in, but not to update


class _Step(threading.local):
    def __init__(self) -> None:
        self.begun = False
        # Two, for a loop that trains two networks in turn, or has just met an epoch's last batch.
        self.recent_forwards: collections.deque[list[Node]] = collections.deque(maxlen=2)
        self.recent_preparations: collections.deque[list[Node]] = collections.deque(maxlen=2)


_step = _Step()


def begin_step() -> None:
    """Called before each taped operation. The first one of a step starts a new graph.

    That keeps data preparation, whose shapes often vary, out of the step's graph, and it cuts a loop with a
    hand-written update at the same place in every round.
    """
    if not _step.begun:
        _step.begun = True
        for graph in list(thread_state.graphs.values()):
            if not graph.nodes:
                graph.sealed = True
            elif not _joins_step(graph):
                flush_graph(graph, "the start of a training step")
        thread_state.uncut, thread_state.short_step, thread_state.step_bytes = True, False, 0


def _joins_step(graph: Graph) -> bool:
    """Whether pending work may stay in the step's graph: a cast of the batch, noise or a first hidden state."""
    if not graph.backend.saves_launches or graph.sealed or graph.writes or thread_state.backward_pending:
        return False
    repeated = graph.nodes in _step.recent_preparations
    _step.recent_preparations.append(list(graph.nodes))
    return repeated


def begin_backward() -> None:
    """Called before a backward pass.

    A short step is one that the host takes as long to record as XLA to compute, or one of many small kernels. The
    former is cut here, and not before its update: its loss can then be read at once, and the rest overlaps with
    recording the next step.
    """
    thread_state.loop.pause()
    graph = thread_state.graphs.get(CPU)
    if thread_state.uncut and not thread_state.short_step and graph is not None and _is_short(graph):
        thread_state.short_step = True
        if _deserves_cut(graph):
            flush_graph(graph, "the start of a short step's backward pass")
            return
    thread_state.backward_pending = True


def _is_short(forward: Graph) -> bool:
    return forward.input_bytes <= _SHORT_INPUT_BYTES and clients.core_count() > 1 and (
        costs.LAUNCH < forward.cost() <= costs.SHORT_FORWARD or forward.is_fine())


def _deserves_cut(forward: Graph) -> bool:
    """Not where the shapes change, since the update then shares a graph with them."""
    if forward.guards or not costs.PASSING_ON * len(forward.nodes) <= forward.cost() <= costs.SHORT_FORWARD:
        return False
    repeated = forward.nodes in _step.recent_forwards
    _step.recent_forwards.append(list(forward.nodes))
    return repeated


def end_backward() -> None:
    """Called after a backward pass that leaves no tape."""
    _step.begun = False


def begin_update(reason: str, takes_vetoes: bool, lasting: bool) -> list[Value]:
    """Called before an optimizer's step. Waiting checks run first, so that nothing is updated after an error.

    An optimizer that `takes_vetoes` need not wait for an accelerator's checks: it gets flags instead, and must change
    nothing if one turns out true.

    A pending backward pass is launched too. XLA then computes the gradients while the update is recorded, and updates
    while the next step is. The update also keeps its shapes where the batches do not.

    One that is `lasting` has the optimizer's state already, so it will come again as it is. It is compiled beside the
    gradients, whose compilation begins on one core alone.
    """
    thread_state.loop.pause()
    if thread_state.backward_pending:
        flush(reason)
    else:
        launch_checks(reason)
    with lock:
        if not takes_vetoes:
            journal.confirm_all()
        vetoes = journal.alarms()
    # With a graph open, the updates of small parameters are recorded like the others, and do not run at once.
    for device, graph in list(thread_state.graphs.items()):
        graph = open_graph(device) if graph.sealed else graph
        graph.updates, graph.follows_compiled = True, thread_state.ran_compiled
        graph.follows_compiling = lasting and thread_state.compiling
    return vetoes


def end_update(reason: str) -> None:
    """Called after an optimizer's step."""
    flush(reason)
    thread_state.short_step = False
