"""Primitives for which XLA would silently give other numbers than NumPy and PyTorch, spelt so that it does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.program import Equation

Rule = Callable[..., Sequence[Any]]


def _is_real(array: Any) -> bool:
    return is_floating(array.dtype) and array.dtype.itemsize > 1


def _sealed(array: Any) -> Any:
    """The same numbers, from an instruction that no compiler sees through and that still fuses with its neighbours."""
    return lax.select(lax.eq(array, array), array, lax.full_like(array, np.nan)) if _is_real(array) else array


def _seal(equation: Equation, *operands: Any) -> Sequence[Any]:
    return list(map(_sealed, equation.bind(*operands)))


def _convert(equation: Equation, array: Any) -> Sequence[Any]:
    """XLA would turn mask * NaN into a select that gives 0."""
    return (_seal if array.dtype == np.bool_ else Equation.bind)(equation, array)


def _divide(equation: Equation, *operands: Any) -> Sequence[Any]:
    """XLA would multiply by the reciprocal of a broadcast divisor, so that floor(41 / 41) is 0.

    A divisor that depends on the dividend is no broadcast. The seal keeps a / b / c from becoming a / (b * c).
    """
    if not _is_real(operands[0]):
        return equation.bind(*operands)
    dividend, divisor = jnp.broadcast_arrays(*operands)
    return _seal(equation, dividend, lax.select(lax.eq(dividend, dividend), divisor, dividend))


def _tanh(equation: Equation, array: Any) -> Sequence[Any]:
    """XLA's approximation reaches 1 at 8, where float32 should at 9."""
    if array.dtype != np.float32:
        return equation.bind(array)
    size = lax.abs(array)
    tail = 1 - 2 / (lax.exp(size + size) + 1)
    return [jnp.where(size > 4, jnp.where(array < 0, -tail, tail), equation.bind(array)[0])]


def _erf(equation: Equation, array: Any) -> Sequence[Any]:
    """XLA's approximation passes 1."""
    (result,) = equation.bind(array)
    return [jnp.where(lax.abs(result) > 1, lax.sign(array), result)]


# A product would be fused with a sum, and not rounded: a * a - a * a would not be 0.
_PRODUCTS = ("mul", "square", "integer_pow", "one_minus_square")
# The simplifier would cancel these against their inverses, also where they overflow or leave the inverse's domain.
_INVERTIBLE = ("exp", "exp2", "pow", "sqrt", "rsqrt")

RULES: dict[str, Rule] = {
    **dict.fromkeys((*_PRODUCTS, *_INVERTIBLE), _seal),
    "convert_element_type": _convert, "div": _divide, "tanh": _tanh, "erf": _erf,
}
