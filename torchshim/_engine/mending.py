"""Primitives for which XLA would silently give other numbers than NumPy and PyTorch, spelt so that it does not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.casts import is_floating
from torchshim._engine.program import Equation

# Each takes an extreme over the elements that its sibling adds up.
_SIBLINGS = {"reduce_max": lax.reduce_sum_p, "reduce_min": lax.reduce_sum_p, "cummax": lax.cumsum_p,
             "cummin": lax.cumsum_p, "reduce_window_max": lax.reduce_window_sum_p,
             "reduce_window_min": lax.reduce_window_sum_p}


def bind(equation: Equation, *operands: Any) -> Sequence[Any]:
    """Apply a primitive in JAX."""
    name = equation.primitive.name
    if name == "div" and operands[0].dtype.kind not in "iu":
        # Without the barriers XLA multiplies by the reciprocal of a broadcast divisor, so that floor(41 / 41) is 0,
        # and turns a / b / c into a / (b * c), which can overflow.
        shape = np.broadcast_shapes(*map(np.shape, operands))
        return equation.bind(*(lax.optimization_barrier(jnp.broadcast_to(item, shape)) for item in operands))
    # XLA would turn mask * NaN into a select that gives 0, and log(exp(x)) into x also where the exponential overflows.
    if name == "exp" or name == "convert_element_type" and operands[0].dtype == np.bool_:
        return [lax.optimization_barrier(item) for item in equation.bind(*operands)]
    # XLA hands sums and products, with the elementwise work around them, to a library whose extremes drop NaN.
    if name in _EXTREMES and is_floating(operands[0].dtype):
        return [_EXTREMES[name](*operands)]
    if name in _SIBLINGS and is_floating(operands[0].dtype):
        sibling = equation._replace(primitive=_SIBLINGS[name])
        if sibling.primitive is lax.reduce_sum_p:
            sibling = sibling._replace(params={**equation.params, "out_sharding": None})
        (total,) = sibling.bind(lax.abs(operands[0]))  # NaN only if an element is: no infinities cancel
        return [lax.select(lax.ne(total, total), total, equation.bind(*operands)[0])]
    return equation.bind(*operands)


def _maximum(first: Any, second: Any) -> Any:
    return jnp.where(lax.gt(first, second) | lax.ne(first, first), first, second)


def _minimum(first: Any, second: Any) -> Any:
    return jnp.where(lax.lt(first, second) | lax.ne(first, first), first, second)


_EXTREMES: dict[str, Callable[..., Any]] = {
    "max": _maximum, "min": _minimum, "clamp": lambda low, x, high: _minimum(_maximum(x, low), high)}
