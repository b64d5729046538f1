"""Backward kernels, cut out of `jax.vjp` of a forward kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from torchshim._engine.kernels import ElementwiseKernel, Kernel, ProgramKernel
from torchshim._engine.program import Program, trace
from torchshim._engine.values import spec_of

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
        build = _lift if isinstance(kernel, ElementwiseKernel) else _split
        found = kernel.derivatives[key] = build(kernel, *key)
    return found


def _lift(kernel: Any, wanted: tuple[int, ...], seeded: tuple[int, ...], residuals: bool) -> Derivative:
    _, saved, seeds, scalar = derivative(kernel.scalar, wanted, seeded, False)
    assert isinstance(scalar, ProgramKernel)
    if not scalar.pointwise:
        return _split(kernel, wanted, seeded, residuals)
    known = (*kernel.inputs, *kernel.outputs)
    inputs = [*(known[index] for index in saved), *(kernel.outputs[index] for index in seeds)]
    return Derivative(kernel, saved, seeds, ElementwiseKernel(scalar, inputs, kernel.shape, kernel.device))


def _split(kernel: Kernel, wanted: tuple[int, ...], seeded: tuple[int, ...], residuals: bool) -> Derivative:
    joint = _trace_jointly(kernel, wanted, seeded)
    inputs, cotangents = joint.inputs[:len(kernel.inputs)], joint.inputs[len(kernel.inputs):]
    outputs, gradients = joint.outputs[:len(kernel.outputs)], joint.outputs[len(kernel.outputs):]
    known, forward = [*inputs, *outputs], kernel
    if residuals:
        known += _residuals(joint, known, cotangents, gradients)
        program = joint.cut(inputs, known[len(inputs):])
        forward = ProgramKernel(kernel.name, program, kernel.inputs, kernel.device)
        forward.checks = kernel.checks
    used = joint.cut([*known, *cotangents], gradients).reads() - joint.constants.keys()
    saved = tuple(index for index, var in enumerate(known) if var in used and var not in known[:index])
    seeds = {index: var for index, var in zip(seeded, cotangents) if var in used}
    specs = [*forward.inputs, *forward.outputs]
    backward = ProgramKernel(
        f"{kernel.name} backward", joint.cut([*(known[index] for index in saved), *seeds.values()], gradients),
        [*(specs[index] for index in saved), *(specs[len(inputs) + index] for index in seeds)], kernel.device)
    return Derivative(forward, saved, tuple(seeds), backward)


def _trace_jointly(kernel: Kernel, wanted: tuple[int, ...], seeded: tuple[int, ...]) -> Program:
    """Trace (inputs, output gradients) -> (outputs, input gradients)."""
    count = len(kernel.inputs)

    def joint(*arrays: Any) -> Sequence[Any]:
        def forward(*varied: Any) -> tuple[list[Any], Sequence[Any]]:
            replaced = dict(zip(wanted, varied))
            outputs = kernel.function(*(replaced.get(index, arrays[index]) for index in range(count)))
            return [outputs[index] for index in seeded], outputs

        _, pullback, outputs = jax.vjp(forward, *(arrays[index] for index in wanted), has_aux=True)
        # PyTorch's complex gradient is the conjugate of JAX's.
        return [*outputs, *map(_conjugate, pullback([_conjugate(item) for item in arrays[count:]]))]

    seeds = [spec_of(kernel.outputs[index].shape, kernel.outputs[index].dtype, kernel.device) for index in seeded]
    return trace(joint, [*kernel.inputs, *seeds])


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
    costly.difference_update(known)
    return sorted(joint.cut([*known, *cotangents, *costly], gradients).reads() & costly)
