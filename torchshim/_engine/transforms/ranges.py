"""The least and the greatest value that a scalar can have, which settles a comparison such as `rand(()) < 0`."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.ir.program import Equation, Program, inlined

Range = tuple[Any, Any] | None  # None for anything, NaN included

# Each is monotonic in each operand, so its extremes lie at those of the operands. Rounding keeps that so.
_MONOTONIC: dict[str, Callable[..., Any]] = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "min": min, "max": max, "lt": operator.lt,
    "le": operator.le, "gt": operator.gt, "ge": operator.ge, "convert_element_type": operator.pos}


def _applied(equation: Equation, operands: Sequence[Any], dtype: np.dtype) -> Range:
    name = equation.primitive.name
    if dtype == np.uint32:
        return dtype.type(0), dtype.type(np.iinfo(dtype).max)
    if dtype.kind not in "fb" or None in operands[name == "select_n":]:
        return None
    if name == "select_n":
        corners = list(itertools.chain(*operands[1:]))
    elif name in _MONOTONIC and (dtype.kind == "f" or len(operands) == 2):
        corners = [dtype.type(_MONOTONIC[name](*corner)) for corner in itertools.product(*operands)]
    else:
        return None
    return (min(corners), max(corners)) if all(map(math.isfinite, corners)) else None


def exactly(content: Any) -> Range:
    """The range of a constant."""
    array = np.asarray(content)
    return (array[()],) * 2 if not array.ndim and array.dtype.kind in "fiu" and np.isfinite(array) else None


def ranges_of(program: Program, given: Sequence[Range]) -> list[Range]:
    """The range of each result of a program."""
    flat = inlined(program)
    found = {**{var: exactly(item) for var, item in flat.constants.items()}, **dict(zip(flat.inputs, given))}
    with np.errstate(all="ignore"):
        for equation in flat.equations:
            operands = [found[var] for var in equation.inputs]
            found.update((var, _applied(equation, operands, flat.avals[var].dtype)) for var in equation.outputs)
    return [found[var] for var in flat.outputs]
