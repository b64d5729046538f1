"""Draws from distributions other than the uniform and the standard normal."""

from __future__ import annotations

import importlib
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import expect_tensor, new_shape
from torchshim._ops.creation import finish, from_host, new_layout
from torchshim._ops.random import drawn, normal_draws
from torchshim._ops.shapes import views
from torchshim._tensor import dtypes, generator as streams, primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.definitions import Array, Operand, Raw, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.generator import Generator, stream_for
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, alias, host_array
from torchshim._tensor.type_info import finfo

_OWN_NUMBERS = "A seed fixes the draws, but not to PyTorch's, and what is drawn after them differs too."


def _stream(like: Tensor, generator: Generator | None) -> Generator:
    return stream_for(like._layout.spec.device, generator)


def _units(like: Tensor, generator: Generator | None, count: int) -> np.ndarray:
    return streams.uniform(_stream(like, generator), count, dtypes.float64)


def _fill(input: Tensor, draw: Callable[[int], np.ndarray]) -> Tensor:
    return primitives.assign(input, drawn(input._layout, draw))


def _expect_floating(name: str, input: Tensor, error: type[Exception] = NotImplementedError) -> None:
    if not expect_tensor(name, input).dtype.is_floating_point:
        raise error(f"{name} is not implemented for {input.dtype}; it needs a floating dtype")


@kernel(None, elementwise=True)
def _bernoulli(units: Raw, p: Raw, dtype: Any) -> Array:
    p = lax.stop_gradient(cast(p, units.dtype))
    require((p >= 0) & (p <= 1), RuntimeError, "bernoulli expects every probability to be in [0, 1], but got {}", p)
    return cast(units < p, dtype)


def _trials(like: Tensor, p: Any, generator: Generator | None) -> Tensor:
    """Zeros and ones with the shape, dtype and strides of `like`."""
    layout = like._layout
    if not isinstance(p, Tensor):
        if not 0 <= p <= 1:
            raise RuntimeError(f"bernoulli_ expects p to be in [0, 1], but got p={p}")
        return drawn(layout, lambda count: _units(like, generator, count) < p)
    _expect_floating("bernoulli", p)
    precision = dtypes.float64 if p.dtype is dtypes.float64 else dtypes.float32
    units = drawn(new_layout(layout.shape, precision, like, memory_format=None),
                  lambda count: streams.uniform(_stream(like, generator), count, precision))
    return _bernoulli(units, views.expand(primitives.move(p, layout.spec.device), layout.shape), layout.dtype)


@public(TORCH, TENSOR)
def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """Ones with the probabilities in `input`, or with the one probability `p`, and otherwise zeros."""
    like = expect_tensor("bernoulli", input)
    if not like._layout.contiguous:
        like = views.contiguous(alias(input))
    return _trials(like, input if p is None else p, generator)


@public(TENSOR)
def bernoulli_(input: Tensor, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with probability `p`, and otherwise zeros."""
    return primitives.assign(input, _trials(input, p, generator))


@public(TORCH, TENSOR, exact_out=True)
def multinomial(input: Tensor, num_samples: int, replacement: bool = False, *,
                generator: Generator | None = None) -> Tensor:
    """Indices drawn in proportion to the weights in a vector, or in each row of a matrix."""
    _expect_floating("multinomial", input, RuntimeError)
    count = operator.index(num_samples)
    if input.ndim not in (1, 2):
        raise RuntimeError(f"prob_dist must be 1 or 2 dim, but has {input.ndim}")
    classes = input.shape[-1]
    if count <= 0 or not classes or count > classes and not replacement:
        raise RuntimeError(f"cannot sample {count} of {classes} categories {'with' if replacement else 'without'} "
                           "replacement")
    if classes > 1 << 24:
        raise RuntimeError(f"number of categories cannot exceed 2^24, but is {classes}")

    def compute() -> np.ndarray:
        weights = host_array(input, "multinomial").reshape(-1, classes)
        wide = weights.astype(np.float32) if weights.itemsize < 4 else weights
        if not (np.isfinite(wide) & (wide >= 0)).all():
            raise RuntimeError("probability tensor contains either `inf`, `nan` or element < 0")
        if not wide.any(axis=1).all():
            raise RuntimeError("invalid multinomial distribution (sum of probabilities <= 0)")
        if replacement and count > 1:
            totals = np.cumsum(wide, axis=1)
            return np.array([np.searchsorted(row / row[-1], _units(input, generator, count)) for row in totals])
        # A race: the category whose exponential waiting time ends first is drawn first.
        waits = (-np.log1p(-_units(input, generator, weights.size))).astype(weights.dtype).reshape(weights.shape)
        speeds = np.where(wide > 0, (weights / waits).astype(wide.dtype), -1)
        return speeds.argmax(axis=1) if count == 1 else np.argsort(-speeds, axis=1, kind="stable")[:, :count]

    return from_host(new_layout((*input.shape[:-1], count), dtypes.int64, input), compute)


@public(TENSOR)
def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the exponential distribution of rate `lambd`."""
    _expect_floating("exponential_", input, RuntimeError)
    if lambd <= 0 or math.isnan(lambd):
        raise RuntimeError(f"exponential_ expects lambda > 0.0, but found lambda={lambd}")
    return _fill(input, lambda count: -1 / float(lambd) * np.log1p(-_units(input, generator, count)))


@public(TENSOR)
def cauchy_(input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from a Cauchy distribution."""
    _expect_floating("cauchy_", input, RuntimeError)
    if sigma <= 0 or math.isnan(sigma):
        raise RuntimeError(f"cauchy_ expects sigma > 0.0, but found sigma={sigma}")
    return _fill(input, lambda count: float(median) + float(sigma) * np.tan(
        math.pi * (_units(input, generator, count) - 0.5)))


@public(TENSOR)
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials up to the first success, where each succeeds with probability `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_ expects p to be in (0, 1), but got p={p}")
    if input.dtype.is_complex or input.dtype is dtypes.bool_:
        raise NotImplementedError(f"geometric_ is not implemented for {input.dtype}")
    return _fill(input, lambda count: np.ceil(np.log(_units(input, generator, count)) / math.log1p(-p)))


@public(TENSOR)
def log_normal_(input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws whose logarithms are normal with this mean and standard deviation."""
    _expect_floating("log_normal_", input)
    if std <= 0 or math.isnan(std):
        raise RuntimeError(f"log_normal_ expects std > 0.0, but found std={std}")
    return _fill(input, lambda count: np.exp(
        streams.normal(_stream(input, generator), count, dtypes.float64, False) * float(std) + float(mean)))


@kernel(None, elementwise=True)
def _normal(noise: Raw, mean: Operand, std: Operand) -> Array:
    require(std >= 0, RuntimeError, "normal expects all elements of std >= 0.0, but found {}", std)
    return lax.stop_gradient(noise * cast(std, noise.dtype) + cast(mean, noise.dtype))


@public(TORCH)
def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Generator | None = None,
           requires_grad: bool = False, **options: Any) -> Tensor:
    """Normal draws: one for each element of the tensors `mean` and `std`, or a tensor of `size` for two numbers."""
    tensors = [item for item in (mean, std) if isinstance(item, Tensor)]
    if size is not None:
        layout = new_layout(new_shape((size,)), **options)
        return finish(normal_draws(layout, float(mean), float(std), generator), requires_grad)
    if not tensors or options or requires_grad:
        raise TypeError("normal() takes a tensor for mean or std, or else two numbers and a size. Only the latter form "
                        "takes dtype, device and requires_grad.")
    if isinstance(std, Tensor) and std.dtype.is_complex:
        raise RuntimeError("normal expects standard deviation to be non-complex")
    layout = new_layout(broadcast_shapes([item._layout.shape for item in tensors]), like=tensors[0])
    scale, std = (1.0, std) if isinstance(std, Tensor) else (float(std), 1.0)
    return _normal(normal_draws(layout, 0, scale, generator), mean, std)


@kernel(None, elementwise=True)
def _with_slope(sample: Raw, parameter: Raw, slope: Operand) -> Array:
    return sample + cast(slope, sample.dtype) * (parameter - lax.stop_gradient(parameter))


def _per_element(name: str, parameters: list[Tensor], generator: Generator | None,
                 draw: Callable[..., np.ndarray]) -> Tensor:
    """`draw(sampler, *parameters)`, where NumPy's samplers take their bits from our stream."""
    for item in parameters:
        _expect_floating(name, item)
    sampler = np.random.Generator(_stream(parameters[0], generator)._bits)
    layout = new_layout(broadcast_shapes([item._layout.shape for item in parameters]), like=parameters[0])
    return from_host(layout, lambda: draw(sampler, *(host_array(item, name).astype(np.float64) for item in parameters)))


@public(TORCH, differences=_OWN_NUMBERS)
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A Poisson draw for each rate in `input`."""

    def draw(sampler: np.random.Generator, rates: np.ndarray) -> np.ndarray:
        if not ((rates >= 0) & (rates < 2.0 ** 62)).all():
            raise RuntimeError("invalid Poisson rate, expected rate to be non-negative and below 2^62")
        return sampler.poisson(rates)

    result = _per_element("poisson", [input], generator, draw)
    return _with_slope(result, input, 0.0) if mode.grad and edge_of(input) else result


@public(TORCH, differences=_OWN_NUMBERS)
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The number of successes in `count` trials that each succeed with probability `prob`."""
    if count.dtype is not prob.dtype or not count.dtype.is_floating_point:
        raise ValueError(f"binomial needs count and prob of one floating dtype, not {count.dtype} and {prob.dtype}")

    def draw(sampler: np.random.Generator, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
        known = np.isfinite(trials) & ~np.isnan(chance)
        drawable = np.where(known, trials, 0).clip(0, 2.0 ** 62).astype(np.int64)
        return np.where(known, sampler.binomial(drawable, np.where(known, chance, 0).clip(0, 1)), np.nan)

    return _per_element("binomial", [count, prob], generator, draw)


def _gamma_draws(sampler: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
    return np.where(shapes >= 0, sampler.standard_gamma(np.where(shapes >= 0, shapes, 1)), np.nan)


def _gamma_slope(shapes: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """How a sample moves with the shape when its quantile stays: -(dF/dshape) / density, from the nearer tail."""
    special = importlib.import_module("scipy.special")
    step = 1e-5 * np.minimum(shapes, np.sqrt(shapes))
    below = special.gammainc(shapes - step, samples) - special.gammainc(shapes + step, samples)
    above = special.gammaincc(shapes + step, samples) - special.gammaincc(shapes - step, samples)
    log_density = (shapes - 1) * np.log(samples) - samples - special.gammaln(shapes)
    return np.nan_to_num(np.where(samples < shapes, below, above) / (2 * step) * np.exp(-log_density))


@public(TORCH)
def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the gamma distribution of rate 1 for each shape in `input`, with a gradient for the shape."""
    least = finfo(input.dtype).tiny if input.dtype.is_floating_point else 0
    result = _per_element("_standard_gamma", [input], generator,
                          lambda sampler, shapes: np.maximum(_gamma_draws(sampler, shapes), least))
    if not (mode.grad and edge_of(input)):
        return result
    return _with_slope(result, input, _standard_gamma_grad(input, result))


@public(TORCH)
def _standard_gamma_grad(input: Tensor, output: Tensor) -> Tensor:
    """The derivative of the gamma draws `output` by their shapes `input`."""
    return _per_element("_standard_gamma_grad", [input, output], None, lambda _, *arrays: _gamma_slope(*arrays))


@public(TORCH)
def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the Dirichlet distribution for each row of concentrations in `input`."""

    def draw(sampler: np.random.Generator, shapes: np.ndarray) -> np.ndarray:
        # In logarithms, since every gamma draw of a row of small concentrations can underflow.
        logs = np.log(_gamma_draws(sampler, shapes + 1)) + np.log1p(-sampler.random(shapes.shape)) / shapes
        weights, limits = np.exp(logs - logs.max(-1, keepdims=True)), finfo(input.dtype)
        return (weights / weights.sum(-1, keepdims=True)).clip(limits.tiny, 1 - limits.eps / 2)

    return _per_element("_sample_dirichlet", [input], generator, draw)
