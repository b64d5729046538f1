"""Running a graph, compiled or kernel by kernel."""

from __future__ import annotations

import jax

from torchshim._engine.ir.graph import Graph, hand_out
from torchshim._engine.ir.values import OutOfMemoryError, in_pytorchs_terms
from torchshim._engine.runtime import ahead, policy, recovery, report
from torchshim._engine.runtime.journal import journal_of
from torchshim._engine.runtime.launching import Run
from torchshim._engine.runtime.signals import Uninterrupted


def execute(graph: Graph, reason: str) -> None:
    """Compute the graph's live results and hand them out. After an interrupt the graph can be executed again."""
    ahead.finish(graph)
    graph.seal()
    alive = graph.alive()
    if not alive and not graph.guards:
        graph.release()
        return
    report.current.cuts[reason, report.user_line()] += 1
    journal = journal_of(graph.backend)
    journal.confirm(1, graph)
    choice = policy.choose(graph, alive, graph.backend.provisional and bool(graph.guards or journal.entries))
    ahead.note(graph, choice)
    try:
        if choice is not None and Run(choice.schedule, graph, choice.sizes, journal).complete(alive):
            return
    except jax.errors.JaxRuntimeError as error:
        if not isinstance(in_pytorchs_terms(error), OutOfMemoryError):
            raise
    graph.ahead = None
    journal.confirm(0, graph)
    report.current.interpreted_runs += 1
    # A graph that XLA has failed on gets none of its help.
    assisted = policy.may_compile() and choice is None and not graph.rejected
    arrays, failure = graph.backend.interpret(graph, alive, assisted)
    if failure is None:
        hand_out(alive, arrays)
        graph.release()
        return
    del arrays
    with Uninterrupted():
        recovery.recover([recovery.Run(graph, alive)])
    raise failure


def peek(graph: Graph) -> None:
    """Hand out the results of a busy graph, and leave it as it is for the code that was interrupted."""
    journal_of(graph.backend).confirm()
    twin, alive = graph.snapshot(), graph.alive()
    arrays, error = graph.backend.interpret(twin, alive)
    if error is not None:
        raise error
    hand_out({slot: alive[slot] for slot in arrays}, arrays)
