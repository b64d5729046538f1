"""What the forms of a convolution and of its weight's gradient share: tests of its parameters, and shifted images."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends.cpu import matmul
from torchshim._engine.backends.cpu.fusion import is_large, stored
from torchshim._engine.ir.casts import is_floating

Params = dict[str, Any]

MOST_TAPS = 49  # that are written out one by one


def all_ones(params: Params, *names: str) -> bool:
    """Whether these parameters are 1 throughout."""
    return all(np.all(np.equal(params[name], 1)) for name in names)


def window_counts(image: Any, taps: Sequence[int], params: Params) -> list[int]:
    """The size of the result along each axis of space."""
    axes = zip(image.shape[1:], taps, params["padding"], *(params[name] for name in (
        "window_strides", "lhs_dilation", "rhs_dilation")))
    return [((size - 1) * spread + sum(sides) - (count - 1) * dilation) // stride + 1
            for size, count, sides, stride, spread, dilation in axes]


def is_ordinary(image: Any, other: Any, counts: Sequence[int], params: Params) -> bool:
    """Whether a convolution has elements, and keeps one floating dtype."""
    return bool(image.size and other.size and min(counts, default=0) > 0 and is_floating(image.dtype)
                and params["preferred_element_type"] in (None, image.dtype))


def is_plain(image: Any, params: Params) -> bool:
    """Whether a convolution takes a large two-dimensional float32 image, without steps or groups."""
    return image.ndim == 4 and is_large(image.shape) and image.dtype == np.float32 and all_ones(
        params, "window_strides", "lhs_dilation", "rhs_dilation", "feature_group_count", "batch_group_count")


def shifted(image: Any, padding: Any, places: Sequence[Sequence[int]], counts: Sequence[int],
             steps: Sequence[int]) -> list[Any]:
    """From each combination of `places` in the padded image, `counts` elements that lie `steps` apart."""
    padded = lax.pad(image, image.dtype.type(0), [(0, 0, 0), *((low, high, 0) for low, high in padding), (0, 0, 0)])
    padded = stored(padded) if math.prod(map(len, places)) > 1 else padded
    spans = [(count - 1) * step + 1 for count, step in zip(counts, steps)]
    return [lax.slice(padded, (0, *starts, 0), (len(image), *np.add(starts, spans).tolist(), image.shape[-1]),
                      (1, *steps, 1)) for starts in itertools.product(*places)]


def unrolled(image: Any, taps: Sequence[int], counts: Sequence[int], padding: Any, steps: Sequence[int],
             gaps: Sequence[int]) -> Any:
    """Every patch as a column, whose entries lie as those of a filter do: by channel, and then by tap.

    The patches lie `steps` apart, and the taps within one `gaps` apart.
    """
    rank = len(taps)
    array = lax.pad(image, image.dtype.type(0), [(0, 0, 0), *((low, high, 0) for low, high in padding), (0, 0, 0)])
    array = stored(jnp.moveaxis(stored(array), -1, 0))
    for axis in reversed(range(rank)):  # each round puts an axis of taps after the channels
        span = (counts[axis] - 1) * steps[axis] + 1
        array = stored(jnp.stack([lax.slice_in_dim(array, start, start + span, steps[axis], axis - rank)
                                  for start in range(0, taps[axis] * gaps[axis], gaps[axis])], 1))
    return array.reshape(image.shape[-1] * math.prod(taps), -1)


def is_filter_heavy(pixels: int, inputs: int, outputs: int, taps: Sequence[int]) -> bool:
    """Whether unrolling the patches of so many pixels costs less than putting the filters in XLA's order."""
    return pixels <= outputs and is_large((inputs, outputs, *taps))


def moved(array: Any, axis: int, distance: int, length: int) -> Any:
    """The array moved forward along an axis, and cut or filled with zeros to a length."""
    sides = (distance, length - array.shape[axis] - distance, 0)
    return lax.pad(array, array.dtype.type(0), [sides if other == axis else (0, 0, 0) for other in range(array.ndim)])


def tap_places(counts: Sequence[int], steps: Sequence[int]) -> list[range]:
    """Where the taps lie along each axis."""
    return [range(0, count * step, step) for count, step in zip(counts, steps)]


def widened(array: Any) -> Any:
    """The array in 32 bits or more."""
    return array.astype(np.float32) if array.dtype.itemsize < 4 else array


def rows_product(left: Any, right: Any, axes: tuple[int, int], params: Params) -> Any:
    """A matrix product of arrays whose leading axes count as one."""
    numbers = (((axes[0],), (axes[1],)), ((), ()))
    return matmul.product(left.reshape(-1, left.shape[-1]), right.reshape(-1, right.shape[-1]), {
        "dimension_numbers": numbers, "out_sharding": None,
        **{name: params[name] for name in ("precision", "preferred_element_type")}})


def convolve(image: Any, kernel: Any, params: Params, *axes: tuple[int, ...]) -> Any:
    """XLA's own convolution, given the axes of the image, the kernel and the result."""
    if image.dtype.itemsize > 4 and all_ones(params, "lhs_dilation"):
        # XLA's loops for these types skip the padding, where an infinite weight must give NaN.
        sides = {axis: (low, high, 0) for axis, (low, high) in zip(axes[0][2:], params["padding"])}
        image = stored(lax.pad(image, image.dtype.type(0), [sides.get(axis, (0, 0, 0)) for axis in range(image.ndim)]))
        params = {**params, "padding": ((0, 0),) * len(sides)}
    return lax.conv_general_dilated_p.bind(
        image, kernel, **{**params, "dimension_numbers": lax.ConvDimensionNumbers(*axes)})
