"""Running a graph, compiled or kernel by kernel."""

from __future__ import annotations

import warnings
from typing import Any

import jax
import numpy as np

from torchshim._engine.backends.xla.executable import Executable
from torchshim._engine.ir.graph import Graph, hand_out
from torchshim._engine.ir.values import OutOfMemoryError, Value, in_pytorchs_terms
from torchshim._engine.runtime import policy, recovery, report, verification
from torchshim._engine.runtime.journal import Journal, journal_of
from torchshim._engine.runtime.policy import Settings
from torchshim._engine.runtime.signals import Uninterrupted


def execute(graph: Graph, reason: str) -> None:
    """Compute the graph's live results and hand them out. After an interrupt the graph can be executed again."""
    graph.seal()
    alive = graph.alive()
    if not alive and not graph.guards:
        graph.release()
        return
    report.current.cuts[reason, report.user_line()] += 1
    journal = journal_of(graph.backend)
    journal.confirm(1, graph)
    executable = policy.choose(graph, alive, graph.backend.provisional and bool(graph.guards or journal.entries))
    if executable is not None and _run_compiled(executable, graph, alive, journal):
        return
    journal.confirm(0, graph)
    report.current.interpreted_runs += 1
    # A graph that XLA has failed on gets none of its help.
    assisted = policy.may_compile() and executable is None and not graph.rejected
    arrays, error = graph.backend.interpret(graph, alive, assisted)
    if error is None:
        hand_out(alive, arrays)
        graph.release()
        return
    del arrays
    with Uninterrupted():
        recovery.recover([recovery.Run(graph, alive)])
    raise error


def peek(graph: Graph) -> None:
    """Hand out the results of a busy graph, and leave it as it is for the code that was interrupted."""
    journal_of(graph.backend).confirm()
    twin, alive = graph.snapshot(), graph.alive()
    arrays, error = graph.backend.interpret(twin, alive)
    if error is not None:
        raise error
    hand_out({slot: alive[slot] for slot in arrays}, arrays)


def _run_compiled(executable: Executable, graph: Graph, alive: dict[int, Value], journal: Journal) -> bool:
    """Launch a program and hand out its results. If that is not to be, the graph's inputs are still intact."""
    if not executable.tried:
        journal.confirm(0, graph)
    extra: list[Any] | None = executable.prepare(graph)
    if extra is None:
        return False
    if executable.provisional:
        extra.append(journal.entries[-1].alarm.data if journal.entries else np.False_)
    try:
        if not executable.tried:
            done = _finish(graph, alive, _first_run(executable, graph, extra))
        else:
            with Uninterrupted():  # donated inputs are gone, and their successors are not yet handed out
                results, alarm = executable.launch(graph, extra, journal.references())
                if executable.provisional:
                    journal.add(graph, alive, results, executable.donated, alarm)
                failed = graph.guards and not executable.provisional and np.asarray(alarm)
                done = _finish(graph, alive, None if failed else results)
    except jax.errors.JaxRuntimeError as error:
        if not isinstance(in_pytorchs_terms(error), OutOfMemoryError):
            raise
        return False
    executable.finish()
    return done


def _first_run(executable: Executable, graph: Graph, extra: list[Any]) -> dict[int, Any] | None:
    """The results of a program that has not run yet, if they stand the check. Only then is it kept on disk."""
    results, alarm = executable.launch(graph, extra, {})
    if graph.guards and np.asarray(alarm):
        return None
    if Settings.executor == "auto" and Settings.verify and graph.backend.verifiable and not executable.job.from_disk:
        try:
            fault = verification.disagreement(graph, results)
        except OutOfMemoryError:  # the cold path needs more than there is, so it could not take over either
            fault = ""
            report.note("a program was not checked, for lack of memory")
        if fault:
            policy.reject(graph, executable)
            warnings.warn(f"XLA's program for the graph at {report.user_line()} is not used, because {fault} from "
                          "what its operations give one by one. The graph goes on that way, right but slower.")
            return None
    executable.job.store()
    executable.tried = True
    return results


def _finish(graph: Graph, alive: dict[int, Value], arrays: dict[int, Any] | None) -> bool:
    if arrays is not None:
        report.current.compiled_runs += 1
        graph.compiled = True
        hand_out(alive, arrays)
        graph.release()
    return arrays is not None
