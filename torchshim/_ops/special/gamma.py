"""The gamma function and its relatives."""

from __future__ import annotations

import math
import operator
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._ops.no_gradient import without_derivative
from torchshim._ops.pointwise.elementwise import ONLY_FLOAT, REAL_TO_FLOAT, with_slopes
from torchshim._tensor.definitions import Array, Operand
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op, public
from torchshim._tensor.strides import row_major
from torchshim._tensor.tensor import Tensor


def _slope_by_start(tangent: Array, _: Array, order: Array, start: Array) -> Array:
    return tangent * (-order * _hurwitz(order + 1, start))


@with_slopes(None, _slope_by_start)
def _hurwitz(order: Array, start: Array) -> Array:
    """The sum of (start + k) ** -order. XLA's series needs a positive start, so the negative terms are mirrored."""
    dtype, order, start = start.dtype, order.astype(jnp.float64), start.astype(jnp.float64)
    part = start - lax.floor(start)
    sign = 1 - 2 * lax.rem(order, jnp.full_like(order, 2))
    both = lax.zeta(order, part) + sign * (lax.zeta(order, 1 - part) - lax.zeta(order, 1 - start))
    below = jnp.where(part == 0, jnp.inf, jnp.where(order == lax.floor(order), both, jnp.nan))
    result = jnp.where(start <= 0, below, lax.zeta(order, start))
    return jnp.where(order == 1, jnp.inf, jnp.where(order < 1, jnp.nan, result)).astype(dtype)


@with_slopes(lambda tangent, _, x: tangent * _hurwitz(jnp.full_like(x, 2), x))
def _digamma(input: Array) -> Array:
    return jnp.where(input == 0, -1 / input, lax.digamma(input.astype(jnp.float64)).astype(input.dtype))


@with_slopes(lambda tangent, _, x: tangent * _digamma(x))
def _log_gamma(input: Array) -> Array:
    return jnp.where(jnp.isinf(input), jnp.inf, lax.lgamma(input))


@op(TORCH, TENSOR, promote=REAL_TO_FLOAT, elementwise=True, inplace=True)
def lgamma(input: Array) -> Array:
    """log |gamma(input)|."""
    return _log_gamma(input)


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=True)
def digamma(input: Array) -> Array:
    """The derivative of `lgamma`."""
    return _digamma(input)


@kernel(REAL_TO_FLOAT, elementwise=True)
def _polygamma(input: Array, n: int) -> Array:
    if n < 0:
        raise RuntimeError(f"polygamma: n counts derivatives and starts at 0, but is {n}")
    if not n:
        return _digamma(input)
    return (-1) ** (n + 1) * math.gamma(n + 1) * _hurwitz(jnp.full_like(input, n + 1), input)


_AT_POLES = "At the negative whole numbers, `n=1` gives infinity where PyTorch gives a large rounding error."


@public(TORCH, SPECIAL, differences=_AT_POLES)
def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    return _polygamma(input, operator.index(n))


@public(TENSOR, name="polygamma", inplace=True, differences=_AT_POLES)
def _polygamma_method(input: Tensor, n: int) -> Tensor:
    """The n-th derivative of `digamma`."""
    return polygamma(n, input)


@op(TORCH, TENSOR, promote=REAL_TO_FLOAT, elementwise=True, inplace=True, strides=row_major)
def mvlgamma(input: Array, p: int) -> Array:
    """The logarithm of the multivariate gamma function of dimension `p`."""
    if p < 1:
        raise RuntimeError(f"the multivariate gamma function needs p >= 1, but got {p}")
    return sum((_log_gamma(input - place / 2) for place in range(p)), p * (p - 1) / 4 * math.log(math.pi))


@kernel(REAL_TO_FLOAT, elementwise=True)
def _zeta(input: Operand, other: Operand) -> Array:
    return _hurwitz(input, other)


@public(SPECIAL)
def zeta(input: Any, other: Any) -> Tensor:
    """Hurwitz's zeta function: the sum of (other + k) ** -input over k = 0, 1, ... Only `other` has a gradient."""
    if isinstance(input, Tensor):
        input = without_derivative("the first argument of zeta", input, input)
    return _zeta(input, other)


def _density(shape: Array, point: Array) -> Array:
    return lax.exp((shape - 1) * lax.log(point) - point - _log_gamma(shape))


def _incomplete(shape: Array, point: Array, upper: bool) -> Array:
    """The limits at zero and infinity are spelt out, since XLA and SciPy disagree on them."""
    result = (lax.igammac if upper else lax.igamma)(shape.astype(jnp.float64), point.astype(jnp.float64))
    empty, full = (point == 0) | (shape == jnp.inf), (shape == 0) | (point == jnp.inf)
    invalid = (shape < 0) | (point < 0) | (shape == 0) & ~(point > 0) | (shape == point) & empty
    return jnp.where(invalid, jnp.nan, jnp.where(empty | full, empty == upper, result)).astype(shape.dtype)


_BY_SHAPE = "It also has a gradient for `input`, where PyTorch's backward pass raises."


@op(TORCH, TENSOR, promote=ONLY_FLOAT, elementwise=True, inplace=True, differences=_BY_SHAPE)
@with_slopes(lambda tangent, _, shape, point: tangent * lax.igamma_grad_a(shape, point),
             lambda tangent, _, shape, point: tangent * _density(shape, point))
def igamma(input: Array, other: Array) -> Array:
    """The regularized lower incomplete gamma function."""
    return _incomplete(input, other, False)


@op(TORCH, TENSOR, promote=ONLY_FLOAT, elementwise=True, inplace=True, differences=_BY_SHAPE)
@with_slopes(lambda tangent, _, shape, point: tangent * -lax.igamma_grad_a(shape, point),
             lambda tangent, _, shape, point: tangent * -_density(shape, point))
def igammac(input: Array, other: Array) -> Array:
    """The regularized upper incomplete gamma function."""
    return _incomplete(input, other, True)


for _name, _function in {"gammaln": lgamma, "psi": digamma, "multigammaln": mvlgamma}.items():
    public(SPECIAL, name=_name)(_function)
for _name, _function in {"gammainc": igamma, "gammaincc": igammac}.items():
    public(SPECIAL, name=_name, differences=_BY_SHAPE)(_function)
