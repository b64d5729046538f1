"""Rounding, signs and magnitudes."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from torchshim._ops.pointwise.arithmetic import truncated
from torchshim._ops.pointwise.elementwise import (ONLY_FLOAT, ORDERED, REAL, REAL_TO_FLOAT, Restricted, is_integral,
                                                  only, with_slopes)
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Operand
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor

_BOTH = (TORCH, TENSOR)


@op(TORCH, TENSOR, promote=REAL, elementwise=True, inplace=_BOTH)
def floor(input: Array) -> Array:
    """Round down."""
    return input if is_integral(input) else lax.floor(input)


@op(TORCH, TENSOR, promote=REAL, elementwise=True, inplace=_BOTH)
def ceil(input: Array) -> Array:
    """Round up."""
    return input if is_integral(input) else lax.ceil(input)


@op(TORCH, TENSOR, promote=REAL, elementwise=True, inplace=_BOTH, aliases=("fix",))
def trunc(input: Array) -> Array:
    """Round towards zero."""
    return input if is_integral(input) else truncated(input)


@op(TORCH, TENSOR, promote=ONLY_FLOAT, elementwise=True, inplace=_BOTH)
def frac(input: Array) -> Array:
    """What rounding towards zero takes away."""
    return input - truncated(input)


@op(TORCH, TENSOR, SPECIAL, promote=REAL, elementwise=True, inplace=_BOTH)
def round(input: Array, *, decimals: int = 0) -> Array:
    """Round to a number of decimal places, and a tie to the even digit."""
    if is_integral(input):
        if decimals:
            raise NotImplementedError(f"round with decimals={decimals} takes a floating tensor, not {input.dtype}")
        return input
    if not decimals:
        return jnp.round(input)
    scale = 10.0 ** max(decimals, -decimals)
    return jnp.round(input * scale) / scale if decimals > 0 else jnp.round(input / scale) * scale


def direction(input: Array) -> Array:
    """input / |input|, and zero at zero. A real NaN gives zero too."""
    if input.dtype.kind != "c":
        return input if input.dtype.kind == "b" else (input > 0).astype(input.dtype) - (input < 0).astype(input.dtype)
    size = magnitude(jnp.where(input == 0, 1, input))
    return only(input != 0, lax.complex(input.real / size, input.imag / size))


@with_slopes(lambda tangent, _, x: (tangent * jnp.conj(direction(x))).real)
def magnitude(input: Array) -> Array:
    """The absolute value of a traced array. Its slope at zero is zero."""
    return jnp.abs(input)


@op(TORCH, TENSOR, promote=Restricted(kinds="ifc", widen=False), elementwise=True, aliases=("absolute",))
def abs(input: Array) -> Array:
    """The absolute value."""
    return magnitude(input)


@public(TORCH, TENSOR)
def abs_(input: Tensor) -> Tensor:
    """The in-place form of `abs`."""
    if input.dtype.is_complex:
        raise RuntimeError(f"abs_ cannot store its real result in a {input.dtype} tensor. Use abs().")
    return primitives.assign(input, abs(input))


public(TENSOR, name="absolute_")(abs_)


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True, inplace=True)
def sign(input: Array) -> Array:
    """-1, 0 or 1."""
    return direction(input)


@op(TORCH, TENSOR, elementwise=True, inplace=True)
def sgn(input: Array) -> Array:
    """As `sign`; for a complex number, the one of size 1 in its direction."""
    return direction(input)


@op(TORCH, TENSOR, promote=Restricted(kinds="bif"), elementwise=True)
def signbit(input: Array) -> Array:
    """Where the sign bit is set, as it is for -0.0."""
    return input < jnp.zeros_like(input) if is_integral(input) else jnp.signbit(input)


@op(TORCH, TENSOR, promote=REAL_TO_FLOAT, elementwise=True, inplace=True)
@with_slopes(lambda tangent, result, x, _: tangent * direction(result) * direction(x), None)
def copysign(input: Array, other: Operand) -> Array:
    """The size of `input` with the sign of `other`."""
    return jnp.copysign(input, other)


@op(TORCH, TENSOR, promote=Restricted(kinds="f", widen=False), elementwise=True, inplace=True)
@with_slopes(lambda tangent, _, x, other: only(x != other, tangent), None)
def nextafter(input: Array, other: Array) -> Array:
    """The neighbouring float in the direction of `other`."""
    return lax.nextafter(input, other)


@op(TORCH, TENSOR, promote=Restricted(kinds="bif", mixed=False, widen=False), elementwise=True, inplace=True,
    differences="It has a gradient, where PyTorch's backward pass raises.")
def heaviside(input: Array, values: Array) -> Array:
    """0 below zero, `values` at zero and 1 above."""
    zero = jnp.zeros_like(input)
    return jnp.where(input == zero, values, (input > zero).astype(input.dtype))
