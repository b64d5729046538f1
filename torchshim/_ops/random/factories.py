"""Uniform, normal and integer random tensors, new or filled in place."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._catalog.records import common
from torchshim._engine.ir.casts import cast_on_host
from torchshim._ops.arguments import new_shape
from torchshim._ops.creation import checked_number, factory, finish, new_layout
from torchshim._ops.random.sources import draw
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.generator import Generator
from torchshim._tensor.layouts import Layout
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor
from torchshim._tensor.type_info import finfo

common(TORCH, "One seed gives PyTorch's CPU numbers for `rand`, `randn`, `randint`, `randperm`, `uniform_`, `normal_` "
       "and `random_`, and for `normal`, `bernoulli`, `multinomial`, `exponential_`, `cauchy_`, `geometric_` and "
       "`log_normal_`, on the CPU (to within rounding). Dropout masks differ from PyTorch's, and so does what is "
       "drawn after one. Each accelerator draws from a stream of its own, whose numbers are not PyTorch's. A "
       "generator of one device also serves tensors on another, where PyTorch raises.")


def _expect_inexact(name: str, dtype: dtypes.dtype) -> None:
    if not (dtype.is_floating_point or dtype.is_complex):
        raise NotImplementedError(f"{name} is not implemented for {dtype}; it needs a floating dtype")


def _uniform(layout: Layout, low: float, high: float, generator: Generator | None) -> Tensor:
    _expect_inexact("uniform_", layout.dtype)
    if not (low <= high and max(high - low, -low, high) <= finfo(layout.dtype).max):
        raise RuntimeError(f"uniform_ needs ordered bounds that {layout.dtype} can hold, and their distance too, but "
                           f"got from={low} and to={high}")
    return draw("uniform", layout, generator, low, high)


def normal_draws(layout: Layout, mean: float, std: float, generator: Generator | None) -> Tensor:
    """A tensor of draws from one normal distribution."""
    if not std >= 0:
        raise RuntimeError(f"normal needs a std of zero or more, not {std}")
    _expect_inexact("normal_", layout.dtype)
    return draw("normal", layout, generator, mean, std / math.sqrt(2) if layout.dtype.is_complex else std)


def _within_precision(low: int, high: int, dtype: dtypes.dtype) -> tuple[int, int]:
    """The bounds, each moved inwards if a floating dtype would round the integer next to it out of the range."""
    limits = finfo(dtype)
    if max(-low, high - 1) > limits.max:
        raise RuntimeError(f"the range [{low}, {high}) is out of bounds for {dtype}")

    def rounded(item: int) -> int:
        return int(cast_on_host(np.array(float(item)), dtype._numpy))

    def spacing(item: int) -> int:
        return int(limits.eps * 2 ** (item.bit_length() - 1))

    if rounded(low + 1) < low:
        low = rounded(low + 1) + spacing(low + 1)
    return low, high if rounded(high - 1) < high else rounded(high - 1) - spacing(high - 1)


def _integers(layout: Layout, low: int, high: int, generator: Generator | None) -> Tensor:
    low, high, dtype = operator.index(low), operator.index(high), layout.dtype
    if dtype._numpy.kind in "iub":
        least, most = (0, 1) if dtype is dtypes.bool_ else (np.iinfo(dtype._numpy).min, np.iinfo(dtype._numpy).max)
        if low < least or high - 1 > most:
            raise RuntimeError(f"the range [{low}, {high}) is out of bounds for {dtype}")
    start, stop = _within_precision(low, high, dtype) if dtype.is_floating_point and low < high else (low, high)
    if start >= stop:
        raise RuntimeError(f"there is nothing to draw from the range [{low}, {high}) in {dtype}")
    return draw("integers", layout, generator, start, stop)


@public(TENSOR)
def uniform_(input: Tensor, a: float = 0, to: float = 1, *, generator: Generator | None = None,
             **bounds: float) -> Tensor:
    """Fill with draws from the uniform distribution on [from, to)."""
    return primitives.assign(input, _uniform(input._layout, float(_lower_bound(a, bounds)), float(to), generator))


def _lower_bound(given: Any, keywords: dict[str, Any]) -> Any:
    """PyTorch calls this argument `from`, which Python does not allow in a signature."""
    if keywords.keys() - {"from"}:
        raise TypeError(f"unexpected keyword arguments {sorted(keywords.keys() - {'from'})}")
    return keywords.get("from", given)


@public(TENSOR)
def normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with draws from a normal distribution."""
    return primitives.assign(input, normal_draws(input._layout, float(mean), float(std), generator))


@public(TENSOR)
def random_(input: Tensor, a: int | None = None, to: Any = ..., *, generator: Generator | None = None,
            **bounds: int) -> Tensor:
    """Fill with integers from [from, to). A single bound is `to`; None means up to the largest that the dtype holds."""
    dtype = input.dtype
    low, high = (0, a) if to is ... and not bounds else (_lower_bound(a or 0, bounds), None if to is ... else to)
    if high is not None:
        return primitives.assign(input, _integers(input._layout, low, high, generator))
    digits = {dtypes.float64: 53, dtypes.float32: 24, dtypes.float16: 11, dtypes.bfloat16: 8}.get(dtype)
    high = 2 if dtype is dtypes.bool_ else (1 << digits) + 1 if digits else np.iinfo(dtype._numpy).max + 1
    if to is not ... or bounds:
        return primitives.assign(input, _integers(input._layout, low, high, generator))
    return primitives.assign(input, draw("natural_numbers", input._layout, generator, high))


def _random_factories(name: str, make: Callable[[Layout, float, float, Generator | None], Tensor], law: str) -> None:
    def plain(*sizes: Any, size: Any = None, generator: Generator | None = None, requires_grad: bool = False,
              **options: Any) -> Tensor:
        return finish(make(new_layout(new_shape(sizes, size), **options), 0, 1, generator), requires_grad)

    def like(input: Tensor, *, generator: Generator | None = None, requires_grad: bool = False,
             memory_format: Any = None, **options: Any) -> Tensor:
        layout = new_layout(input._layout.shape, like=input, memory_format=memory_format, **options)
        return finish(make(layout, 0, 1, generator), requires_grad)

    plain.__doc__ = f"Draws from the {law}."
    like.__doc__ = f"Draws from the {law}, by default with the shape, dtype and device of `input`."
    factory(plain, name)
    public(TORCH, name=f"{name}_like")(like)


_random_factories("rand", _uniform, "uniform distribution on [0, 1)")
_random_factories("randn", normal_draws, "standard normal distribution")


@factory
def randint(low: Any = None, high: Any = None, size: Any = None, *, generator: Generator | None = None,
            requires_grad: bool = False, **options: Any) -> Tensor:
    """Integers drawn evenly from [low, high). `low` may be left out, and is then 0."""
    given = [item for item in (low, high, size) if item is not None]
    if len(given) < 2 or not isinstance(given[-1], (tuple, list)):
        raise TypeError("randint() takes (high, size) or (low, high, size), where size is a tuple")
    low, high, size = [0, *given][-3:]
    return finish(_integers(new_layout(new_shape((size,)), dtypes.int64, **options), low, high, generator),
                  requires_grad)


@public(TORCH)
def randint_like(input: Tensor, low: Any = 0, high: Any = None, *, generator: Generator | None = None,
                 requires_grad: bool = False, memory_format: Any = None, **options: Any) -> Tensor:
    """Integers drawn evenly from [low, high), by default with the shape, dtype and device of `input`."""
    layout = new_layout(input._layout.shape, like=input, memory_format=memory_format, **options)
    low, high = (0, low) if high is None else (low, high)
    return finish(_integers(layout, low, high, generator), requires_grad)


@factory
def randperm(n: int, *, generator: Generator | None = None, requires_grad: bool = False, **options: Any) -> Tensor:
    """The integers below `n` in a random order."""
    layout = new_layout(new_shape((n,)), dtypes.int64, **options)
    checked_number(max(layout.shape[0] - 1, 0), layout.dtype)
    if layout.dtype.is_floating_point and layout.shape[0] - 1 > 2 / finfo(layout.dtype).eps:
        raise RuntimeError(f"randperm: {layout.dtype} cannot hold every integer below {n}")
    return finish(draw("permutation", layout, generator), requires_grad)
