"""The arguments and sizes of sliding windows, which convolution, pooling and unfolding share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jax import lax

from torchshim._catalog.records import common
from torchshim._engine.ir.values import Shape
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import FUNCTIONAL

Sizes = int | Sequence[int]

common(FUNCTIONAL, "Pooling, normalisation, resizing and grid sampling of float16 and bfloat16 compute in float32 and "
       "round once. PyTorch's CPU kernels round some steps on the way, which in `grid_sample` can select another "
       "pixel. A convolution of these dtypes rounds its sum before it adds the bias.")


def per_axis(name: str, argument: str, given: Any, count: int, least: int | None = None) -> Shape:
    """One integer for each of `count` spatial axes, from one for all or a sequence."""
    try:
        sizes = tuple(map(operator.index, given if isinstance(given, (tuple, list)) else (given,)))
    except TypeError:
        raise TypeError(f"{name}(): {argument} takes one int, or one for each dimension, but got {given!r}") from None
    if len(sizes) not in (1, count):
        raise RuntimeError(f"{name}: {argument} must be one int or a tuple of {count}, but got {list(sizes)}")
    if least is not None and min(sizes) < least:
        raise RuntimeError(f"{name}: {argument} must be at least {least}, but got {list(sizes)}")
    return sizes if len(sizes) == count else sizes * count


def check_images(name: str, shape: Shape, count: int) -> None:
    """Require (channels, *space) with an optional batch, of which only the batch may be empty."""
    if len(shape) - count not in (1, 2):
        raise RuntimeError(f"{name} takes a {count + 2}D batch or one {count + 1}D sample, "
                           f"but got the shape {list(shape)}")
    if 0 in shape[-count - 1:]:
        raise RuntimeError(f"{name}: only the batch dimension may be empty, but the input has size {list(shape)}")


class Axis(NamedTuple):
    """How windows lie along one axis of length `size`."""

    size: int
    taps: int
    stride: int
    padding: int
    dilation: int
    windows: int

    @property
    def overhang(self) -> int:
        """How far the last window reaches past the end. It is negative if elements are left over."""
        return (self.windows - 1) * self.stride + (self.taps - 1) * self.dilation + 1 - self.padding - self.size

    @property
    def tiled(self) -> bool:
        """Whether the windows lie side by side, inside the axis."""
        return (not self.padding and self.overhang <= 0 and (self.dilation == 1 or self.taps == 1)
                and (self.stride == self.taps or self.windows == 1))

    def starts(self) -> Array:
        """Where each window starts. A table of constants would keep a kernel from being padded."""
        return lax.iota(np.int32, self.windows) * self.stride - self.padding

    def places(self) -> np.ndarray:
        """The (windows, taps) table of positions. Those in the padding are outside [0, size)."""
        return np.arange(self.windows)[:, None] * self.stride + np.arange(self.taps) * self.dilation - self.padding


def window_count(size: int, taps: int, stride: int, padding: int, dilation: int, ceil_mode: bool = False) -> int:
    """How many windows fit. With `ceil_mode` a partial one counts too, unless it starts in the padding."""
    room = size + 2 * padding - (taps - 1) * dilation - 1
    count = (room + (stride - 1 if ceil_mode else 0)) // stride + 1
    return count - 1 if ceil_mode and (count - 1) * stride >= size + padding else count


def pooling_axes(name: str, shape: Shape, count: int, sizes: Sequence[Any], ceil_mode: bool) -> list[Axis]:
    """The windows of a pooling. `sizes` holds its kernel_size, stride, padding and dilation as the user gave them."""
    kernel_size, stride, padding, dilation = sizes
    taps = per_axis(name, "kernel_size", kernel_size, count, 1)
    strides = taps if stride in (None, ()) else per_axis(name, "stride", stride, count, 1)
    pads, spreads = per_axis(name, "padding", padding, count, 0), per_axis(name, "dilation", dilation, count, 1)
    check_images(name, shape, count)
    if any(pad > size // 2 for pad, size in zip(pads, taps)):
        raise RuntimeError(f"{name}: a padding of {list(pads)} exceeds half of kernel_size={list(taps)}. "
                           "Pad less, or pad the input first.")
    axes = [Axis(*row, window_count(*row, ceil_mode)) for row in zip(shape[-count:], taps, strides, pads, spreads)]
    if any(axis.windows < 1 for axis in axes):
        raise RuntimeError(f"{name}: Output size is too small. An input of size {list(shape)} gives "
                           f"{[axis.windows for axis in axes]} windows of size {list(taps)}")
    return axes


def tiles(input: Array, axes: Sequence[Axis]) -> tuple[Array, tuple[int, ...]]:
    """Split each trailing axis into (windows, taps), for tiled windows. Also returns the axes of the taps."""
    lead = input.ndim - len(axes)
    ends = (*input.shape[:lead], *(axis.windows * axis.taps for axis in axes))
    covered = lax.slice(input, (0,) * input.ndim, ends)  # even if it is all, so that one padded form serves all sizes
    split = covered.reshape(*input.shape[:lead], *(size for axis in axes for size in (axis.windows, axis.taps)))
    return split, tuple(range(lead + 1, split.ndim, 2))


def window_arguments(rank: int, axes: Sequence[Axis]) -> dict[str, Any]:
    """The windows as keywords of `lax.reduce_window`."""
    lead = rank - len(axes)
    return {"window_dimensions": (1,) * lead + tuple(axis.taps for axis in axes),
            "window_strides": (1,) * lead + tuple(axis.stride for axis in axes),
            "padding": ((0, 0),) * lead + tuple((axis.padding, max(axis.overhang, 0)) for axis in axes),
            "window_dilation": (1,) * lead + tuple(axis.dilation for axis in axes)}


def adaptive_sizes(name: str, shape: Shape, count: int, output_size: Any) -> Shape:
    """The output size of an adaptive pooling, in which None keeps the input's."""
    if len(shape) - count not in (1, 2):
        error = ValueError if count > 1 and isinstance(output_size, tuple) and len(shape) <= len(
            output_size) else RuntimeError
        raise error(f"{name}: expected a {count + 1}D or {count + 2}D input, but got one of size {list(shape)}")
    if isinstance(output_size, tuple):
        if len(output_size) != count:
            raise RuntimeError(f"{name}: output_size must be one int or a tuple of {count}, but got {output_size}")
        output_size = [own if size is None else size for size, own in zip(output_size, shape[-count:])]
    return per_axis(name, "output_size", output_size, count, 0)


def adaptive_places(size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The (windows, taps) positions of `count` windows that cover an axis evenly, and the length of each window.

    A window that is shorter than the longest repeats its last position.
    """
    steps = np.arange(count)
    starts, stops = steps * size // max(count, 1), -(-(steps + 1) * size // max(count, 1))
    lengths = stops - starts
    return np.minimum(starts[:, None] + np.arange(lengths.max(initial=1)), stops[:, None] - 1), lengths


def even_axes(sizes: Shape, counts: Shape) -> list[Axis] | None:
    """The tiled windows of an adaptive pooling, if each count divides its size."""
    if any(not count or size % count for size, count in zip(sizes, counts)):
        return None
    return [Axis(size, size // count, size // count, 0, 1, count) for size, count in zip(sizes, counts)]
