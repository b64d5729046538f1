"""The error function, the normal distribution, and the logarithms of information theory."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._ops.pointwise.elementwise import REAL_TO_FLOAT, only, with_slopes
from torchshim._tensor.definitions import Array, Operand, Scalar
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op

_BOTH = (TORCH, TENSOR)
_ROOT_HALF = math.sqrt(0.5)
_ROOT_PI = math.sqrt(math.pi)


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=_BOTH)
def erf(input: Array) -> Array:
    """The error function."""
    return lax.erf(input)


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=_BOTH)
def erfc(input: Array) -> Array:
    """1 - erf(input), accurate for large inputs."""
    return lax.erfc(input)


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=True, autocast="float32")
def erfinv(input: Array) -> Array:
    """The inverse of the error function."""
    return lax.erf_inv(input)


def _scaled_erfc_slope(tangent: Array, result: Array, x: Array) -> Array:
    far = x > (200 if x.dtype == jnp.float64 else 8)  # from where the two terms cancel, and the series is exact
    step = -0.5 / jnp.where(far, x, 1) ** 2
    series = step * (1 + 3 * step * (1 + 5 * step * (1 + 7 * step * (1 + 9 * step))))
    return tangent * (2 / _ROOT_PI * jnp.where(far, series, _ROOT_PI * jnp.where(far, 0, x) * result - 1))


@with_slopes(_scaled_erfc_slope)
def _scaled_erfc(input: Array) -> Array:
    wide = input.astype(jnp.float64)
    step = -0.5 / (wide * wide)
    tail = (1 + step * (1 + 3 * step * (1 + 5 * step * (1 + 7 * step * (1 + 9 * step))))) / (wide * _ROOT_PI)
    return jnp.where(wide < 25, lax.exp(wide * wide) * lax.erfc(wide), tail).astype(input.dtype)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
def erfcx(input: Array) -> Array:
    """exp(input ** 2) * erfc(input), without overflow."""
    return _scaled_erfc(input)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, saves=())
def ndtr(input: Array) -> Array:
    """The standard normal distribution function."""
    return 0.5 * lax.erfc(-input * _ROOT_HALF)


def _log_ndtr_slope(tangent: Array, _: Array, x: Array) -> Array:
    """The density over the distribution function, each side of zero in the form that does not overflow there."""
    low, high = jnp.where(x < 0, x, 0) * _ROOT_HALF, jnp.where(x < 0, 0, x) * _ROOT_HALF
    ratio = jnp.where(x < 0, 1 / _scaled_erfc(-low), lax.exp(-high * high) / lax.erfc(-high))
    return tangent * (math.sqrt(2) / _ROOT_PI * ratio)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
@with_slopes(_log_ndtr_slope)
def log_ndtr(input: Array) -> Array:
    """The logarithm of `ndtr`, accurate in both tails."""
    scaled = input * _ROOT_HALF
    return jnp.where(input < -1, lax.log(0.5 * _scaled_erfc(-scaled)) - scaled * scaled,
                     lax.log1p(-0.5 * lax.erfc(scaled)))


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
@with_slopes(lambda tangent, result, _: tangent * (math.sqrt(2) * _ROOT_PI * lax.exp(0.5 * result * result)))
def ndtri(input: Array) -> Array:
    """The inverse of `ndtr`."""
    return jnp.where((input >= 0) & (input <= 1), jax.scipy.special.ndtri(input), jnp.nan)


@with_slopes(lambda tangent, _, x: tangent * jnp.where((x < 0) | (x > 1), jnp.nan, 1 / (x * (1 - x))))
def _log_odds(input: Array) -> Array:
    return lax.log(input / (1 - input))


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=_BOTH)
def logit(input: Array, eps: Scalar | None = None) -> Array:
    """The inverse of `sigmoid`. With `eps` the input is first brought within [eps, 1 - eps]."""
    if eps is not None:
        input = jnp.where(eps < 0, input, jnp.where(input < eps, eps, jnp.where(input > 1 - eps, 1 - eps, input)))
    return _log_odds(input)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
@with_slopes(lambda tangent, _, x: tangent * -(1 + lax.log(x)))
def entr(input: Array) -> Array:
    """-input * log(input): zero at zero, and minus infinity below."""
    return jnp.where(input < 0, -jnp.inf, only(input != 0, -input * lax.log(input)))


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=_BOTH)
@with_slopes(lambda tangent, _, x, other: tangent * only((x != 0) | ~(other <= 0), lax.log(other)),
             lambda tangent, _, x, other: tangent * (x / other))
def xlogy(input: Operand, other: Operand) -> Array:
    """input * log(other), and zero where `input` is."""
    return only((input != 0) | jnp.isnan(other), input * lax.log(other))


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
@with_slopes(lambda tangent, _, x, other: tangent * only((x != 0) | ~(other <= -1), lax.log1p(other)),
             lambda tangent, _, x, other: tangent * (x / (1 + other)))
def xlog1py(input: Operand, other: Operand) -> Array:
    """input * log(1 + other), and zero where `input` is."""
    return only((input != 0) | jnp.isnan(other), input * lax.log1p(other))
