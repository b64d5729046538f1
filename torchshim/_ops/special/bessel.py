"""Bessel and Airy functions. Those that JAX lacks all come from one integral, taken in double precision."""

from __future__ import annotations

import cmath
import functools
import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.pointwise.elementwise import REAL_TO_FLOAT, with_slopes
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op

_TINY = 1e-6  # below this the first term of a series is exact to twelve digits, and the integral is not


@with_slopes(lambda tangent, _, x: tangent * _i1(x))
def _i0(input: Array) -> Array:
    return lax.bessel_i0e(input) * lax.exp(jnp.abs(input))


def _i1_slope(tangent: Array, result: Array, x: Array) -> Array:
    near = jnp.abs(x) < 0.02  # where the derivative of the quotient cancels, and then overflows
    square = jnp.where(near, x, 0) ** 2
    series = 0.5 + square * (3 / 16 + square * (5 / 384 + square * (7 / 18432)))
    return tangent * jnp.where(near, series, _i0(x) - result / jnp.where(near, 1, x))


@with_slopes(_i1_slope)
def _i1(input: Array) -> Array:
    return lax.bessel_i1e(input) * lax.exp(jnp.abs(input))


@op(TORCH, TENSOR, SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, inplace=(TORCH, TENSOR))
def i0(input: Array) -> Array:
    """The modified Bessel function I0 (first kind, order 0)."""
    return _i0(input)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
def i1(input: Array) -> Array:
    """The modified Bessel function I1 (first kind, order 1)."""
    return _i1(input)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
@with_slopes(lambda tangent, result, x: tangent * (lax.bessel_i1e(x) - jnp.sign(x) * result))
def i0e(input: Array) -> Array:
    """exp(-|input|) * i0(input)."""
    return lax.bessel_i0e(input)


@op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True)
def i1e(input: Array) -> Array:
    """exp(-|input|) * i1(input)."""
    return lax.bessel_i1e(input)


def _scaled_k(order: float, z: Array) -> Array:
    """exp(z) K(z) for z in the right half plane, by the trapezoidal rule in log(u) on Hankel's integral.

    That is sqrt(pi / 2z) / gamma(order + 1/2) times the integral of exp(-u) (u (1 + u / 2z)) ** (order - 1/2).
    """
    step = 0.3
    nodes = np.exp(np.arange(-75, 4, step))
    weights = step * np.exp(-nodes) * nodes ** (order + 0.5) / math.gamma(order + 0.5)
    half_inverse = 0.5 / z

    def add(total: Array, term: tuple[Array, Array]) -> tuple[Array, None]:
        return total + term[1] * lax.exp((order - 0.5) * lax.log(1 + term[0] * half_inverse)), None

    return lax.sqrt(math.pi * half_inverse) * lax.scan(add, jnp.zeros_like(z), (nodes, weights))[0]


def _hankel(order: float, x: Array) -> Array:
    """J(x) + i Y(x), for positive x."""
    turn = 2 / (math.pi * 1j) * cmath.exp(-0.5j * math.pi * order)
    return turn * lax.complex(lax.cos(x), lax.sin(x)) * _scaled_k(order, lax.complex(jnp.zeros_like(x), -x))


def _k0_near_zero(x: Array) -> Array:
    return -lax.log(x / 2) - np.euler_gamma


def _in_double(function: Callable[[Array], Array]) -> Callable[..., Array]:
    """Publish a function that PyTorch gives no gradient either."""

    @functools.wraps(function)
    def wrapper(input: Array) -> Array:
        return function(input.astype(jnp.float64)).astype(input.dtype)

    return op(SPECIAL, promote=REAL_TO_FLOAT, elementwise=True, differentiable=0)(wrapper)


@_in_double
def modified_bessel_i0(input: Array) -> Array:
    """`i0`, without a gradient."""
    return _i0(input)


@_in_double
def modified_bessel_i1(input: Array) -> Array:
    """`i1`, without a gradient."""
    return _i1(input)


def _scaled_k0(x: Array) -> Array:
    return jnp.where(x < _TINY, _k0_near_zero(x) * lax.exp(x), _scaled_k(0, x))


def _scaled_k1(x: Array) -> Array:
    return jnp.where(x < 0, jnp.nan, jnp.where(x < _TINY, lax.exp(x) / jnp.abs(x), _scaled_k(1, x)))


@_in_double
def scaled_modified_bessel_k0(input: Array) -> Array:
    """exp(input) * modified_bessel_k0(input)."""
    return _scaled_k0(input)


@_in_double
def scaled_modified_bessel_k1(input: Array) -> Array:
    """exp(input) * modified_bessel_k1(input)."""
    return _scaled_k1(input)


@_in_double
def modified_bessel_k0(input: Array) -> Array:
    """The modified Bessel function K0 (second kind, order 0)."""
    return _scaled_k0(input) * lax.exp(-input)


@_in_double
def modified_bessel_k1(input: Array) -> Array:
    """The modified Bessel function K1 (second kind, order 1)."""
    return _scaled_k1(input) * lax.exp(-input)


@_in_double
def bessel_j0(input: Array) -> Array:
    """The Bessel function J0 (first kind, order 0)."""
    return jnp.where(jnp.abs(input) < 1e-3, 1 - input ** 2 / 4, _hankel(0, jnp.abs(input)).real)


@_in_double
def bessel_j1(input: Array) -> Array:
    """The Bessel function J1 (first kind, order 1)."""
    return jnp.where(jnp.abs(input) < 1e-2, input / 2 - input ** 3 / 16 + input ** 5 / 384,
                     jnp.sign(input) * _hankel(1, jnp.abs(input)).real)


@_in_double
def bessel_y0(input: Array) -> Array:
    """The Bessel function Y0 (second kind, order 0)."""
    return jnp.where(input < _TINY, -2 / math.pi * _k0_near_zero(input), _hankel(0, input).imag)


@_in_double
def bessel_y1(input: Array) -> Array:
    """The Bessel function Y1 (second kind, order 1)."""
    result = jnp.where(input < _TINY, -2 / math.pi / jnp.abs(input), _hankel(1, input).imag)
    return jnp.where(input < 0, jnp.nan, result)


@_in_double
def spherical_bessel_j0(input: Array) -> Array:
    """sin(input) / input: 1 at zero, and 0 at infinity."""
    return jnp.where(input == 0, 1, jnp.where(jnp.isinf(input), 0, lax.sin(input) / input))


@_in_double
def airy_ai(input: Array) -> Array:
    """The Airy function Ai."""
    root = lax.sqrt(jnp.abs(input))
    phase = 2 / 3 * root ** 3
    wave = _hankel(1 / 3, phase)
    far = jnp.where(input > 0, _scaled_k(1 / 3, phase) * lax.exp(-phase) / (math.pi * math.sqrt(3)),
                    (wave.real - wave.imag / math.sqrt(3)) / 2)
    near = 3 ** (-2 / 3) / math.gamma(2 / 3) - 3 ** (-1 / 3) / math.gamma(1 / 3) * input
    return jnp.where(jnp.abs(input) < 1e-4, near, root * far)
