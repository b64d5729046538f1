"""Running a graph node by node, which is how every back end runs a cold one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from torchshim._engine.ir.graph import Graph, Guard
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import Failure, as_host, detached, in_pytorchs_terms
from torchshim._engine.runtime.signals import from_signal_handler

Call = Callable[[Kernel, Sequence[Any]], Sequence[Any]]
Outcome = tuple[dict[int, Any], Exception | None]


def evaluate(graph: Graph, slots: Collection[int], call: Call, inputs: Sequence[Any]) -> Outcome:
    """Compute `slots`, running each kernel with `call`.

    A result that depends on an error, or on an input that is a Failure, is a Failure. The first new error comes too.
    """
    env = {~index: array for index, array in enumerate(inputs)}
    guards, first_error, spoilt = graph.guards_by_slot(), None, Failure in map(type, inputs)
    with np.errstate(all="ignore"):
        for (kernel, reads, first), unused in graph.needed(slots):
            arguments = list(map(env.__getitem__, reads))
            failure = next((item for item in arguments if isinstance(item, Failure)), None) if spoilt else None
            results: Sequence[Any] = ()
            if not failure:
                try:
                    for guard in guards.get(first, ()):
                        _enforce(guard, call(guard.check.kernel, [arguments[index] for index in guard.check.reads]))
                    results = call(kernel, arguments)
                except Exception as error:  # pylint: disable=broad-exception-caught
                    if from_signal_handler(error):
                        raise
                    error = in_pytorchs_terms(error)
                    first_error, failure, spoilt = first_error or error, Failure(error), True
            if failure:
                results = [failure] * len(kernel.outputs)
            env.update(enumerate(results, first))
            for slot in unused:
                del env[slot]
    return {slot: detached(env[slot]) for slot in slots if slot in env}, first_error


def on_numpy(graph: Graph, slots: Collection[int], call: Call | None = None) -> Outcome:
    """As `evaluate`, on NumPy's arrays."""
    inputs = [item if item.__class__ is Failure else as_host(item) for item in graph.arrays]
    return evaluate(graph, slots, call or call_numpy, inputs)


def call_numpy(kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
    """Run a kernel by the NumPy rules of its primitives."""
    return kernel.run(*arguments)


def _enforce(guard: Guard, outputs: Sequence[Any]) -> None:
    bad, witness = outputs
    error = guard.check.verdict(as_host(bad), witness)
    if error is not None:
        raise type(error)(f"{error} (in the operation called at {guard.line})")
