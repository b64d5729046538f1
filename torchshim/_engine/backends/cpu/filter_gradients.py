"""How the gradient of a convolution's weight is handed to XLA on the CPU. Images have their channels last."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends.cpu import matmul
from torchshim._engine.backends.cpu.fusion import is_large, reduced, stored
from torchshim._engine.backends.cpu.patches import (MOST_TAPS, Params, all_ones, convolve, is_filter_heavy, is_ordinary,
                                                    is_plain, moved, rows_product, shifted, tap_places, unrolled,
                                                    widened, window_counts)

_PARTIAL_SUM = 4
_MOST_SHIFTS = 3  # copies of an operand
_MOST_SCRATCH = 1 << 25  # elements
_SHORT_BATCH, _LONG_BATCH = 4, 32
_FEW_OUTPUTS = 64  # channels; with more, gathering the patches is a small part of the work
_LONG_ROW = 8  # pixels


def is_weight_gradient(params: Params) -> bool:
    """Whether a convolution sums over the leading axis of both operands, as the gradient of a weight does."""
    image_axes, kernel_axes, _ = params["dimension_numbers"]
    return bool(image_axes[1] == 0 and kernel_axes[1] == 0)


def weight_gradient(image: Any, gradient: Any, params: Params) -> Any:
    """(batch, *space, in) with (batch, *space, out) gives (out, in, *taps)."""
    space, last = gradient.shape[1:-1], image.ndim - 1
    taps = window_counts(image, space, params)
    if is_ordinary(image, gradient, taps, params) and all_ones(params, "feature_group_count"):
        if not all_ones(params, "lhs_dilation"):
            if all_ones(params, "window_strides", "rhs_dilation", "batch_group_count"):
                return _with_roles_swapped(image, gradient, taps, params)
        elif math.prod(taps) == 1 and all_ones(params, "batch_group_count"):
            (rows,) = shifted(image, params["padding"], [[0]] * len(taps), space, params["rhs_dilation"])
            return lax.expand_dims(rows_product(gradient, rows, (0, 0), params), range(2, last + 1))
        elif image.shape[-1] == gradient.shape[-1] == params["batch_group_count"] and math.prod(taps) <= MOST_TAPS:
            terms = shifted(image, params["padding"], tap_places(taps, params["window_strides"]), space,
                            params["rhs_dilation"])
            gradient = stored(gradient)
            sums = [_sum_by_channel(widened(term), widened(gradient)) for term in terms]
            return jnp.stack(sums, 1).astype(image.dtype).reshape(-1, 1, *taps)
        elif form := _dense_form(image, gradient, taps, params):
            return form(image, gradient, taps, params)
    operand_axes = (last, 0, *range(1, last))
    result = convolve(stored(image), stored(gradient), params, operand_axes, operand_axes,
                   (last - 1, last, *range(last - 1)))
    return _as_weight(result, (last, last - 1, *range(last - 1)))


def _as_weight(result: Any, order: Sequence[int]) -> Any:
    """A transpose that ends a program would get two loops to compile: one for itself, and one for its layout."""
    return stored(lax.transpose(result, order), always=True)


def _dense_form(image: Any, gradient: Any, taps: Sequence[int], params: Params) -> Callable[..., Any] | None:
    """A form that is faster here than XLA's own, which gathers its patches in runs that are as long as the batch."""
    if not all_ones(params, "batch_group_count") or image.dtype.itemsize < 4 or math.prod(taps) > MOST_TAPS:
        return None
    pixels, inputs = math.prod(gradient.shape[:-1]), image.shape[-1]
    if is_filter_heavy(pixels, inputs, gradient.shape[-1], taps):
        return _by_unrolling
    if (is_plain(image, params) and max(taps) <= _MOST_SHIFTS
            and _MOST_SHIFTS * (image.size + gradient.size) <= _MOST_SCRATCH):
        if len(image) < _LONG_BATCH:
            return _by_shifts
        if gradient.shape[-1] <= _FEW_OUTPUTS and image.shape[2] >= _LONG_ROW:
            return _by_rows
    if len(image) < _SHORT_BATCH and is_large(image.shape) and pixels * inputs * math.prod(taps) <= _MOST_SCRATCH:
        return _by_unrolling
    return None


def _by_unrolling(image: Any, gradient: Any, taps: Sequence[int], params: Params) -> Any:
    """One matrix product with the patches, whose result lies as the weight does."""
    columns = unrolled(image, taps, gradient.shape[1:-1], params["padding"], params["rhs_dilation"],
                       params["window_strides"])
    rows = matmul.transposed(gradient.reshape(-1, gradient.shape[-1]))
    return rows_product(rows, columns, (1, 1), params).reshape(len(rows), -1, *taps)


def _side_by_side(parts: Sequence[Any]) -> Any:
    """Images joined along their channels, as a matrix. A choice by position runs faster than `concatenate`."""
    parts = [lax.broadcast_in_dim(part, (*part.shape[:3], len(parts), part.shape[3]), (0, 1, 2, 4)) for part in parts]
    place, joined = lax.broadcasted_iota(np.int32, parts[0].shape, 3), parts[0]
    for index, part in enumerate(parts[1:], 1):
        joined = lax.select(lax.eq(place, np.int32(index)), part, joined)
    return stored(joined).reshape(math.prod(joined.shape[:3]), -1)


def _by_shifts(image: Any, gradient: Any, taps: Sequence[int], params: Params) -> Any:
    """One matrix product: of the image moved to each row of taps, with the gradient moved to each column."""
    (above, _), (before, _) = params["padding"]
    image, gradient = stored(image), stored(gradient)
    rows = _side_by_side([moved(image, 1, above - row, gradient.shape[1]) for row in range(taps[0])])
    columns = _side_by_side([moved(gradient, 2, column - before, image.shape[2]) for column in range(taps[1])])
    result = lax.dot_general(columns, rows, (((0,), (0,)), ((), ())), params["precision"])
    return _as_weight(result.reshape(taps[1], gradient.shape[-1], taps[0], -1), (1, 3, 2, 0))


def _by_rows(image: Any, gradient: Any, taps: Sequence[int], params: Params) -> Any:
    """XLA's convolution over the rows of taps only, with the gradient moved to each column: fewer patches."""
    (above, _), (before, _) = params["padding"]
    image, gradient = moved(stored(image), 1, above, gradient.shape[1] + taps[0] - 1), stored(gradient)
    columns = _side_by_side([moved(gradient, 2, column - before, image.shape[2]) for column in range(taps[1])])
    axes = (0, 3, 1, 2)  # the channels are its batch, the examples and rows its space, and the columns its features
    channels = matmul.transposed(image.reshape(-1, image.shape[-1])).reshape(-1, *image.shape[:-1])
    result = convolve(stored(channels), columns.reshape(*gradient.shape[:2], image.shape[2], -1),
                      {**params, "padding": ((0, 0), (0, 0))}, axes, (3, 2, 0, 1), axes)
    return _as_weight(result.reshape(image.shape[-1], *taps, -1), (3, 0, 1, 2))


def _sum_by_channel(left: Any, right: Any) -> Any:
    """The sum of products. A reduction does not fuse with a slice, so one loop first adds up a few parts."""
    axis = next((axis for axis, size in enumerate(left.shape[:-1]) if size % _PARTIAL_SUM == 0), None)
    if axis is None:
        return reduced(lax.reduce_sum, left * right, range(left.ndim - 1))
    parts = zip(jnp.split(left, _PARTIAL_SUM, axis), jnp.split(right, _PARTIAL_SUM, axis))
    return reduced(lax.reduce_sum, functools.reduce(lax.add, itertools.starmap(lax.mul, parts)), range(left.ndim - 1))


def _with_roles_swapped(image: Any, gradient: Any, taps: Sequence[int], params: Params) -> Any:
    """The gradient of a transposed convolution's weight, as that of the convolution which it transposes."""
    spreads = params["lhs_dilation"]
    lows = [count - 1 - low for count, (low, _) in zip(taps, params["padding"])]
    padding = tuple((low, count + (size - 1) * spread - length - low)
                    for low, count, size, spread, length in zip(lows, taps, image.shape[1:], spreads,
                                                                gradient.shape[1:]))
    result = weight_gradient(gradient, image, {**params, "padding": padding, "rhs_dilation": spreads,
                                               "lhs_dilation": (1,) * len(taps)})
    return lax.rev(result.swapaxes(0, 1), range(2, result.ndim))
