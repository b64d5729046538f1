"""Matrix products and convolutions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from torchshim._engine.backends.numpy_rules.registry import Site, as_float32, is_narrow_float, rule, widened
from torchshim._engine.backends.numpy_rules.shapes import pad
from torchshim._engine.ir.values import WORTH_ALIGNING, aligned_empty

Function = Callable[..., Any]

_PATCH_ELEMENTS = 1 << 21  # the most that a convolution unrolls at a time
_FEW_PRODUCTS = 1 << 20  # up to here float64 costs next to nothing, and the sums do not depend on BLAS's order
_FEW_ROWS, _FEWER_ROWS, _BLOCK = 64, 32, 1 << 18
_PRODUCT_HINTS = "precision preferred_element_type out_sharding"


@rule("dot_general", ignores=_PRODUCT_HINTS)
def _dot(site: Site, dimension_numbers: Any) -> Function:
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
    few_rows = not batch and len(right_shape) == 2 and len(right_sum) == 1 and rows[0] <= _FEW_ROWS
    product: Function = np.multiply if depth == 1 else np.matmul
    if few_rows and tuple(right_sum) == (1,) and 1 < rows[0] <= _FEWER_ROWS and min(right_shape) > _FEW_ROWS:
        product = _by_transposes
    elif depth > 1 and dtype == np.float32 and math.prod(shape) * dtype.itemsize >= WORTH_ALIGNING:
        product = _into_aligned

    def dot(left: Any, right: Any) -> Any:
        result = product(left.transpose(left_order).reshape(rows), right.transpose(right_order).reshape(columns))
        return result.reshape(shape)

    chosen: Function = dot
    if len(left_shape) == len(right_shape) == 2 and len(left_sum) == 1 and not batch:
        chosen = _matrix_product(product, left_sum[0], right_sum[0])
    elif len(left_shape) == 1 and len(shape) == len(right_shape) - 1 == 1 and product is np.matmul and not batch:
        chosen = (lambda vector, matrix: matrix @ vector) if right_sum[0] else np.matmul
    elif len(left_shape) == len(right_shape) == 1 and len(shape) == 2:
        chosen = np.multiply.outer
    if dtype.itemsize >= 4 and any(aval.dtype != dtype for aval in site.inputs):
        return lambda left, right: chosen(left.astype(dtype), right.astype(dtype))
    if few_rows and is_narrow_float(site.inputs[1].dtype) and math.prod(right_shape) > _BLOCK:
        return lambda left, right: _in_blocks(left.transpose(left_order).reshape(rows), right,
                                              right_sum[0]).astype(dtype).reshape(shape)
    return widened(chosen, site)


def _into_aligned(left: Any, right: Any) -> Any:
    """An activation often goes on to a loop that XLA has compiled."""
    return np.matmul(left, right, out=aligned_empty((*left.shape[:-1], right.shape[-1]), left.dtype))


def _by_transposes(rows: Any, matrix: Any) -> Any:
    """With few rows the time goes into repacking the matrix. BLAS does that faster for a weight on the left."""
    return np.ascontiguousarray((matrix.T @ rows.T).T)


def _in_blocks(rows: Any, matrix: Any, axis: int) -> Any:
    """A product with a 16-bit matrix, of which only a few rows are widened at a time."""
    rows, step = rows.astype(np.float32), max(1, _BLOCK // matrix.shape[1])
    parts = (slice(start, start + step) for start in range(0, len(matrix), step))
    if axis:
        return np.concatenate([as_float32(matrix[part]) @ rows.T for part in parts]).T.copy()
    return sum(rows[:, part] @ as_float32(matrix[part]) for part in parts)


def _matrix_product(product: Function, left_sum: int, right_sum: int) -> Function:
    return lambda left, right: product(left if left_sum else left.T, right.T if right_sum else right)


class _Phase(NamedTuple):
    """Along one axis, the outputs that meet real elements of a dilated image at the same taps: a plain convolution."""

    outputs: slice
    taps: slice
    padding: tuple[int, int, int]
    stride: int
    tap_spread: int


def _phases(size: int, taps: int, outputs: int, before: int, stride: int, spread: int,
            tap_spread: int) -> Iterator[_Phase]:
    """Filling the image with zeros instead would multiply time and memory by the dilation, along every axis."""
    common = math.gcd(spread, tap_spread)
    for first in range(min(spread, outputs)):
        start = first * stride - before
        tap = next((tap for tap in range(min(spread, taps)) if (start + tap * tap_spread) % spread == 0), None)
        if tap is not None:
            low = (start + tap * tap_spread) // spread
            high = (low + (outputs - 1 - first) // spread * stride
                    + (taps - 1 - tap) // (spread // common) * (tap_spread // common))
            if low < size and high >= 0:
                yield _Phase(slice(first, None, spread), slice(tap, None, spread // common),
                             (-low, high + 1 - size, 0), stride, tap_spread // common)


def _chunks(shape: Sequence[int], each: int) -> Iterator[tuple[Any, ...]]:
    """Indices that cover `shape`, in pieces that are small enough to unroll into `each` elements a place."""
    axis = next((axis for axis in range(len(shape)) if math.prod(shape[axis + 1:]) * each <= _PATCH_ELEMENTS),
                len(shape) - 1)
    step = max(1, _PATCH_ELEMENTS // (math.prod(shape[axis + 1:]) * each))
    for outer in np.ndindex(*shape[:axis]):
        yield from ((*outer, slice(start, start + step)) for start in range(0, shape[axis], step))


def _with_filters_as_they_lie(patches: Any, filters: Any) -> Any:
    """(batch, *space, feature, *taps) with (output, feature, *taps). A few patches are less to reorder."""
    rows = np.empty(patches.shape, patches.dtype)
    for tap in np.ndindex(*filters.shape[2:]):  # one copy would run along the taps, a few elements at a time
        rows[(..., *tap)] = patches[(..., *tap)]
    weights = filters.reshape(len(filters), -1)
    return (rows.reshape(-1, weights.shape[1]) @ weights.T).reshape(*patches.shape[:1 - filters.ndim], -1)


def _correlate(image: Any, kernel: Any, phases: Sequence[_Phase], result: Any) -> None:
    """Fill (batch, *space, output) from (batch, *space, group, feature) and (*taps, feature, output)."""
    count, groups = len(phases), image.shape[-2]
    image = pad(image, 0, [(0, 0, 0), *(phase.padding for phase in phases), (0, 0, 0), (0, 0, 0)])
    spans = [(size - 1) * phase.tap_spread + 1 for size, phase in zip(kernel.shape, phases)]
    steps = (1, *(phase.stride for phase in phases), 1, 1, *(phase.tap_spread for phase in phases))
    patches = sliding_window_view(image, spans, tuple(range(1, count + 1)))  # type: ignore[call-overload]
    patches = patches[tuple(slice(None, None, step) for step in steps)]
    if groups == 1 and 1 < math.prod(spans) and math.prod(result.shape[:-1]) <= kernel.shape[-1] and (
            (filters := np.moveaxis(kernel, (-1, -2), (0, 1))).flags.c_contiguous):
        result[...] = _with_filters_as_they_lie(patches.squeeze(count + 1), filters)
        return
    # (group, batch, *space, *taps, feature)
    patches = patches.transpose(count + 1, *range(count + 1), *range(count + 3, 2 * count + 3), count + 2)
    if kernel.strides[-1] > kernel.strides[-2]:  # the copy then stays within one filter at a time
        weights = np.moveaxis(kernel, -1, 0).reshape(groups, kernel.shape[-1] // groups, -1).transpose(0, 2, 1)
    else:
        weights = kernel.reshape(-1, groups, kernel.shape[-1] // groups).transpose(1, 0, 2)
    for chunk in _chunks(result.shape[:-1], groups * weights.shape[1]):
        rows, target = patches[(slice(None), *chunk)].reshape(groups, -1, weights.shape[1]), result[chunk]
        if groups == 1 and target.flags.c_contiguous:
            np.matmul(rows[0], weights[0], out=target.reshape(-1, target.shape[-1]))
        else:
            target[...] = np.matmul(rows, weights).transpose(1, 0, 2).reshape(target.shape)


def _correlate_wide(image: Any, kernel: Any, phases: Sequence[_Phase], space: Sequence[int]) -> Any:
    """(*space, batch, output) from (feature, *space, batch) and (feature, *taps, output).

    That is how the operands of a weight's gradient lie, whose taps are the pixels, and whose space is the filter's.
    """
    count = len(phases)
    image = pad(image, 0, [(0, 0, 0), *(phase.padding for phase in phases), (0, 0, 0)])
    spans = [(size - 1) * phase.stride + 1 for size, phase in zip(space, phases)]
    steps = (1, *(phase.tap_spread for phase in phases), 1, *(phase.stride for phase in phases))
    patches = sliding_window_view(image, spans, tuple(range(1, count + 1)))  # type: ignore[call-overload]
    patches = np.moveaxis(patches[tuple(slice(None, None, step) for step in steps)], count + 1, -1)
    each = math.prod(patches.shape[count + 1:])
    total = np.zeros((each, kernel.shape[-1]), np.promote_types(image.dtype, np.float64))
    for chunk in _chunks(kernel.shape[:-1], each):
        total += patches[chunk].reshape(-1, each).T @ kernel[chunk].reshape(-1, kernel.shape[-1])
    return total.astype(image.dtype).reshape(*space, image.shape[-1], -1)


@rule("conv_general_dilated", ignores=_PRODUCT_HINTS)
def _convolution(site: Site, *, window_strides: Sequence[int], padding: Any, lhs_dilation: Sequence[int],
                 rhs_dilation: Sequence[int], dimension_numbers: Any, feature_group_count: int,
                 batch_group_count: int) -> Function:
    image_axes, kernel_axes, output_axes = dimension_numbers
    if 0 in site.shape or any(0 in aval.shape for aval in site.inputs):
        return lambda image, kernel: np.zeros(site.shape, site.dtype)
    groups = feature_group_count * batch_group_count
    sizes, taps, space = ([shape[axis] for axis in axes[2:]] for shape, axes in zip(
        (*(aval.shape for aval in site.inputs), site.shape), dimension_numbers))
    parts = list(itertools.product(*map(_phases, sizes, taps, space, (sides[0] for sides in padding), window_strides,
                                        lhs_dilation, rhs_dilation)))
    wide = (groups == 1 and set(lhs_dilation) == {1} and bool(parts) and math.prod(taps) > math.prod(space)
            and image_axes[1] == kernel_axes[1] == 0 and site.dtype.kind in "fV")
    restore = np.argsort([output_axes[0], *output_axes[2:], output_axes[1]])

    def convolve(image: Any, kernel: Any) -> Any:
        if wide:
            image, kernel = (np.ascontiguousarray(item.transpose(axes[1], *axes[2:], axes[0]))
                             for item, axes in ((image, image_axes), (kernel, kernel_axes)))
            return np.moveaxis(_correlate_wide(image, kernel, parts[0], space), -2, 0).transpose(restore)
        image = np.ascontiguousarray(image.transpose(image_axes[0], *image_axes[2:], image_axes[1]))
        kernel = kernel.transpose(*kernel_axes[2:], *kernel_axes[1::-1])
        if batch_group_count > 1:  # each group of the batch meets its own outputs: make them groups of features
            image = np.moveaxis(image.reshape(groups, -1, *image.shape[1:]), 0, -2)
        else:
            image = image.reshape(*image.shape[:-1], groups, -1)
        allocate = np.empty if parts and set(lhs_dilation) <= {1} else np.zeros
        result = allocate((len(image), *space, kernel.shape[-1]), image.dtype)
        for phases in parts:
            _correlate(image, kernel[tuple(phase.taps for phase in phases)], phases,
                       result[(slice(None), *(phase.outputs for phase in phases))])
        return result.transpose(restore)

    products = math.prod((*site.shape, *taps, site.inputs[1].shape[kernel_axes[1]]))
    if site.dtype == np.float32 and products <= _FEW_PRODUCTS:
        return lambda image, kernel: convolve(image.astype(np.float64), kernel.astype(np.float64)).astype(np.float32)
    return widened(convolve, site)
