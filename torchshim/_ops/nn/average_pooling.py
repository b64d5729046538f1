"""Pooling by averages: plain, adaptive and by a power."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.values import Shape
from torchshim._ops.nn import geometry
from torchshim._ops.nn.banded import Band, apply_band
from torchshim._ops.nn.geometry import Axis, Sizes
from torchshim._ops.nn.maxima import window_maxima
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op
from torchshim._tensor.strides import like_batch


def _window_sums(input: Array, axes: Sequence[Axis]) -> Array:
    if all(axis.tiled for axis in axes):
        return jnp.sum(*geometry.tiles(input, axes), dtype=input.dtype)
    return lax.reduce_window(input, np.zeros((), input.dtype), lax.add, **geometry.window_arguments(input.ndim, axes))


def _counts(axis: Axis, with_padding: bool) -> Array:
    """How many elements each window holds. What `ceil_mode` adds beyond the padding never counts."""
    margin, starts = axis.padding if with_padding else 0, axis.starts()
    return jnp.minimum(starts + axis.taps, axis.size + margin) - jnp.maximum(starts, -margin)


def _average(count: int, input: Array, sizes: Sequence[Any], ceil_mode: bool, count_include_pad: bool,
             divisor_override: int | None = None) -> Array:
    name = f"avg_pool{count}d"
    if input.dtype.kind != "f" and input.dtype != np.int64:
        raise NotImplementedError(f"{name} is not implemented for torch.{input.dtype}; convert the input with .float()")
    if divisor_override == 0:
        raise RuntimeError(f"{name}: divisor must be not zero; leave divisor_override at None for the window's size")
    axes = geometry.pooling_axes(name, input.shape, count, (*sizes, 1), ceil_mode)
    if count == 3 and any(axis.size < axis.taps for axis in axes):
        raise RuntimeError(f"{name}: the input of size {list(input.shape)} is smaller than the kernel size {sizes[0]}")
    divisor: Any = np.asarray(divisor_override or math.prod(axis.taps for axis in axes))
    if not divisor_override and (ceil_mode or not count_include_pad and any(axis.padding for axis in axes)):
        divisor = functools.reduce(lambda outer, axis: outer[..., None] * _counts(axis, count_include_pad), axes,
                                   jnp.ones((1,) * (input.ndim - count), np.int32)).astype(input.dtype)
    sums = _window_sums(input, axes)
    return sums * (1 / divisor).astype(input.dtype) if input.dtype.kind == "f" else lax.div(sums, divisor)


@op(TORCH, FUNCTIONAL, strides=like_batch(1))
def avg_pool1d(input: Array, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
               ceil_mode: bool = False, count_include_pad: bool = True) -> Array:
    """The mean of each window along the last dimension."""
    return _average(1, input, (kernel_size, stride, padding), ceil_mode, count_include_pad)


@op(FUNCTIONAL, strides=like_batch(2))
def avg_pool2d(input: Array, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
               ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Array:
    """The mean of each window over the last two dimensions."""
    return _average(2, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, divisor_override)


@op(FUNCTIONAL, autocast="float32")
def avg_pool3d(input: Array, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0,
               ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: int | None = None) -> Array:
    """The mean of each window over the last three dimensions."""
    return _average(3, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, divisor_override)


def adaptive_means(input: Array, counts: Shape) -> Array:
    """The means of `counts` windows that cover each trailing axis evenly."""
    lead = input.ndim - len(counts)
    sizes = input.shape[lead:]
    if set(counts) == {1}:
        return jnp.mean(input, range(lead, input.ndim), keepdims=True)
    if 0 in sizes:
        raise RuntimeError(f"adaptive average pooling needs a size above zero in each pooled dimension, but the input "
                           f"has size {list(input.shape)}")
    if sizes == counts:
        return input
    if axes := geometry.even_axes(sizes, counts):
        return _window_sums(input, axes) * (1 / math.prod(axis.taps for axis in axes))
    for axis, (size, count) in enumerate(zip(sizes, counts), lead):
        places, lengths = geometry.adaptive_places(size, count)
        used = np.arange(places.shape[1]) < lengths[:, None]
        input = apply_band(input, axis, Band(size, places, used / lengths[:, None], used))
    return input


def _lp_pool(count: int, input: Array, power: float, sizes: Sequence[Any], ceil_mode: bool) -> Array:
    if not power:
        raise ZeroDivisionError(f"lp_pool{count}d takes the root 1 / norm_type, so norm_type must not be 0")
    if math.isinf(power):
        axes = geometry.pooling_axes(f"lp_pool{count}d", input.shape, count, (*sizes, 0, 1), ceil_mode)
        sign = math.copysign(1, power)
        return sign * window_maxima(sign * jnp.abs(input), axes)
    # A window that `ceil_mode` cuts short is scaled up to the full size.
    taps = math.prod(geometry.per_axis(f"lp_pool{count}d", "kernel_size", sizes[0], count))
    sums = _average(count, input ** (int(power) if power == int(power) else power), (*sizes, 0), ceil_mode, True) * taps
    # The root has no slope at 0, where the gradient is defined as 0.
    return jnp.where(sums == 0, 0 if power > 0 else math.inf, jnp.where(sums == 0, 1, sums) ** (1 / power))


def _define(count: int) -> tuple[Any, Any]:
    def adaptive(input: Array, output_size: Any) -> Array:
        whole = output_size in (1, (1,) * count) and input.ndim >= count + isinstance(output_size, tuple)
        if whole and count > 1:  # a plain mean, which takes any number of leading dimensions
            return adaptive_means(input, (1,) * count)
        return adaptive_means(input, geometry.adaptive_sizes(adaptive.__name__, input.shape, count, output_size))

    def power(input: Array, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None,
              ceil_mode: bool = False) -> Array:
        return _lp_pool(count, input, norm_type, (kernel_size, stride), ceil_mode)

    adaptive.__name__, power.__name__ = f"adaptive_avg_pool{count}d", f"lp_pool{count}d"
    adaptive.__doc__ = f"Average the last {count} dimensions down to `output_size`, with evenly spread windows."
    power.__doc__ = f"sum(x ** p) ** (1 / p) of each window over the last {count} dimensions, where p is `norm_type`."
    autocast, rule = ("float32", None) if count == 3 else (None, like_batch(count))
    return (op(FUNCTIONAL, *(TORCH,) * (count == 1), promote=FLOATING, strides=rule, autocast=autocast)(adaptive),
            op(FUNCTIONAL, promote=FLOATING, strides=rule, autocast=autocast)(power))


adaptive_avg_pool1d, lp_pool1d = _define(1)
adaptive_avg_pool2d, lp_pool2d = _define(2)
adaptive_avg_pool3d, lp_pool3d = _define(3)
