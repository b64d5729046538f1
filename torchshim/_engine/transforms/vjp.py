"""Backward kernels, cut out of `jax.vjp` of a forward kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from torchshim._engine.ir.kernels import ElementwiseKernel, Function, Kernel, ProgramKernel
from torchshim._engine.ir.program import Program, trace
from torchshim._engine.ir.symbolic import SizedKernel, Template, computed_from_sizes
from torchshim._engine.ir.values import Spec
from torchshim._engine.runtime.signals import from_signal_handler

# Cheaper to do again than to keep; it also leaves a weight, not a copy of it, on the tape.
_REDONE = frozenset({"transpose", "reshape", "squeeze", "broadcast_in_dim", "convert_element_type", "rev", "iota"})


class Derivative(NamedTuple):
    """How to run a kernel so that it can be differentiated.

    `forward` returns the kernel's outputs and then any residuals. `backward` takes the entries of (inputs, outputs,
    residuals) that `saved` names and the gradients of the outputs that `seeds` names. It returns one gradient per
    wanted input, still at the broadcast shape if the kernel is elementwise.
    """

    forward: Kernel
    saved: tuple[int, ...]
    seeds: tuple[int, ...]
    backward: Kernel


def derivative(kernel: Kernel, wanted: tuple[int, ...], seeded: tuple[int, ...], residuals: bool) -> Derivative:
    """The derivative of the outputs `seeded` with respect to the inputs `wanted`.

    Without `residuals` the backward kernel reads only inputs and outputs, and computes the rest again.
    """
    key = (wanted, seeded, residuals)
    found = kernel.derivatives.get(key)
    if found is None:
        build: Any = (_lift if isinstance(kernel, ElementwiseKernel)
                      else _resize if isinstance(kernel, SizedKernel) else _split)
        found = kernel.derivatives[key] = build(kernel, *key)
    return found


def _lift(kernel: Any, wanted: tuple[int, ...], seeded: tuple[int, ...], residuals: bool) -> Derivative:
    _, saved, seeds, scalar = derivative(kernel.scalar, wanted, seeded, False)
    assert isinstance(scalar, ProgramKernel)
    # A narrower operand's gradient is summed over the broadcast first and rounded then, or its terms could underflow.
    if not scalar.pointwise or any(spec.shape != kernel.shape and spec.dtype.itemsize < kernel.outputs[0].dtype.itemsize
                                   for spec in map(kernel.inputs.__getitem__, wanted)):
        return _split(kernel, wanted, seeded, residuals)
    known = (*kernel.inputs, *kernel.outputs)
    inputs = [*(known[index] for index in saved), *(kernel.outputs[index] for index in seeds)]
    return Derivative(kernel, saved, seeds, ElementwiseKernel(scalar, inputs, kernel.shape, kernel.device))


class _Halves(NamedTuple):
    """A derivative before it has kernels. Its two halves are programs or templates; `forward` only with residuals."""

    forward: Any
    saved: tuple[int, ...]
    seeds: tuple[int, ...]
    backward: Any


def _split(kernel: Kernel, wanted: tuple[int, ...], seeded: tuple[int, ...], residuals: bool) -> Derivative:
    halves = _halves(kernel.differentiable, kernel.inputs, kernel.outputs, wanted, seeded, residuals)
    names = iter([kernel.name] * residuals + [f"{kernel.name} backward"])
    return _assembled(kernel, halves, lambda half, inputs: ProgramKernel(next(names), half, inputs, kernel.device))


def _resize(kernel: Any, *key: Any) -> Derivative:
    template = kernel.template
    if key not in template.derivatives:
        try:
            template.derivatives[key] = _templates(template, key)
        except Exception as error:  # pylint: disable=broad-exception-caught
            if from_signal_handler(error):
                raise
            template.derivatives[key] = None
    halves = template.derivatives[key]
    if halves is None or not halves.backward.admits(*kernel.sizes):  # some rule needs numbers, or other ones
        found = derivative(template.on_numbers(kernel.sizes), *key)
        return found if key[-1] else found._replace(forward=kernel)
    return _assembled(kernel, halves, lambda half, inputs: SizedKernel(half, kernel.sizes, inputs, kernel.device))


def _templates(template: Template, key: tuple[Any, ...]) -> _Halves | None:
    """The derivative of a template, if it is that of a trace on numbers."""
    program, assumptions = template.program, template.assumptions
    sources, results = ([program.avals[var] for var in side] for side in (program.inputs, program.outputs))
    with assumptions.in_force():
        forward, saved, seeds, backward = _halves(lambda *arrays: program.evaluate(arrays), sources, results, *key)
    forward = forward and Template(template.name, forward, assumptions)
    backward = Template(f"{template.name} backward", backward, assumptions)
    backward.on_numbers = lambda sizes: derivative(template.on_numbers(sizes), *key).backward
    sizes, witness = template.witness
    if not backward.admits(*sizes):
        sizes, witness = assumptions.sizes, template.on_numbers(assumptions.sizes)
    expected = derivative(witness, *key)
    backward.confirm(sizes, expected.backward)
    if forward:
        forward.confirm(sizes, expected.forward, checks=False)
    return _Halves(forward, saved, seeds, backward) if (saved, seeds) == (expected.saved, expected.seeds) else None


def _assembled(kernel: Kernel, halves: _Halves, build: Callable[[Any, Sequence[Spec]], Kernel]) -> Derivative:
    forward = build(halves.forward, kernel.inputs) if halves.forward else kernel
    forward.checks = kernel.checks
    specs = [*forward.inputs, *forward.outputs]
    inputs = [*(specs[index] for index in halves.saved), *(forward.outputs[index] for index in halves.seeds)]
    return Derivative(forward, halves.saved, halves.seeds, build(halves.backward, inputs))


def _halves(function: Function, sources: Sequence[Any], results: Sequence[Any], wanted: tuple[int, ...],
            seeded: tuple[int, ...], residuals: bool) -> _Halves:
    joint = trace(_joint(function, len(sources), wanted, seeded), [*sources, *(results[index] for index in seeded)])
    inputs, cotangents = joint.inputs[:len(sources)], joint.inputs[len(sources):]
    outputs, gradients = joint.outputs[:len(results)], joint.outputs[len(results):]
    known = [*inputs, *outputs]
    if residuals:
        known += _residuals(joint, known, cotangents, gradients)
    used = joint.cut([*known, *cotangents], gradients).reads() - joint.constants.keys()
    saved = tuple(index for index, var in enumerate(known) if var in used and var not in known[:index])
    seeds = {index: var for index, var in zip(seeded, cotangents) if var in used}
    return _Halves(joint.cut(inputs, known[len(inputs):]) if residuals else None, saved, tuple(seeds),
                   joint.cut([*(known[index] for index in saved), *seeds.values()], gradients))


def _joint(function: Function, count: int, wanted: tuple[int, ...], seeded: tuple[int, ...]) -> Function:
    """(inputs, output gradients) -> (outputs, input gradients)."""

    def joint(*arrays: Any) -> Sequence[Any]:
        def forward(*varied: Any) -> tuple[list[Any], Sequence[Any]]:
            replaced = dict(zip(wanted, varied))
            outputs = function(*(replaced.get(index, arrays[index]) for index in range(count)))
            return [outputs[index] for index in seeded], outputs

        _, pullback, outputs = jax.vjp(forward, *(arrays[index] for index in wanted), has_aux=True)
        # PyTorch's complex gradient is the conjugate of JAX's.
        return [*outputs, *map(_conjugate, pullback([_conjugate(item) for item in arrays[count:]]))]

    return joint


def _conjugate(array: Any) -> Any:
    return jnp.conj(array) if array.dtype.kind == "c" else array


def _residuals(joint: Program, known: Sequence[int], cotangents: Sequence[int], gradients: Sequence[int]) -> list[int]:
    """The intermediate results of the forward pass that the backward pass reads.

    The forward pass ends where a gradient is first read: what a hand-written rule computes again later is not kept.
    """
    late = set(cotangents)
    costly: set[int] = set()
    for equation in joint.equations:
        if not late.isdisjoint(equation.inputs):
            break
        if equation.primitive.name not in _REDONE:
            costly.update(equation.outputs)
    costly.difference_update(known, computed_from_sizes(joint))
    return sorted(joint.cut([*known, *cotangents, *costly], gradients).reads() & costly)
