"""Samplers that loop inside a kernel until every element has its draw. Parameters are float32 or float64 arrays.

Those of `jax.random` take Poisson rates in float32 whatever their dtype, and subtract large logarithms from each other.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.random.keys import Key
from torchshim._tensor.definitions import Array

_FEW = 10.0  # with a lower mean, events are counted one by one


def gamma(key: Key, shapes: Array) -> tuple[Array, Array]:
    """Draws of rate 1 as `base * exp(exponent)`, which can underflow. Marsaglia and Tsang's method (2000)."""
    dtype = shapes.dtype
    centre = jnp.where(shapes < 1, shapes + 1, shapes) - 1 / 3

    def propose(attempt: Array) -> tuple[Array, Array]:
        noise = key.normal(dtype, 2 * attempt)
        step = noise * lax.rsqrt(9 * centre)
        height = 0.5 * noise * noise + centre * (3 * (lax.log1p(step) - step) - step * step * (3 + step))
        return centre * (1 + step) ** 3, (step <= -1) | (lax.log(key.units(dtype, 2 * attempt + 1)[0]) > height)

    base = jnp.where(shapes >= 0, key.first_accepted(dtype, propose), np.nan)
    return base, jnp.where(shapes < 1, -key.exponential(dtype) / lax.abs(shapes), 0)


def truncated_normal(key: Key, low: Array, high: Array, ample: bool) -> Array:
    """Standard normal draws within two bounds. Unless their mass is `ample`, `low` must be the nearer to 0."""
    dtype = low.dtype

    def from_normal(attempt: Array) -> tuple[Array, Array]:
        noise = key.normal(dtype, attempt)
        return noise, (noise < low) | (noise > high)

    def from_exponential(attempt: Array) -> tuple[Array, Array]:
        unit, chance = key.units(dtype, attempt)
        step = -lax.log1p(unit * lax.expm1((low + 1) * (low - high))) / (low + 1)
        return low + step, lax.log(chance) > -0.5 * (step - 1) ** 2

    return key.first_accepted(dtype, from_normal if ample else from_exponential)


def _events(key: Key, limit: Array, gap: Callable[[Array], Array]) -> Array:
    """How many events happen up to a time, if an exponential draw gives the `gap` before each."""

    def again(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        part, time, count = state
        time += gap(key.exponential(limit.dtype, part))
        return part + 1, time, count + (time <= limit)

    zeros = jnp.zeros(key.shape, limit.dtype)
    return lax.while_loop(lambda state: (state[1] <= limit).any(), again, (np.uint32(0), zeros, zeros))[2]


def _log_poisson(count: Array, excess: Array, rate: Array) -> Array:
    """The log-probability of `count`, which is `rate + excess`, in a form that keeps its digits at large rates."""
    few = count * lax.log(rate) - rate - lax.lgamma(count + 1)
    many = excess - count * lax.log1p(excess / rate) - 0.5 * lax.log(2 * math.pi * count)
    return jnp.where(count < _FEW, few, many - (1 / 12 - (1 / 360 - 1 / (1260 * count ** 2)) / count ** 2) / count)


def _transformed(key: Key, mean: Array, hat: tuple[Array, Array, Array],
                 log_ratio: Callable[[Array], Array]) -> Array:
    """Hörmann's transformed rejection (1993). `log_ratio` takes a count's distance from `floor(mean)`."""
    (tail, width, shift), whole = hat, lax.floor(mean)

    def propose(attempt: Array) -> tuple[Array, Array]:
        unit, chance = key.units(mean.dtype, attempt)
        edge = jnp.minimum(unit, 1 - unit)
        step = lax.floor((2 * tail / edge + width) * (unit - 0.5) + (mean - whole) + shift)
        return whole + step, (whole + step < 0) | (lax.log(chance / (tail / edge ** 2 + width)) > log_ratio(step))

    return key.first_accepted(mean.dtype, propose)


def poisson(key: Key, rates: Array) -> Array:
    """Draws for finite rates of 0 or more."""
    few = rates < _FEW
    rate = jnp.where(few, _FEW, rates)
    width, whole = 0.931 + 2.53 * lax.sqrt(rate), lax.floor(rate)
    height = lax.log(1.1239 + 1.1328 / (width - 3.4))
    many = _transformed(key, rate, (0.02483 * width - 0.059, width, 0.43),
                        lambda step: _log_poisson(whole + step, step - (rate - whole), rate) - height)
    return jnp.where(few, _events(key, jnp.where(few, rates, 0), lambda wait: wait), many)


def binomial(key: Key, trials: Array, chances: Array) -> Array:
    """Draws for whole numbers of trials, and chances from 0 to 1."""
    rarer = lax.abs(jnp.minimum(chances, 1 - chances))
    few = trials * rarer < _FEW
    total, chance = jnp.where(few, 2 * _FEW, trials), jnp.where(few, 0.5, rarer)
    mean = total * chance
    spread, whole = lax.sqrt(mean * (1 - chance)), lax.floor(mean)
    width = 1.15 + 2.53 * spread

    def log_weight(step: Array) -> Array:
        """Successes and failures are two Poisson counts with a given sum."""
        excess, failures = step - (mean - whole), total - whole - step
        weight = _log_poisson(whole + step, excess, mean) + _log_poisson(failures, -excess, total - mean)
        return jnp.where(failures < 0, -np.inf, weight)

    height = log_weight(lax.floor(mean - whole + chance)) + lax.log((2.83 + 5.1 / width) * spread)
    many = _transformed(key, mean, (0.0248 * width - 0.0873 + 0.01 * chance, width, 0.5),
                        lambda step: log_weight(step) - height)
    hazard = lax.abs(lax.log1p(-rarer))
    counts = jnp.where(few, _events(key, jnp.where(few, trials, 0), lambda wait: lax.ceil(wait / hazard)), many)
    return jnp.where(chances > 0.5, trials - counts, counts)
