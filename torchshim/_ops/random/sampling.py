"""Draws from distributions other than the uniform and the standard normal."""

from __future__ import annotations

import math
import operator
from typing import Any

from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import expect_tensor, new_shape
from torchshim._ops.creation import finish, new_layout
from torchshim._ops.random.factories import normal_draws
from torchshim._ops.random.sources import draw
from torchshim._ops.shapes import views
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.definitions import Array, Operand, Raw, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.generator import Generator
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, alias, is_dual

_OWN_NUMBERS = "A seed fixes the draws, but not to PyTorch's, and what is drawn after them differs too."


def _fill(input: Tensor, law: str, generator: Generator | None, *numbers: float) -> Tensor:
    return primitives.assign(input, draw(law, input._layout, generator, *map(float, numbers)))


def _expect_positive(name: str, what: str, number: float) -> None:
    if number <= 0 or math.isnan(number):
        raise RuntimeError(f"{name} needs a positive {what}, not {number}")


def _expect_floating(name: str, input: Tensor, error: type[Exception] = NotImplementedError) -> None:
    if not expect_tensor(name, input).dtype.is_floating_point:
        raise error(f"{name} is not implemented for {input.dtype}; it needs a floating dtype")


@kernel(None, elementwise=True)
def _bernoulli(units: Raw, p: Raw, dtype: Any) -> Array:
    p = lax.stop_gradient(cast(p, units.dtype))
    require((p >= 0) & (p <= 1), RuntimeError, "bernoulli needs probabilities from 0 to 1, not {}", p)
    return cast(units < p, dtype)


def _trials(like: Tensor, p: Any, generator: Generator | None) -> Tensor:
    """Zeros and ones with the shape, dtype and strides of `like`."""
    layout = like._layout
    if not isinstance(p, Tensor):
        if not 0 <= p <= 1:
            raise RuntimeError(f"bernoulli needs a probability from 0 to 1, not {p}")
        return draw("trials", layout, generator, float(p))
    _expect_floating("bernoulli", p)
    precision = dtypes.float64 if p.dtype is dtypes.float64 else dtypes.float32
    units = draw("uniform", new_layout(layout.shape, precision, like, memory_format=None), generator, 0, 1)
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
        raise RuntimeError(f"multinomial takes a vector or a matrix of weights, not {input.ndim} dimensions")
    classes = input.shape[-1]
    if count <= 0 or not classes or count > classes and not replacement:
        raise RuntimeError(f"cannot sample {count} of {classes} categories {'with' if replacement else 'without'} "
                           "replacement")
    if classes > 1 << 24:
        raise RuntimeError(f"multinomial takes at most 2**24 categories, not {classes}")
    return draw("categories", new_layout((*input.shape[:-1], count), dtypes.int64, input), generator, input,
                bool(replacement))


@public(TENSOR)
def exponential_(input: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from the exponential distribution of rate `lambd`."""
    _expect_floating("exponential_", input, RuntimeError)
    _expect_positive("exponential_", "lambd", lambd)
    return _fill(input, "exponential", generator, lambd)


@public(TENSOR)
def cauchy_(input: Tensor, median: float = 0, sigma: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from a Cauchy distribution."""
    _expect_floating("cauchy_", input, RuntimeError)
    _expect_positive("cauchy_", "sigma", sigma)
    return _fill(input, "cauchy", generator, median, sigma)


@public(TENSOR)
def geometric_(input: Tensor, p: float, *, generator: Generator | None = None) -> Tensor:
    """Fill with the number of trials up to the first success, where each succeeds with probability `p`."""
    if not 0 < p < 1:
        raise RuntimeError(f"geometric_ needs a probability strictly between 0 and 1, not {p}")
    if input.dtype.is_complex or input.dtype is dtypes.bool_:
        raise NotImplementedError(f"geometric_ is not implemented for {input.dtype}")
    return _fill(input, "geometric", generator, p)


@public(TENSOR)
def log_normal_(input: Tensor, mean: float = 1, std: float = 2, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws whose logarithms are normal with this mean and standard deviation."""
    _expect_floating("log_normal_", input)
    _expect_positive("log_normal_", "std", std)
    return _fill(input, "log_normal", generator, mean, std)


@kernel(None, elementwise=True)
def _normal(noise: Raw, mean: Operand, std: Operand) -> Array:
    require(std >= 0, RuntimeError, "normal needs a std of zero or more, not {}", std)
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
        raise RuntimeError(f"normal needs a real std, not one of {std.dtype}")
    layout = new_layout(broadcast_shapes([item._layout.shape for item in tensors]), like=tensors[0])
    scale, std = (1.0, std) if isinstance(std, Tensor) else (float(std), 1.0)
    return _normal(normal_draws(layout, 0, scale, generator), mean, std)


@kernel(None, elementwise=True)
def _with_slope(sample: Raw, parameter: Raw, slope: Operand) -> Array:
    return sample + cast(slope, sample.dtype) * (parameter - lax.stop_gradient(parameter))


def _per_element(name: str, law: str, generator: Generator | None, *parameters: Tensor) -> Tensor:
    for item in parameters:
        _expect_floating(name, item)
    layout = new_layout(broadcast_shapes([item._layout.shape for item in parameters]), like=parameters[0])
    return draw(law, layout, generator, *parameters)


@public(TORCH, differences=_OWN_NUMBERS)
def poisson(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A Poisson draw for each rate in `input`."""
    result = _per_element("poisson", "poisson", generator, input)
    return _with_slope(result, input, 0.0) if mode.grad and edge_of(input) else result


@public(TORCH, differences=_OWN_NUMBERS)
def binomial(count: Tensor, prob: Tensor, generator: Generator | None = None) -> Tensor:
    """The number of successes in `count` trials that each succeed with probability `prob`."""
    if count.dtype is not prob.dtype or not count.dtype.is_floating_point:
        raise ValueError(f"binomial needs count and prob of one floating dtype, not {count.dtype} and {prob.dtype}")
    return _per_element("binomial", "binomial", generator, count, prob)


@public(TORCH)
def _standard_gamma(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the gamma distribution of rate 1 for each shape in `input`, with a gradient for the shape."""
    result = _per_element("_standard_gamma", "gamma", generator, input)
    if not (mode.grad and edge_of(input) or is_dual(input)):
        return result
    return _with_slope(result, input, _standard_gamma_grad(input, result))


@public(TORCH)
def _standard_gamma_grad(input: Tensor, output: Tensor) -> Tensor:
    """The derivative of the gamma draws `output` by their shapes `input`."""
    return _per_element("_standard_gamma_grad", "gamma_slope", None, input, output)


@public(TORCH)
def _sample_dirichlet(input: Tensor, generator: Generator | None = None) -> Tensor:
    """A draw from the Dirichlet distribution for each row of concentrations in `input`."""
    return _per_element("_sample_dirichlet", "dirichlet", generator, input)
