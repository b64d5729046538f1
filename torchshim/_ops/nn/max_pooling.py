"""Pooling by maxima (plain, adaptive and fractional), and unpooling."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._catalog.records import constrained
from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.indexing import updates
from torchshim._ops.nn import geometry, maxima
from torchshim._ops.nn.geometry import Sizes, per_axis
from torchshim._ops.shapes import views
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT, FLOATING
from torchshim._tensor.publish import FUNCTIONAL, TORCH, public
from torchshim._tensor.strides import Rule, like_batch, row_major
from torchshim._tensor.tensor import Tensor


def _ordered_in(*counts: int) -> Rule:
    """The strides of an op that keeps the channels last only with these numbers of spatial dimensions."""
    return lambda spec, given: (like_batch(given["count"]) if given["count"] in counts else row_major)(spec, given)


@kernel(EXACT, strides=_ordered_in(1, 2, 3), saves=())
def _max_pool(input: Array, count: int, sizes: Sequence[Any], ceil_mode: bool, with_indices: bool) -> Array:
    if input.dtype.kind in "bc":
        raise NotImplementedError(f"max_pool{count}d is not implemented for torch.{input.dtype}; it needs real numbers")
    axes = geometry.pooling_axes(f"max_pool{count}d", input.shape, count, sizes, ceil_mode)
    if with_indices:
        return maxima.maxima_with_indices(input, [maxima.inner_places(axis) for axis in axes])
    return maxima.window_maxima(input, axes)


@kernel(FLOATING, strides=_ordered_in(1, 2))
def _adaptive_max_pool(input: Array, count: int, output_size: Any, with_indices: bool) -> Array:
    name = f"adaptive_max_pool{count}d"
    counts, sizes = geometry.adaptive_sizes(name, input.shape, count, output_size), input.shape[-count:]
    if 0 in input.shape[1:]:
        raise RuntimeError(f"{name}: only the first dimension may be empty, but the input has size {list(input.shape)}")
    if not with_indices and (axes := geometry.even_axes(sizes, counts)):
        return maxima.window_maxima(input, axes)
    results = maxima.maxima_with_indices(input, [geometry.adaptive_places(*pair)[0] for pair in zip(sizes, counts)])
    return results if with_indices else results[0]


def _fractional_starts(samples: Array, size: int, taps: int, count: int) -> Array:
    """Where the windows of each plane start. The steps between them are a fraction, rounded from a random phase."""
    step = samples.dtype.type(size - taps) / samples.dtype.type(max(count - 1, 1))
    steps, phase = np.arange(count), samples[..., None]
    starts = cast((phase + steps.astype(phase.dtype)) * step, np.int64) - cast(phase * step, np.int64)
    return jnp.where(steps == count - 1, size - taps, starts)


@kernel(dataclasses.replace(FLOATING, widen=False))
def _fractional_max_pool(input: Array, samples: Array, taps: Shape, counts: Shape) -> Array:
    count, name = len(taps), f"fractional_max_pool{len(taps)}d"
    lead, sizes = input.shape[:-count], input.shape[-count:]
    batch = lead[0] if len(lead) == 2 else 1
    if samples.ndim != 3 or samples.shape[0] < batch or samples.shape[1:] != (lead[-1], count):
        raise RuntimeError(f"{name}: expected _random_samples of size {[batch, lead[-1], count]}, but got "
                           f"{list(samples.shape)}")
    if any(windows + width - 1 > size - (count == 3) for windows, width, size in zip(counts, taps, sizes)):
        raise RuntimeError(f"{name}: {list(counts)} windows of size {list(taps)} are too many for an input of size "
                           f"{list(input.shape)}")
    samples = lax.stop_gradient(samples[:batch]).reshape(*lead, count)
    places = jnp.zeros(lead, np.int64)
    for axis, (size, width, windows) in enumerate(zip(sizes, taps, counts)):
        # In two dimensions the first sample belongs to the width.
        starts = _fractional_starts(samples[..., 1 - axis if count == 2 else axis], size, width, windows)
        require((starts >= 0) & (starts <= size - width), RuntimeError,
                f"{name}: a window starts at {{}}, outside the input. _random_samples must lie in [0, 1).", starts)
        table = jnp.clip(starts, 0, size - width)[..., None] + np.arange(width)
        places = places[..., None, None] * size + table.reshape(*lead, *(1,) * (2 * axis), windows, width)
    axes = tuple(range(len(lead) + 1, places.ndim, 2))
    indices = jnp.squeeze(maxima.winners(maxima.read_planes(input, places, count), places, axes), axes)
    return maxima.read_planes(input, indices, count), indices


def _fractional(count: int, input: Tensor, sizes: Sequence[Any], samples: Tensor | None) -> tuple[Tensor, Tensor]:
    name, (kernel_size, output_size, output_ratio) = f"fractional_max_pool{count}d", sizes
    if output_size is None and output_ratio is None:
        raise ValueError(f"{name} cannot tell how large its result is. Pass output_size or output_ratio.")
    geometry.check_images(name, expect_tensor(name, input).shape, count)
    if output_size is None:
        ratios = list(output_ratio) if isinstance(output_ratio, (tuple, list)) else [output_ratio] * count
        if len(ratios) != count:
            raise ValueError(f"{name}: output_ratio must be one number or a tuple of {count}, but got {output_ratio}")
        output_size = [int(size * ratio) for size, ratio in zip(input.shape[-count:], ratios)]
    if samples is None:
        samples = input.new_empty((input.size(0) if input.ndim == count + 2 else 1, input.size(-count - 1), count))
        samples.uniform_()
    return _fractional_max_pool(input, samples, per_axis(name, "kernel_size", kernel_size, count, 1),
                                per_axis(name, "output_size", output_size, count, 0))


def _unpooled_size(name: str, shape: Shape, count: int, sizes: Sequence[Any], output_size: Any) -> Shape:
    taps = per_axis(name, "kernel_size", sizes[0], count)
    strides = taps if sizes[1] is None else per_axis(name, "stride", sizes[1], count, 1)
    natural = tuple((size - 1) * stride + width - 2 * pad for size, stride, width, pad in
                    zip(shape[-count:], strides, taps, per_axis(name, "padding", sizes[2], count)))
    if output_size is not None and len(output_size) not in (count, count + 2):
        raise ValueError(f"{name}: output_size gives the {count} spatial sizes or all {count + 2}, "
                         f"but is {list(output_size)}")
    wanted = natural if output_size is None else output_size[-count:]
    if min(wanted) < 0 or any(abs(size - own) >= stride for size, own, stride in zip(wanted, natural, strides)):
        raise ValueError(f"{name}: invalid output_size {list(wanted)}. It must not be negative, and must differ from "
                         f"{list(natural)} by less than the stride {list(strides)}")
    return wanted


@kernel(FLOATING, strides=_ordered_in(2))
def _max_unpool(input: Array, indices: Raw, count: int, sizes: Sequence[Any], output_size: Any) -> Array:
    name = f"max_unpool{count}d"
    space = _unpooled_size(name, input.shape, count, sizes, output_size)
    geometry.check_images(name, input.shape, count)
    if indices.dtype != np.int64 or indices.shape != input.shape:
        raise RuntimeError(f"{name}: expected int64 indices of the input's size {list(input.shape)}, but got "
                           f"{indices.dtype} of size {list(indices.shape)}")
    planes, area, length = math.prod(input.shape[:-count]), math.prod(space), math.prod(input.shape[-count:])
    require((indices >= 0) & (indices < area), RuntimeError,
            f"{name}: the index {{}} lies outside an output of size {list(space)}", indices)
    index, values = (jnp.arange(planes)[:, None], indices.reshape(planes, length)), input.reshape(planes, length)
    blank = jnp.zeros((planes, area), input.dtype)
    # Overlapping windows repeat an index. Its value is written once, but each of them gets the gradient.
    return updates.overwrite(blank, index, values).reshape(*input.shape[:-count], *space)


def _publish(namespaces: Sequence[str], name: str, doc: str, function: Callable[..., Any]) -> None:
    function.__name__, function.__doc__ = name, doc
    public(*namespaces, autocast="float32" if "3d" in name or "fractional" in name or "unpool" in name else None)(
        function)


def _define_plain(count: int) -> None:
    def pool(input: Tensor, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
             ceil_mode: bool = False, return_indices: bool = False) -> Any:
        result = _max_pool(input, count, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)
        # For lines that need neither indices nor a gradient, PyTorch has a kernel with a row-major result.
        return result if count > 1 or return_indices or result._edge else views.contiguous(result)

    def with_indices(input: Tensor, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
                     dilation: Sizes = 1, ceil_mode: bool = False, return_indices: bool = False) -> Any:
        del return_indices
        return pool(input, kernel_size, stride, padding, dilation, ceil_mode, True)

    def values(input: Tensor, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0, dilation: Sizes = 1,
               ceil_mode: bool = False) -> Tensor:
        return pool(input, kernel_size, stride, padding, dilation, ceil_mode)

    def unpool(input: Tensor, indices: Tensor, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
               output_size: Sequence[int] | None = None) -> Tensor:
        return _max_unpool(input, indices, count, (kernel_size, stride, padding), output_size)

    name, doc = f"max_pool{count}d", f"The maximum of each window over the last {count} dimensions"
    _publish_pair(name, doc, pool, with_indices, (TORCH,) * (count == 1))
    _publish((TORCH,), name, f"{doc}.", values)
    _publish((FUNCTIONAL,), f"max_unpool{count}d", f"Put what `{name}` found back at its indices, among zeros.", unpool)


def _define_adaptive(count: int) -> None:
    def pool(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        return _adaptive_max_pool(input, count, output_size, return_indices)

    def with_indices(input: Tensor, output_size: Any, return_indices: bool = False) -> Any:
        del return_indices
        return pool(input, output_size, True)

    _publish_pair(f"adaptive_max_pool{count}d", f"The maxima of `output_size` windows that cover the last {count} "
                  "dimensions evenly", pool, with_indices)


def _define_fractional(count: int) -> None:
    def pool(input: Tensor, kernel_size: Sizes, output_size: Sizes | None = None, output_ratio: Any = None,
             return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
        results = _fractional(count, input, (kernel_size, output_size, output_ratio), _random_samples)
        return results if return_indices else results[0]

    def with_indices(input: Tensor, kernel_size: Sizes, output_size: Sizes | None = None, output_ratio: Any = None,
                     return_indices: bool = False, _random_samples: Tensor | None = None) -> Any:
        del return_indices
        return pool(input, kernel_size, output_size, output_ratio, True, _random_samples)

    _publish_pair(f"fractional_max_pool{count}d", f"The maxima of windows at random steps over the last {count} "
                  "dimensions", pool, with_indices)


def _publish_pair(name: str, doc: str, pool: Callable[..., Any], with_indices: Callable[..., Any],
                  also: Sequence[str] = ()) -> None:
    _publish((FUNCTIONAL,), name, f"{doc}; with `return_indices`, also their positions in the flattened plane.", pool)
    always = constrained(ignored={"return_indices": "The indices are always returned, as in PyTorch."})(with_indices)
    _publish((FUNCTIONAL, *also), f"{name}_with_indices", f"{doc}, and their positions in the flattened plane.", always)


for _count in (1, 2, 3):
    _define_plain(_count)
    _define_adaptive(_count)
for _count in (2, 3):
    _define_fractional(_count)


@public(TORCH)
def adaptive_max_pool1d(input: Tensor, output_size: Sizes) -> tuple[Tensor, Tensor]:
    """The maxima of `output_size` windows that cover the last dimension evenly, and their positions."""
    return _adaptive_max_pool(input, 1, output_size, True)
