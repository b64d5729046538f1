"""Matrix products and convolutions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchshim._engine.numpy_rules.registry import Site, rule, widened
from torchshim._engine.numpy_rules.shapes import pad

Function = Callable[..., Any]

_PATCH_ELEMENTS = 1 << 21  # the most that a convolution unrolls at a time


@rule("dot_general")
def _dot(site: Site, dimension_numbers: Any, **_: Any) -> Function:
    (left_sum, right_sum), (left_batch, right_batch) = dimension_numbers
    left_shape, right_shape = (aval.shape for aval in site.inputs)
    left_free = [axis for axis in range(len(left_shape)) if axis not in (*left_sum, *left_batch)]
    right_free = [axis for axis in range(len(right_shape)) if axis not in (*right_sum, *right_batch)]
    left_order, right_order = (*left_batch, *left_free, *left_sum), (*right_batch, *right_sum, *right_free)
    batch = tuple(left_shape[axis] for axis in left_batch)
    depth = math.prod(left_shape[axis] for axis in left_sum)
    rows = (*batch, math.prod(left_shape[axis] for axis in left_free), depth)
    columns = (*batch, depth, math.prod(right_shape[axis] for axis in right_free))
    shape, dtype = site.shape, site.dtype
    product = np.multiply if depth == 1 else np.matmul

    def dot(left: Any, right: Any) -> Any:
        result = product(left.transpose(left_order).reshape(rows), right.transpose(right_order).reshape(columns))
        return result.reshape(shape)

    if dtype.itemsize >= 4 and any(aval.dtype != dtype for aval in site.inputs):
        return lambda left, right: dot(left.astype(dtype), right.astype(dtype))
    return widened(dot, site)


@rule("conv_general_dilated")
def _convolution(site: Site, *, window_strides: Sequence[int], padding: Any, lhs_dilation: Sequence[int],
                 rhs_dilation: Sequence[int], dimension_numbers: Any, feature_group_count: int,
                 batch_group_count: int, **_: Any) -> Function:
    image_axes, kernel_axes, output_axes = dimension_numbers
    if 0 in site.shape or any(0 in aval.shape for aval in site.inputs):
        return lambda image, kernel: np.zeros(site.shape, site.dtype)
    count, groups = len(window_strides), feature_group_count * batch_group_count
    config = [(0, 0, 0), *((*sides, spread - 1) for sides, spread in zip(padding, lhs_dilation)), (0, 0, 0)]
    space = [site.shape[axis] for axis in output_axes[2:]]
    restore = np.argsort([output_axes[0], *output_axes[2:], output_axes[1]])

    def convolve(image: Any, kernel: Any) -> Any:
        image = pad(np.ascontiguousarray(image.transpose(image_axes[0], *image_axes[2:], image_axes[1])), 0, config)
        kernel = kernel.transpose(*kernel_axes[2:], *kernel_axes[1::-1])
        if batch_group_count > 1:  # each group of the batch meets its own outputs: make them groups of features
            image = np.moveaxis(image.reshape(groups, -1, *image.shape[1:]), 0, -2)
        else:
            image = image.reshape(*image.shape[:-1], groups, -1)
        spans = [(size - 1) * spread + 1 for size, spread in zip(kernel.shape, rhs_dilation)]
        patches = sliding_window_view(image, spans, tuple(range(1, count + 1)))  # type: ignore[call-overload]
        patches = patches[(slice(None), *(slice(None, None, step) for step in (*window_strides, 1, 1, *rhs_dilation)))]
        # (group, batch, *space, *taps, feature)
        patches = patches.transpose(count + 1, *range(count + 1), *range(count + 3, 2 * count + 3), count + 2)
        weights = kernel.reshape(-1, groups, kernel.shape[-1] // groups).transpose(1, 0, 2)
        result = np.empty((patches.shape[1], *space, kernel.shape[-1]), image.dtype)
        chunk = max(1, _PATCH_ELEMENTS // patches[:, 0].size)
        for start in range(0, len(result), chunk):
            rows = patches[:, start:start + chunk].reshape(groups, -1, weights.shape[1])
            result[start:start + chunk] = np.matmul(rows, weights).transpose(1, 0, 2).reshape(-1, *result.shape[1:])
        return result.transpose(restore)

    return widened(convolve, site)
