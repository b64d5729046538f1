"""The executor for cold graphs: node by node, on NumPy for the host and on the device for an accelerator."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends.cpu import chunks
from torchshim._engine.backends.devices import on_host, virtual_count
from torchshim._engine.backends.xla import single_kernels
from torchshim._engine.ir.graph import Graph, Guard
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import Failure, as_host, detached, in_pytorchs_terms, is_subnormal
from torchshim._engine.runtime.signals import from_signal_handler

Call = Callable[[Kernel, Sequence[Any]], Sequence[Any]]
Outcome = tuple[dict[int, Any], Exception | None]


def interpret(graph: Graph, slots: Collection[int], xla: bool = False) -> Outcome:
    """Compute `slots`. One that depends on an error comes back as a Failure, beside the first such error.

    With `xla`, large elementwise kernels on the host may run compiled.
    """
    if not on_numpy(graph):
        single_kernels.prepare([*(node[0] for node, _ in graph.needed(slots)),
                                *(guard.check.kernel for guard in graph.guards)])
    return evaluate(graph, slots, caller(graph, xla))


def on_numpy(graph: Graph) -> bool:
    """Whether NumPy interprets a graph. It helps a virtual GPU with the numbers that XLA on the CPU takes for zero."""
    return on_host(graph.device) or virtual_count() > 0 and any(
        isinstance(item, np.inexact) and is_subnormal(item.item()) for item in graph.arrays)


def caller(graph: Graph, xla: bool) -> Call:
    """What runs one of the graph's kernels."""
    return single_kernels.run if not on_numpy(graph) else _call_either if xla else _call_numpy


def evaluate(graph: Graph, slots: Collection[int], call: Call) -> Outcome:
    """As `interpret`, with each kernel run by `call`."""
    host = on_numpy(graph)
    env = {~index: as_host(array) if host else array for index, array in enumerate(graph.arrays)}
    guards, first_error = graph.guards_by_slot(), None
    with np.errstate(all="ignore"):
        for (kernel, reads, first), unused in graph.needed(slots):
            arguments = list(map(env.__getitem__, reads))
            failure = first_error and next((item for item in arguments if isinstance(item, Failure)), None)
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
                    first_error, failure = first_error or error, Failure(error)
            if failure:
                results = [failure] * len(kernel.outputs)
            env.update(enumerate(results, first))
            for slot in unused:
                del env[slot]
    return {slot: detached(env[slot]) for slot in slots if slot in env}, first_error


def _call_numpy(kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
    return kernel.run(*arguments)


def _call_either(kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
    return chunks.run(kernel, arguments) if chunks.suits(kernel) else kernel.run(*arguments)


def _enforce(guard: Guard, outputs: Sequence[Any]) -> None:
    error = guard.check.verdict(*map(as_host, outputs))
    if error is not None:
        raise type(error)(f"{error} (in the operation called at {guard.line})")
