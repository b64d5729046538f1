"""Trigonometric and hyperbolic functions."""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import lax

from torchshim._ops.pointwise.elementwise import ONLY_FLOAT, REAL_TO_FLOAT, only, with_slopes
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op

_BOTH = (TORCH, TENSOR)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def sin(input: Array) -> Array:
    """The sine."""
    return lax.sin(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def cos(input: Array) -> Array:
    """The cosine."""
    return lax.cos(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def tan(input: Array) -> Array:
    """The tangent."""
    return lax.tan(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, aliases=("arcsin",), autocast="float32")
def asin(input: Array) -> Array:
    """The inverse sine."""
    return lax.asin(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, aliases=("arccos",), autocast="float32")
def acos(input: Array) -> Array:
    """The inverse cosine."""
    return lax.acos(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, aliases=("arctan",))
def atan(input: Array) -> Array:
    """The inverse tangent."""
    return lax.atan(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def sinh(input: Array) -> Array:
    """The hyperbolic sine."""
    return lax.sinh(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, autocast="float32")
def cosh(input: Array) -> Array:
    """The hyperbolic cosine."""
    return lax.cosh(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def tanh(input: Array) -> Array:
    """The hyperbolic tangent."""
    return lax.tanh(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, aliases=("arcsinh",))
def asinh(input: Array) -> Array:
    """The inverse hyperbolic sine."""
    return lax.asinh(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, aliases=("arccosh",))
def acosh(input: Array) -> Array:
    """The inverse hyperbolic cosine."""
    return lax.acosh(input)


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH, aliases=("arctanh",))
def atanh(input: Array) -> Array:
    """The inverse hyperbolic tangent."""
    return lax.atanh(input)


def _over_square(part: Array, input: Array, other: Array) -> Array:
    square = input * input + other * other
    return only(square != 0, part / jnp.where(square == 0, 1, square))


@op(TORCH, TENSOR, promote=REAL_TO_FLOAT, elementwise=True, inplace=True, aliases=("arctan2",), autocast="widest")
@with_slopes(lambda tangent, _, x, other: tangent * _over_square(other, x, other),
             lambda tangent, _, x, other: tangent * _over_square(-x, x, other))
def atan2(input: Array, other: Array) -> Array:
    """The angle of the point (other, input)."""
    return lax.atan2(input, other)


@op(TORCH, TENSOR, promote=ONLY_FLOAT, elementwise=True, inplace=True)
@with_slopes(lambda tangent, result, x, _: tangent * (x / result),
             lambda tangent, result, _, other: tangent * (other / result))
def hypot(input: Array, other: Array) -> Array:
    """sqrt(input ** 2 + other ** 2), without overflow."""
    return jnp.hypot(input, other)


@op(TORCH, TENSOR, SPECIAL, promote=INT_TO_FLOAT, elementwise=True, inplace=_BOTH)
def sinc(input: Array) -> Array:
    """sin(pi * input) / (pi * input), and 1 at zero."""
    near = jnp.abs(input) < 0.01  # where the derivatives of the quotient cancel, and then overflow
    angle, square = math.pi * jnp.where(near, 1, input), (math.pi * jnp.where(near, input, 0)) ** 2
    return jnp.where(near, 1 - square / 6 * (1 - square / 20 * (1 - square / 42)), lax.sin(angle) / angle)


@op(TORCH, TENSOR, promote=REAL_TO_FLOAT, elementwise=True, inplace=_BOTH)
def deg2rad(input: Array) -> Array:
    """Degrees as radians."""
    return input * (math.pi / 180)


@op(TORCH, TENSOR, promote=REAL_TO_FLOAT, elementwise=True, inplace=_BOTH)
def rad2deg(input: Array) -> Array:
    """Radians as degrees."""
    return input * (180 / math.pi)
