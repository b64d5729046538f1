"""The scalars that a program takes from the host: worked out there as far as they are integers or float64, and packed.

Python's numbers have 64 bits, which an accelerator may lack. XLA would compile a loop for each sum of offsets.
And each argument of a launch costs time.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim._engine.backends import numpy_rules
from torchshim._engine.ir.program import Equation, Program


class Packer(NamedTuple):
    """The host's part of a program. `signature` describes the arrays that it makes of the scalars."""

    work: Callable[..., Sequence[Any]]
    signature: list[tuple[tuple[int, ...], np.dtype]]

    def packed(self, scalars: Sequence[Any]) -> list[np.ndarray]:
        """The arrays for a launch."""
        with np.errstate(all="ignore"):
            items, packs = self.work(*scalars), []
        for (size,), dtype in self.signature:
            packs.append(np.array(items[:size], dtype))
            items = items[size:]
        return packs


def split(whole: Program, count: int) -> tuple[Program, Packer]:
    """Of a program whose last `count` inputs are such scalars: the device's part, which takes the packs' elements."""
    arrays, given = whole.inputs[:len(whole.inputs) - count], whole.inputs[len(whole.inputs) - count:]
    whole, known = _with_host_work_merged(whole, given)
    packs: dict[np.dtype, list[int]] = {}
    for var in sorted(whole.cut([*arrays, *known], whole.outputs).reads() & known):
        packs.setdefault(whole.avals[var].dtype, []).append(var)
    passed = [var for pack in packs.values() for var in pack]
    return whole.cut([*arrays, *passed], whole.outputs), Packer(
        numpy_rules.translate(whole.cut(given, passed)), [((len(pack),), dtype) for dtype, pack in packs.items()])


def _suits_the_host(program: Program, equation: Equation) -> bool:
    dtypes = [program.avals[var].dtype for var in equation.inputs]
    return np.float64 in dtypes or any(dtype.kind == "i" for dtype in dtypes)


def _with_host_work_merged(program: Program, given: Sequence[int]) -> tuple[Program, set[int]]:
    """The program with repeats of the host's equations dropped, and the variables that the host then knows."""
    known, equations = set(given), []
    constants = {var for var, item in program.constants.items() if not np.ndim(item)}
    first: dict[Any, int] = {}
    same: dict[int, int] = {}
    for equation in program.equations:
        equation = equation._replace(inputs=tuple(map(same.get, equation.inputs, equation.inputs)))
        if (all(var in known or var in constants for var in equation.inputs) and _suits_the_host(program, equation)
                and numpy_rules.is_pointwise(equation) and not program.avals[equation.outputs[0]].shape):
            (result,) = equation.outputs
            same[result] = first.setdefault((equation.primitive, repr(equation.params), equation.inputs), result)
            if same[result] != result:
                continue
            known.add(result)
        equations.append(equation)
    outputs = tuple(map(same.get, program.outputs, program.outputs))
    return dataclasses.replace(program, equations=equations, outputs=outputs), known
