"""Powers, roots, exponentials and logarithms."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._ops.pointwise.elementwise import ONLY_FLOAT, Restricted, is_integral, only, with_slopes
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.definitions import Array, Operand
from torchshim._tensor.dispatch import as_number, kernel
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor

_BOTH = (TORCH, TENSOR)
_INEXACT = Restricted(kinds="fc")
# Exponents that get a kernel of their own. Any other is an input, so that a changing one compiles nothing.
_FIXED_EXPONENTS = frozenset({-2, -1, -0.5, 0, 0.5, 1, 2, 3, 4})


def _slope_by_exponent(tangent: Array, result: Array, input: Array, exponent: Array) -> Array:
    flat = (input == 0) & (exponent.real >= 0) & (exponent.imag == 0)
    return tangent * only(~flat, result * lax.log(input))


def _slope_by_base(tangent: Array, _: Array, input: Array, exponent: Array) -> Array:
    return only(exponent != 0, tangent) * only(exponent != 0, exponent * _power(input, exponent - 1))


@with_slopes(_slope_by_base, _slope_by_exponent)
def _power(input: Array, exponent: Array) -> Array:
    return lax.pow(input, exponent)


def _whole_power(base: Array, exponent: Array) -> Array:
    def step(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        result, factor, rest = state
        return jnp.where((rest & 1) == 1, result * factor, result), factor * factor, rest >> 1

    result = lax.fori_loop(0, 8 * base.dtype.itemsize, step, (jnp.ones_like(base), base, exponent))[0]
    return only((exponent >= 0) | (jnp.abs(base) == 1), result)


@kernel(Restricted(), elementwise=True)
def _pow(input: Operand, exponent: Operand) -> Array:
    if input.dtype.kind == "b":
        return input | ~exponent
    return _whole_power(input, exponent) if is_integral(input) else _power(input, exponent)


@kernel(elementwise=True)
def _pow_(input: Array, exponent: float) -> Array:  # named so that both show as PowBackward0
    if exponent in (0.5, -0.5):
        return lax.sqrt(input) if exponent > 0 else lax.rsqrt(input)
    return lax.integer_pow(input, int(exponent))


@public(TORCH, TENSOR, inplace=True, autocast="float32")
def pow(input: Any, exponent: Any) -> Tensor:
    """input ** exponent."""
    if isinstance(input, Tensor) and not isinstance(exponent, Tensor):
        number = exponent if exponent.__class__ in (int, float) else as_number(exponent)
        kind = input._layout.spec.dtype.kind
        if kind in "iub" and number.__class__ is int and number < 0:
            raise RuntimeError(f"an integer tensor to the power {number} would give fractions. "
                               "Convert the base with .float().")
        if (number.__class__ is int and kind != "b" or number.__class__ is float and kind not in "iub") and (
                number in _FIXED_EXPONENTS):
            return _pow_(input, number)
    return _pow(input, exponent)


@public(TORCH, TENSOR)
def float_power(input: Any, exponent: Any) -> Tensor:
    """input ** exponent, in double precision."""
    has_complex = any(item.dtype.is_complex if isinstance(item, Tensor) else isinstance(item, complex)
                      for item in (input, exponent))
    dtype = dtypes.complex128 if has_complex else dtypes.float64
    return pow(*(primitives.cast(item, dtype) if isinstance(item, Tensor) else item for item in (input, exponent)))


@public(TENSOR)
def float_power_(input: Tensor, exponent: Any) -> Tensor:
    """The in-place form of `float_power`, for a tensor that is in double precision already."""
    result = float_power(input, exponent)
    if result.dtype is not input.dtype:
        raise RuntimeError(f"float_power_ cannot store its {result.dtype} result in a {input.dtype} tensor. "
                           "Use float_power.")
    return primitives.assign_result(input, result)


@public(TORCH, TENSOR, inplace=_BOTH)
def square(input: Tensor) -> Tensor:
    """input ** 2."""
    return pow(input, 2)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def sqrt(input: Array) -> Array:
    """The square root."""
    return lax.sqrt(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
@with_slopes(lambda tangent, result, _: -0.5 * tangent * result ** 3)
def rsqrt(input: Array) -> Array:
    """1 / sqrt(input)."""
    return lax.rsqrt(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
@with_slopes(lambda tangent, result, _: -tangent * (result * result))
def reciprocal(input: Array) -> Array:
    """1 / input."""
    return 1 / input


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def exp(input: Array) -> Array:
    """e ** input."""
    return lax.exp(input)


@with_slopes(lambda tangent, result, _: tangent * (result * math.log(2)))
def _two_to_the(input: Array) -> Array:
    return lax.pow(jnp.full_like(input, 2), input)  # XLA's exp2 goes through exp, and misses whole powers


@op(TORCH, TENSOR, SPECIAL, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def exp2(input: Array) -> Array:
    """2 ** input."""
    return _two_to_the(input)


@op(TORCH, TENSOR, SPECIAL, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def expm1(input: Array) -> Array:
    """exp(input) - 1, accurate near zero."""
    return lax.expm1(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def ldexp(input: Array, other: Array) -> Array:
    """input * 2 ** other."""
    return input * _two_to_the(other)


@op(TORCH, TENSOR, promote=ONLY_FLOAT, elementwise=True, returns=("mantissa", "exponent"))
def frexp(input: Array) -> tuple[Array, Array]:
    """The mantissa, of a size in [0.5, 1), and the power of two that make up each element."""
    mantissa, exponent = jnp.frexp(input)
    return mantissa, exponent.astype(jnp.int32)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def log(input: Array) -> Array:
    """The natural logarithm."""
    return lax.log(input)


def _logarithm(input: Array, base: int) -> Array:
    """The quotient of two logarithms, mended at whole powers of the base, where `floor` would show its rounding."""
    result = lax.log(input) * (1 / math.log(base))
    if input.dtype.kind == "c":
        return result
    whole = jnp.round(result)
    return jnp.where(lax.pow(jnp.full_like(input, base), whole) == input, whole, result)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
@with_slopes(lambda tangent, _, x: tangent / (x * math.log(2)))
def log2(input: Array) -> Array:
    """The logarithm to base 2."""
    return _logarithm(input, 2)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
@with_slopes(lambda tangent, _, x: tangent / (x * math.log(10)))
def log10(input: Array) -> Array:
    """The logarithm to base 10."""
    return _logarithm(input, 10)


@op(TORCH, TENSOR, SPECIAL, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def log1p(input: Array) -> Array:
    """log(1 + input), accurate near zero."""
    return lax.log1p(input)


@op(TORCH, TENSOR, promote=_INEXACT, elementwise=True)
@with_slopes(lambda tangent, _, x, other: tangent * lax.logistic(x - other),
             lambda tangent, _, x, other: tangent * lax.logistic(other - x))
def logaddexp(input: Array, other: Array) -> Array:
    """log(exp(input) + exp(other)), without overflow."""
    if input.dtype.kind != "c":
        return jnp.logaddexp(input, other)
    larger = input.real > other.real
    high, low = jnp.where(larger, input, other), jnp.where(larger, other, input)
    return high + lax.log1p(lax.exp(low - high))


@op(TORCH, TENSOR, promote=ONLY_FLOAT, elementwise=True)
@with_slopes(lambda tangent, _, x, other: tangent * lax.logistic((x - other) * math.log(2)),
             lambda tangent, _, x, other: tangent * lax.logistic((other - x) * math.log(2)))
def logaddexp2(input: Array, other: Array) -> Array:
    """log2(2 ** input + 2 ** other), without overflow."""
    return jnp.logaddexp2(input, other)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def sigmoid(input: Array) -> Array:
    """The logistic function, 1 / (1 + exp(-input))."""
    return lax.logistic(input)


public(SPECIAL, name="expit")(sigmoid)
