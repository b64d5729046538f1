"""Draws that an accelerator makes itself, as recorded kernels.

The key and the parameters are inputs, so a loop records the same graph in every round. Only results of 64 bits, and
integers beyond 32, are computed in 64 bits.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import Kernel, require, trace_kernel
from torchshim._engine.ir.values import Spec, from_host
from torchshim._engine.runtime import recorder
from torchshim._ops.random import rejection
from torchshim._ops.random.keys import Key
from torchshim._ops.random.refusals import BAD_RATE, BAD_WEIGHT, LARGEST_COUNT, NO_WEIGHT
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array
from torchshim._tensor.generator import Generator
from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor, alias, value_of, wrap

# From a key of the result's shape, the result's real dtype and the parameters, to the draws in any dtype.
Law = Callable[..., Array]
Source = Callable[..., Tensor]


def _real(dtype: np.dtype) -> np.dtype:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def _wide(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float64 if _real(dtype).itemsize == 8 else np.float32)


@functools.lru_cache(maxsize=4096)
def _kernel(law: Law, result: Spec, inputs: tuple[Spec, ...]) -> Kernel:
    def function(high: Array, low: Array, *parameters: Array) -> list[Array]:
        real, paired = _real(result.dtype), result.dtype.kind == "c" and law in (_uniform, _normal)
        draws = law(Key(high, low, (2,) * paired + result.shape), real, *parameters)
        return [lax.complex(draws[0], draws[1]) if paired else cast(draws, result.dtype)]

    return trace_kernel(law.__name__.strip("_"), function, inputs, result.device)


def _recorded(law: Law, layout: Layout, key: Sequence[int], *parameters: Any) -> Tensor:
    """The parameters are tensors, NumPy scalars, or numbers that take the precision of the computation."""
    spec = layout.spec
    values = [from_host(np.uint32(word)) for word in key]
    if mode.keyed:
        values = list(map(value_of, mode.keyed.mixed(list(map(wrap, values)))))
    for item in parameters:
        if isinstance(item, Tensor):
            values.append(value_of(primitives.move(alias(item), spec.device)))
        else:
            with np.errstate(over="ignore"):
                values.append(from_host(item if isinstance(item, np.generic) else _wide(spec.dtype).type(item)))
    (result,) = recorder.record(_kernel(law, spec, tuple(value.spec for value in values)), values)
    return wrap(result, layout.plain if layout.dense else None)


def _source(law: Law) -> Source:
    return lambda layout, generator, *parameters: _recorded(law, layout, generator._state.next_key(), *parameters)


def _uniform(key: Key, dtype: np.dtype, low: Array, high: Array) -> Array:
    draws = cast(low + key.units(low.dtype)[0] * (high - low), dtype)
    return jnp.where(draws < cast(high, dtype), draws, cast(low, dtype))  # rounding can reach the upper bound


def _normal(key: Key, _: np.dtype, mean: Array, std: Array) -> Array:
    return mean + std * key.normal(mean.dtype)


def _log_normal(key: Key, dtype: np.dtype, mean: Array, std: Array) -> Array:
    return lax.exp(_normal(key, dtype, mean, std))


def _trials(key: Key, _: np.dtype, p: Array) -> Array:
    return key.units(p.dtype)[0] < p


def _exponential(key: Key, dtype: np.dtype, rate: Array) -> Array:
    least = max(float(jnp.finfo(dtype).smallest_subnormal), float(np.finfo(rate.dtype).tiny))
    return jnp.where(rate < np.inf, jnp.maximum(key.exponential(rate.dtype) / rate, least), 0)  # users divide by them


def _cauchy(key: Key, _: np.dtype, median: Array, sigma: Array) -> Array:
    unit, side = key.units(median.dtype)
    return median + jnp.where(side < 0.5, sigma, -sigma) / lax.tan(math.pi / 2 * unit)


def _geometric(key: Key, _: np.dtype, p: Array) -> Array:
    return jnp.maximum(lax.ceil(key.exponential(p.dtype) / -lax.log1p(-p)), 1)


def _integers(key: Key, _: np.dtype, low: Array, span: Array) -> Array:
    return low + lax.bitcast_convert_type(key.below(span), low.dtype)


def _permutation(key: Key, _: np.dtype) -> Array:
    (size,) = key.shape
    return lax.sort((*key.words(4), lax.iota(np.int32 if size < 1 << 31 else np.int64, size)), num_keys=2)[2]


uniform, normal, log_normal = _source(_uniform), _source(_normal), _source(_log_normal)
exponential, cauchy, geometric = _source(_exponential), _source(_cauchy), _source(_geometric)
permutation = _source(_permutation)


def trials(layout: Layout, generator: Generator, p: float) -> Tensor:
    """Ones with probability `p`, and otherwise zeros."""
    return _source(_trials)(layout, generator, p if layout.dtype.is_floating_point else np.float32(p))


def integers(layout: Layout, generator: Generator, low: int, high: int) -> Tensor:
    """Integers from [low, high)."""
    start = next((kind for kind in (np.int32, np.uint32, np.int64, np.uint64)
                  if np.iinfo(kind).min <= low and high - 1 <= np.iinfo(kind).max), None)
    if start is None:
        raise ValueError(f"the range [{low}, {high}) does not fit in 64 bits")
    bits = np.iinfo(start).bits
    return _source(_integers)(layout, generator, start(low), np.dtype(f"uint{bits}").type((high - low) % (1 << bits)))


def natural_numbers(layout: Layout, generator: Generator, high: int) -> Tensor:
    """Integers below the dtype's own limit, `high`."""
    return integers(layout, generator, 0, high)


def _weights(input: Array) -> Array:
    """Checked weights, of which the largest in each row is 1, so that no sum overflows."""
    weights = cast(input, _wide(input.dtype))
    require(jnp.isfinite(weights) & (weights >= 0), RuntimeError, BAD_WEIGHT)
    require((weights != 0).any(-1), RuntimeError, NO_WEIGHT)
    return weights / weights.max(-1, keepdims=True)


def _multinomial(key: Key, _: np.dtype, input: Array) -> Array:
    weights = _weights(input)
    # A parallel sum may step up or down at a weight of zero.
    totals = lax.cummax(jnp.where(weights > 0, weights.cumsum(-1), 0), weights.ndim - 1)
    search = jnp.searchsorted if weights.ndim == 1 else jax.vmap(jnp.searchsorted)
    return search(totals, key.units(weights.dtype)[0] * totals[..., -1:])


def _multinomial_race(key: Key, _: np.dtype, input: Array) -> Array:
    """The category whose exponential waiting time ends first is drawn first."""
    weights, count = _weights(input), key.shape[-1]
    speeds = lax.log(weights) - lax.log(key._replace(shape=weights.shape).exponential(weights.dtype))
    return lax.argmax(speeds, speeds.ndim - 1, np.int32)[..., None] if count == 1 else lax.top_k(speeds, count)[1]


def categories(layout: Layout, generator: Generator, input: Tensor, replacement: bool) -> Tensor:
    """Indices in proportion to each row of weights."""
    law = _multinomial if replacement and layout.shape[-1] > 1 else _multinomial_race
    return _source(law)(layout, generator, input)


def _poisson(key: Key, dtype: np.dtype, input: Array) -> Array:
    rates = cast(input, _wide(dtype))
    valid = (rates >= 0) & (rates < LARGEST_COUNT)
    require(valid, RuntimeError, BAD_RATE)
    return rejection.poisson(key, jnp.where(valid, rates, 0))


def _binomial(key: Key, dtype: np.dtype, count: Array, prob: Array) -> Array:
    count, prob = jnp.broadcast_arrays(cast(count, _wide(dtype)), cast(prob, _wide(dtype)))
    known = jnp.isfinite(count) & ~jnp.isnan(prob)
    draws = rejection.binomial(key, lax.floor(jnp.where(known, count, 0).clip(0, LARGEST_COUNT)),
                               jnp.where(known, prob, 0).clip(0, 1))
    return jnp.where(known, draws, np.nan)


def _gamma(key: Key, dtype: np.dtype, input: Array) -> Array:
    base, exponent = rejection.gamma(key, cast(input, _wide(dtype)))
    return jnp.maximum(base * lax.exp(exponent), float(jnp.finfo(dtype).tiny))


def _dirichlet(key: Key, dtype: np.dtype, input: Array) -> Array:
    base, exponent = rejection.gamma(key, cast(input, _wide(dtype)))
    weights, limits = base * lax.exp(exponent - exponent.max(-1, keepdims=True)), jnp.finfo(dtype)
    return (weights / weights.sum(-1, keepdims=True)).clip(float(limits.tiny), 1 - float(limits.epsneg))


poisson, binomial, gamma, dirichlet = _source(_poisson), _source(_binomial), _source(_gamma), _source(_dirichlet)


def _gamma_slope(_: Key, dtype: np.dtype, input: Array, output: Array) -> Array:
    shapes, draws = jnp.broadcast_arrays(cast(input, _wide(dtype)), cast(output, _wide(dtype)))
    # The series loses digits, and takes longer, as the shape grows. The expansion is off by about shape ** -1.5.
    large, excess = shapes > np.finfo(shapes.dtype).eps ** -0.4, (draws - shapes) / shapes
    expansion = jnp.where(excess == 0, 1, (1 + excess) * lax.log1p(excess) / excess) * (1 + 1 / (6 * shapes))
    # pylint: disable-next=missing-kwoa  # JAX's decorator supplies it
    series = lax.random_gamma_grad(jnp.where(large, 1, shapes), jnp.where(large, 1, draws))
    return jnp.nan_to_num(jnp.where(large, expansion, series))


def gamma_slope(layout: Layout, _: Generator, input: Tensor, output: Tensor) -> Tensor:
    """The derivative of gamma draws by their shapes. It draws nothing."""
    return _recorded(_gamma_slope, layout, (0, 0), input, output)


@functools.cache
def _truncation(ample: bool) -> Law:
    def trunc_normal(key: Key, _: np.dtype, *numbers: Array) -> Array:
        mean, scale, near, far, low, high = numbers
        return (mean + scale * rejection.truncated_normal(key, near, far, ample)).clip(low, high)

    return trunc_normal


def truncated_normal(layout: Layout, generator: Generator, normal_law: tuple[float, float],
                     bounds: tuple[float, float], ample: bool) -> Tensor:
    """Draws of a mean and a std, within bounds. `ample` says that those hold a good part of the mass."""
    (mean, std), (low, high) = normal_law, bounds
    scale = std if mean - low <= high - mean else -std
    near, far = sorted((item - mean) / scale for item in bounds)
    return _source(_truncation(ample))(layout, generator, mean, scale, near, far, low, high)
