"""Draws that the host makes at the call, from a Mersenne Twister. They are PyTorch's where NumPy's are not used."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable

import numpy as np

from torchshim._ops.creation import from_host
from torchshim._ops.random.refusals import BAD_RATE, BAD_WEIGHT, LARGEST_COUNT, NO_WEIGHT
from torchshim._tensor import dtypes, twister
from torchshim._tensor.generator import Generator
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.tensor import Tensor, host_array
from torchshim._tensor.type_info import finfo


def _drawn(layout: Layout, draw: Callable[[int], np.ndarray]) -> Tensor:
    """A tensor of `draw(count)`, laid down in the order of the layout's memory."""
    if layout.contiguous:
        return from_host(layout, lambda: draw(layout.spec.size))
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])

    def compute() -> np.ndarray:
        return draw(layout.spec.size).reshape([layout.shape[axis] for axis in order]).transpose(np.argsort(order))

    return from_host(layout if layout.dense else contiguous_layout(layout.spec), compute)


def _inexact(layout: Layout, draw: Callable[[int, dtypes.dtype], np.ndarray]) -> Tensor:
    dtype = layout.dtype
    if dtype.is_complex:
        return _drawn(layout, lambda count: draw(2 * count, dtype.to_real()).astype(dtype.to_real()._numpy).view(
            dtype._numpy))
    return _drawn(layout, lambda count: draw(count, dtype))


def _units(generator: Generator, count: int) -> np.ndarray:
    return twister.uniform(generator._state.as_twister(), count, dtypes.float64)


def uniform(layout: Layout, generator: Generator, low: float, high: float) -> Tensor:
    """Draws from [low, high)."""

    def draw(count: int, dtype: dtypes.dtype) -> np.ndarray:
        unit = twister.uniform(generator._state.as_twister(), count, dtype)
        if (low, high) == (0, 1) and dtype.itemsize > 2:
            return unit
        start, stop = np.array([low, high]).astype(unit.dtype)
        result = unit if unit.dtype == dtype._numpy else np.empty(count, dtype._numpy)
        for part, units in zip(twister.chunks(result), twister.chunks(unit)):
            # In float64, so that the product and the sum are rounded together, as by PyTorch's fused instruction.
            part[:] = units * np.float64(stop - start) + np.float64(start)
            part[part == stop.astype(dtype._numpy)] = start
        return result

    return _inexact(layout, draw)


def normal(layout: Layout, generator: Generator, mean: float, std: float) -> Tensor:
    """Normal draws. Each part of a complex number is one."""
    return _inexact(layout, lambda count, dtype: twister.normal(
        generator._state.as_twister(), count, dtype, layout.contiguous) * std + mean)


def integers(layout: Layout, generator: Generator, low: int, high: int) -> Tensor:
    """Integers from [low, high)."""
    start = 0 if high - low == 1 << 64 else low  # the whole range takes the bits as they are
    return _drawn(layout, lambda count: twister.integers(
        generator._state.as_twister(), count, high - low).view(np.int64) + start)


def natural_numbers(layout: Layout, generator: Generator, high: int) -> Tensor:
    """Integers below the dtype's own limit, `high`."""
    words = twister.words64 if layout.dtype.itemsize == 8 else twister.words32
    return _drawn(layout, lambda count: (words(generator._state.as_twister(), count) % np.uint64(high)).view(np.int64))


def permutation(layout: Layout, generator: Generator) -> Tensor:
    """The indices of a vector, shuffled."""
    return from_host(layout, lambda: twister.permutation(generator._state.as_twister(), layout.shape[0]))


def trials(layout: Layout, generator: Generator, p: float) -> Tensor:
    """Ones with probability `p`, and otherwise zeros."""
    return _drawn(layout, lambda count: _units(generator, count) < p)


def exponential(layout: Layout, generator: Generator, rate: float) -> Tensor:
    """Exponential draws."""
    return _drawn(layout, lambda count: -1 / rate * np.log1p(-_units(generator, count)))


def cauchy(layout: Layout, generator: Generator, median: float, sigma: float) -> Tensor:
    """Cauchy draws."""
    return _drawn(layout, lambda count: median + sigma * np.tan(math.pi * (_units(generator, count) - 0.5)))


def geometric(layout: Layout, generator: Generator, p: float) -> Tensor:
    """Numbers of trials up to the first success."""
    return _drawn(layout, lambda count: np.ceil(np.log(_units(generator, count)) / math.log1p(-p)))


def log_normal(layout: Layout, generator: Generator, mean: float, std: float) -> Tensor:
    """The exponentials of normal draws."""
    return _drawn(layout, lambda count: np.exp(
        twister.normal(generator._state.as_twister(), count, dtypes.float64, False) * std + mean))


def categories(layout: Layout, generator: Generator, input: Tensor, replacement: bool) -> Tensor:
    """Indices in proportion to each row of weights."""
    count = layout.shape[-1]

    def compute() -> np.ndarray:
        weights = host_array(input, "multinomial").reshape(-1, input.shape[-1])
        wide = weights.astype(np.float32) if weights.itemsize < 4 else weights
        if not (np.isfinite(wide) & (wide >= 0)).all():
            raise RuntimeError(BAD_WEIGHT)
        if not wide.any(axis=1).all():
            raise RuntimeError(NO_WEIGHT)
        if replacement and count > 1:
            totals = np.cumsum(wide, axis=1)
            return np.array([np.searchsorted(row / row[-1], _units(generator, count)) for row in totals])
        # A race: the category whose exponential waiting time ends first is drawn first.
        waits = (-np.log1p(-_units(generator, weights.size))).astype(weights.dtype).reshape(weights.shape)
        speeds = np.where(wide > 0, (weights / waits).astype(wide.dtype), -1)
        return speeds.argmax(axis=1) if count == 1 else np.argsort(-speeds, axis=1, kind="stable")[:, :count]

    return from_host(layout, compute)


def _per_element(layout: Layout, generator: Generator, draw: Callable[..., np.ndarray], *parameters: Tensor) -> Tensor:
    """`draw(sampler, *parameters)`, where NumPy's samplers take their bits from our stream."""
    return from_host(layout, lambda: draw(np.random.Generator(generator._state.as_twister().bits), *(
        host_array(item, "a draw with tensors for parameters").astype(np.float64) for item in parameters)))


def poisson(layout: Layout, generator: Generator, input: Tensor) -> Tensor:
    """A Poisson draw for each rate."""

    def draw(sampler: np.random.Generator, rates: np.ndarray) -> np.ndarray:
        if not ((rates >= 0) & (rates < LARGEST_COUNT)).all():
            raise RuntimeError(BAD_RATE)
        return sampler.poisson(rates)

    return _per_element(layout, generator, draw, input)


def binomial(layout: Layout, generator: Generator, count: Tensor, prob: Tensor) -> Tensor:
    """A number of successes for each number of trials and probability."""

    def draw(sampler: np.random.Generator, tries: np.ndarray, chance: np.ndarray) -> np.ndarray:
        known = np.isfinite(tries) & ~np.isnan(chance)
        drawable = np.where(known, tries, 0).clip(0, LARGEST_COUNT).astype(np.int64)
        return np.where(known, sampler.binomial(drawable, np.where(known, chance, 0).clip(0, 1)), np.nan)

    return _per_element(layout, generator, draw, count, prob)


def _gamma_draws(sampler: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    return np.where(shapes >= 0, sampler.standard_gamma(np.where(shapes >= 0, shapes, 1)), np.nan)


def gamma(layout: Layout, generator: Generator, input: Tensor) -> Tensor:
    """A positive gamma draw of rate 1 for each shape."""
    least = finfo(input.dtype).tiny
    return _per_element(layout, generator, lambda *arguments: np.maximum(_gamma_draws(*arguments), least), input)


def _gamma_slope(_: np.random.Generator, shapes: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """How a sample moves with the shape when its quantile stays: -(dF/dshape) / density, from the nearer tail."""
    special = importlib.import_module("scipy.special")
    step = 1e-5 * np.minimum(shapes, np.sqrt(shapes))
    below = special.gammainc(shapes - step, samples) - special.gammainc(shapes + step, samples)
    above = special.gammaincc(shapes + step, samples) - special.gammaincc(shapes - step, samples)
    log_density = (shapes - 1) * np.log(samples) - samples - special.gammaln(shapes)
    return np.nan_to_num(np.where(samples < shapes, below, above) / (2 * step) * np.exp(-log_density))


def gamma_slope(layout: Layout, generator: Generator, input: Tensor, output: Tensor) -> Tensor:
    """The derivative of gamma draws by their shapes."""
    return _per_element(layout, generator, _gamma_slope, input, output)


def dirichlet(layout: Layout, generator: Generator, input: Tensor) -> Tensor:
    """A Dirichlet draw for each row of concentrations."""

    def draw(sampler: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
        # In logarithms, since every gamma draw of a row of small concentrations can underflow.
        logs = np.log(_gamma_draws(sampler, shapes + 1)) + np.log1p(-sampler.random(shapes.shape)) / shapes
        weights, limits = np.exp(logs - logs.max(-1, keepdims=True)), finfo(input.dtype)
        return (weights / weights.sum(-1, keepdims=True)).clip(limits.tiny, 1 - limits.eps / 2)

    return _per_element(layout, generator, draw, input)
