"""Random tensors. They are drawn on the host, from their device's stream. The CPU's is PyTorch's."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._catalog.records import common
from torchshim._ops.arguments import new_shape
from torchshim._ops.creation import checked_number, factory, finish, from_host, new_layout
from torchshim._tensor import dtypes, generator as streams, primitives
from torchshim._tensor.generator import Generator, default_generator, stream_for
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.publish import TENSOR, TORCH, export, public
from torchshim._tensor.tensor import Tensor
from torchshim._tensor.type_info import finfo

common(TORCH, "One seed gives PyTorch's CPU numbers for `rand`, `randn`, `randint`, `randperm`, `uniform_`, `normal_` "
       "and `random_`, and for `normal`, `bernoulli`, `multinomial`, `exponential_`, `cauchy_`, `geometric_` and "
       "`log_normal_`, on the CPU (to within rounding). Dropout masks differ from PyTorch's, and so does what is "
       "drawn after one. Each accelerator has a stream of its own, whose numbers are not PyTorch's.")

export(TORCH, "Generator", Generator)
export(TORCH, "default_generator", default_generator)


def drawn(layout: Layout, draw: Callable[[int], np.ndarray]) -> Tensor:
    """A tensor of `draw(count)`, laid down in the order of the layout's memory."""
    order = sorted(range(len(layout.shape)), key=lambda axis: -layout.strides[axis])

    def compute() -> np.ndarray:
        return draw(layout.spec.size).reshape([layout.shape[axis] for axis in order]).transpose(np.argsort(order))

    return from_host(layout if layout.dense else contiguous_layout(layout.spec), compute)


def _inexact(name: str, layout: Layout, draw: Callable[[int, dtypes.dtype], np.ndarray]) -> Tensor:
    dtype = layout.dtype
    if dtype.is_complex:
        return drawn(layout, lambda count: draw(2 * count, dtype.to_real()).astype(dtype.to_real()._numpy).view(
            dtype._numpy))
    if not dtype.is_floating_point:
        raise NotImplementedError(f"{name} is not implemented for {dtype}; it needs a floating dtype")
    return drawn(layout, lambda count: draw(count, dtype))


def _uniform(layout: Layout, low: float, high: float, generator: Generator | None) -> Tensor:
    if not low <= high or math.isinf(high - low):
        raise RuntimeError(f"uniform_ expects to return a [from, to) range, but found from={low} and to={high}")

    def draw(count: int, dtype: dtypes.dtype) -> np.ndarray:
        unit = streams.uniform(stream_for(layout.spec.device, generator), count, dtype)
        if (low, high) == (0, 1) and dtype.itemsize > 2:
            return unit
        start, stop = np.array([low, high]).astype(unit.dtype)
        # In float64, so that the product and the sum are rounded together, as by PyTorch's fused instruction.
        result = (unit * np.float64(stop - start) + np.float64(start)).astype(dtype._numpy)
        result[result == stop.astype(dtype._numpy)] = start
        return result

    return _inexact("uniform_", layout, draw)


def normal_draws(layout: Layout, mean: float, std: float, generator: Generator | None) -> Tensor:
    """A tensor of draws from one normal distribution."""
    if not std >= 0:
        raise RuntimeError(f"normal expects std >= 0.0, but found std {std}")
    scale = std / math.sqrt(2) if layout.dtype.is_complex else std
    return _inexact("normal_", layout, lambda count, dtype: streams.normal(
        stream_for(layout.spec.device, generator), count, dtype, layout.contiguous) * scale + mean)


def _integers(layout: Layout, low: int, high: int, generator: Generator | None) -> Tensor:
    low, high, dtype = operator.index(low), operator.index(high), layout.dtype
    if low >= high:
        raise RuntimeError(f"random_ expects 'from' to be less than 'to', but got from={low} >= to={high}")
    if dtype._numpy.kind in "iub":
        least, most = (0, 1) if dtype is dtypes.bool_ else (np.iinfo(dtype._numpy).min, np.iinfo(dtype._numpy).max)
        if low < least or high - 1 > most:
            raise RuntimeError(f"the range [{low}, {high}) is out of bounds for {dtype}")
    start = 0 if high - low == 1 << 64 else low  # the whole range takes the bits as they are
    stream = stream_for(layout.spec.device, generator)
    return drawn(layout, lambda count: streams.integers(stream, count, high - low).view(np.int64) + start)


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
    stream = stream_for(input._layout.spec.device, generator)
    words = streams.words64 if dtype.itemsize == 8 else streams.words32
    return primitives.assign(input, drawn(input._layout, lambda count: (
        words(stream, count) % np.uint64(high - low)).view(np.int64) + low))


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
    return from_host(layout, lambda: streams.permutation(stream_for(layout.spec.device, generator), layout.shape[0]),
                     requires_grad)


@public(TORCH)
def manual_seed(seed: int) -> Generator:  # pylint: disable=redefined-outer-name
    """Restart the default stream of every device, and return the CPU's."""
    streams.seed_accelerators(int(seed))
    return default_generator.manual_seed(int(seed))


@public(TORCH)
def seed() -> int:
    """Restart the default stream of every device from an unpredictable seed, and return that."""
    return manual_seed(default_generator.seed()).initial_seed()


@public(TORCH)
def initial_seed() -> int:
    """The seed that the CPU's default stream started from."""
    return default_generator.initial_seed()


@public(TORCH)
def get_rng_state() -> Tensor:
    """The state of the CPU's default stream."""
    return default_generator.get_state()


@public(TORCH)
def set_rng_state(new_state: Tensor) -> None:
    """Go on from a state that `get_rng_state` gave."""
    default_generator.set_state(new_state)
