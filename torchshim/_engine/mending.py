"""Primitives for which XLA would silently give other numbers than NumPy and PyTorch, spelt so that it does not."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine import fusion
from torchshim._engine.casts import is_floating
from torchshim._engine.program import Equation

Rule = Callable[..., Sequence[Any]]


def bind(equation: Equation, operands: Sequence[Any], cpu: bool) -> Sequence[Any]:
    """Apply a primitive in JAX."""
    return (_ON_CPU if cpu else _ELSEWHERE).get(equation.primitive.name, Equation.bind)(equation, *operands)


def _is_real(array: Any) -> bool:
    return is_floating(array.dtype) and array.dtype.itemsize > 1


def _sealed(array: Any) -> Any:
    """The same numbers, from an instruction that no compiler sees through and that still fuses with its neighbours."""
    return lax.select(lax.eq(array, array), array, lax.full_like(array, np.nan)) if _is_real(array) else array


def _seal(equation: Equation, *operands: Any) -> Sequence[Any]:
    return list(map(_sealed, equation.bind(*operands)))


def _hide(equation: Equation, *operands: Any) -> Sequence[Any]:
    """On the CPU a barrier hides a result from the simplifier for nothing. Elsewhere it would end a fused loop."""
    return list(map(lax.optimization_barrier, equation.bind(*operands)))


def _from_mask(hide: Rule) -> Rule:
    """XLA would turn mask * NaN into a select that gives 0."""
    return lambda equation, array: (hide if array.dtype == np.bool_ else Equation.bind)(equation, array)


def _divide_on_cpu(equation: Equation, *operands: Any) -> Sequence[Any]:
    """XLA would multiply by the reciprocal of a broadcast divisor, so that floor(41 / 41) is 0.

    It would also turn a / b / c into a / (b * c), which can overflow.
    """
    if operands[0].dtype.kind in "iu":
        return equation.bind(*operands)
    return equation.bind(*map(lax.optimization_barrier, jnp.broadcast_arrays(*operands)))


def _divide_elsewhere(equation: Equation, *operands: Any) -> Sequence[Any]:
    """As on the CPU. A divisor that depends on the dividend is no broadcast."""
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


def _update(equation: Equation, base: Any, update: Any, *starts: Any) -> Sequence[Any]:
    """XLA writes in place, also while the same loop computes the update from other places of the base."""
    return equation.bind(base, fusion.stored(update, always=True), *starts)


def _one_matrix_at_a_time(equation: Equation, *operands: Any) -> Sequence[Any]:
    """A batched LAPACK call waits for XLA's threads from one of them, so two such calls can wait for ever."""
    batch = operands[0].shape[:-2]
    count = math.prod(batch)
    if count < 2:
        return equation.bind(*operands)
    results = lax.map(lambda items: equation.bind(*items),
                      [item.reshape(count, *item.shape[len(batch):]) for item in operands])
    return [item.reshape(*batch, *item.shape[1:]) for item in results]


def _maximum(first: Any, second: Any) -> Any:
    return jnp.where(lax.gt(first, second) | lax.ne(first, first), first, second)


def _minimum(first: Any, second: Any) -> Any:
    return jnp.where(lax.lt(first, second) | lax.ne(first, first), first, second)


def _extreme(function: Callable[..., Any], equation: Equation, *operands: Any) -> Sequence[Any]:
    return [function(*operands)] if is_floating(operands[0].dtype) else equation.bind(*operands)


def _running_extreme(sibling: Any, equation: Equation, array: Any) -> Sequence[Any]:
    """An extreme that keeps NaN. `sibling` adds up the same elements."""
    if not is_floating(array.dtype):
        return equation.bind(array)
    extra = {"out_sharding": None} if sibling is lax.reduce_sum_p else {}
    # NaN only if an element is: no infinities cancel.
    (total,) = equation._replace(primitive=sibling, params={**equation.params, **extra}).bind(lax.abs(array))
    return [lax.select(lax.ne(total, total), total, equation.bind(array)[0])]


def _sum(equation, array):
    if not is_floating(array.dtype):
        return equation.bind(array)
    return [fusion.stored(equation.bind(fusion.stored(array, array.size >= 4096))[0])]


# A product would be fused with a sum, and not rounded: a * a - a * a would not be 0.
_PRODUCTS = ("mul", "square", "integer_pow", "one_minus_square")
# The simplifier would cancel these against their inverses, also where they overflow or leave the inverse's domain.
_INVERTIBLE = ("exp", "exp2", "pow", "sqrt", "rsqrt")
_LAPACK = ("cholesky", "eig", "eigh", "geqrf", "hessenberg", "householder_product", "lu", "ormqr", "qr", "schur", "svd",
           "triangular_solve", "tridiagonal")

_ELSEWHERE: dict[str, Rule] = {
    **dict.fromkeys((*_PRODUCTS, *_INVERTIBLE), _seal),
    "convert_element_type": _from_mask(_seal), "div": _divide_elsewhere, "tanh": _tanh, "erf": _erf,
}
_ON_CPU: dict[str, Rule] = {
    **_ELSEWHERE, **dict.fromkeys(_INVERTIBLE, _hide), **dict.fromkeys(_LAPACK, _one_matrix_at_a_time),
    "convert_element_type": _from_mask(_hide), "div": _divide_on_cpu, "dynamic_update_slice": _update,
}
if os.environ.get("X_MAX"):
    _ON_CPU.update({"max": functools.partial(_extreme, _maximum), "min": functools.partial(_extreme, _minimum),
    "clamp": functools.partial(_extreme, lambda low, x, high: _minimum(_maximum(x, low), high)),
    **{f"{name}{kind}": functools.partial(_running_extreme, sibling) for kind in ("max", "min") for name, sibling in (
        ("reduce_", lax.reduce_sum_p), ("cum", lax.cumsum_p), ("reduce_window_", lax.reduce_window_sum_p))}})
if os.environ.get("X_SUM"):
    _ON_CPU["reduce_sum"] = _sum
if os.environ.get("X_NOSEAL"):
    for _n in _PRODUCTS: del _ON_CPU[_n]
