"""Changes to a program that need more than one equation in view. They leave marks for the CPU's lowering."""

from __future__ import annotations

import dataclasses
import math

import numpy as np
from jax import lax

from torchshim._engine.backends.cpu import filter_gradients, fusion
from torchshim._engine.backends.numpy_rules import is_known
from torchshim._engine.backends.xla.lowering import with_params
from torchshim._engine.ir.program import Equation, Program

MARKS = frozenset({"mirror", "stored", "squares", "bare"})
_REDUCTIONS = (lax.reduce_sum_p, lax.reduce_max_p, lax.reduce_min_p)
_PRODUCTS = frozenset({"mul", "square", "integer_pow", "exp"})  # their code ends in a multiplication
_NO_SUMS = frozenset({"mul", "square", "integer_pow", "sqrt", "eq", "ne", "lt", "le", "gt", "ge"})
# LLVM may find that these do nothing, as a division by a constant 1 does.
_TRANSPARENT = frozenset({"div", "neg", "reshape", "broadcast_in_dim", "transpose", "squeeze", "slice"})


def for_our_options(program: Program) -> Program:
    """The changes that rest on `numerics.OPTIONS`."""
    program = _reductions_fed(program)
    return _unsealed(program.cut(program.inputs, program.outputs))


def _unsealed(program: Program) -> Program:
    """Without the simplifier, only a product that may reach a sum needs a seal.

    A seal reads its value twice, and XLA ends a loop at a costly value that is read twice.
    """
    summed, equations = set(program.outputs), []
    for equation in reversed(program.equations):
        name, exposed = equation.primitive.name, not summed.isdisjoint(equation.outputs)
        if not (name in _NO_SUMS or "stored" in equation.params or name in _TRANSPARENT and not exposed):
            summed.update(equation.inputs)
        bare = (name in ("div", "sqrt") or name in _PRODUCTS and not exposed) and is_known(equation)
        equations.append(with_params(equation, bare=True) if bare else equation)
    return dataclasses.replace(program, equations=equations[::-1])


def mirrors_folded(program: Program) -> Program:
    """Let a transposed convolution mirror its own kernel, since one of its forms takes the kernel as it lies."""
    mirrors = {item.outputs[0]: item for item in program.equations if item.primitive is lax.rev_p}

    def folded(equation: Equation) -> Equation:
        mirror = equation.primitive is lax.conv_general_dilated_p and mirrors.get(equation.inputs[1])
        if (not mirror or not is_known(equation) or filter_gradients.is_weight_gradient(equation.params)
                or not all(program.avals[var].size for var in equation.inputs)
                or set(mirror.params["dimensions"]) != set(equation.params["dimension_numbers"].rhs_spec[2:])):
            return equation
        return with_params(equation, mirror=True)._replace(inputs=(equation.inputs[0], mirror.inputs[0]))

    return dataclasses.replace(program, equations=list(map(folded, program.equations)))


def _is_square(equation: Equation) -> bool:
    name = equation.primitive.name
    return is_known(equation) and (name == "square" or name == "integer_pow" and equation.params["y"] == 2
                                   or name == "mul" and equation.inputs[0] == equation.inputs[1])


def _reductions_fed(program: Program) -> Program:
    """A large reduction reads an array in memory. Let its other readers take it from there, and squares stay out."""
    avals, equations = program.avals, list(program.equations)
    roots = {item.outputs[0]: item.inputs[0] for item in equations if _is_square(item)
             and avals[item.inputs[0]].dtype == avals[item.outputs[0]].dtype == np.float32}
    same = {item.outputs[0]: item.inputs[0] for item in equations if item.primitive.name == "stop_gradient"}
    read = set()
    for place, equation in enumerate(equations):
        if (equation.primitive in _REDUCTIONS and is_known(equation)
                and math.prod(avals[var := equation.inputs[0]].shape) >= fusion.LIBRARY_SIZE):
            if equation.primitive is lax.reduce_sum_p and var in roots:
                equations[place] = with_params(equation, squares=True)._replace(inputs=(var := roots[var],))
            read.add(same.get(var, var))
    return with_stored(dataclasses.replace(program, equations=equations), read)


def with_stored(program: Program, results: set[int]) -> Program:
    """Have some results written to memory, and all their readers take them from there."""
    avals, found = list(program.avals), list[Equation]()
    kept: dict[int, int] = {}
    for equation in program.equations:
        found.append(equation._replace(inputs=tuple(map(kept.get, equation.inputs, equation.inputs))))
        for var in results.intersection(equation.outputs) if "stored" not in equation.params else ():
            kept[var] = len(avals)
            avals.append(avals[var])
            found.append(Equation(lax.optimization_barrier_p, {"stored": True}, (var,), (kept[var],)))
    return Program(avals, program.constants, found, program.inputs,
                   tuple(map(kept.get, program.outputs, program.outputs)))
