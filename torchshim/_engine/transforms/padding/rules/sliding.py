"""Primitives that slide a window over an array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.transforms.padding.rules.reductions import neutralised
from torchshim._engine.transforms.padding.rules.registry import Site, expect_fixed, rule
from torchshim._engine.transforms.padding.sizes import expect, masked, resized, room, true, varies


def _sides(size: int, low: Any, outputs: int, stride: int, span: int) -> tuple[int, int]:
    """The padding that gives so many outputs."""
    expect(not varies(low))
    return low, (outputs - 1) * stride + span - size - low


@rule("conv_general_dilated", sized="padding")
def _convolve(site: Site, image: Any, kernel: Any) -> Sequence[Any]:
    params, (image_dims, kernel_dims), (dims,) = site.params, site.inputs, site.outputs
    image_axes, kernel_axes, axes = params["dimension_numbers"]
    if params["batch_group_count"] > 1:
        expect(not varies(image_dims[image_axes[0]]) and not varies(kernel_dims[kernel_axes[0]]))
    if params["feature_group_count"] > 1:
        expect(not varies(image_dims[image_axes[1]]) and not varies(kernel_dims[kernel_axes[0]]))
    padding = []
    for place, (axis, sides) in enumerate(zip(image_axes[2:], params["padding"])):
        if any(map(varies, (image_dims[axis], kernel_dims[kernel_axes[2 + place]], *sides))):
            sides = _sides((image.shape[axis] - 1) * params["lhs_dilation"][place] + 1, sides[0],
                           room(dims[axes[2 + place]]), params["window_strides"][place],
                           (kernel.shape[kernel_axes[2 + place]] - 1) * params["rhs_dilation"][place] + 1)
        padding.append(sides)
    site = site._replace(params={**params, "padding": tuple(padding)})
    image, kernel = masked(image, image_dims, image_axes[1:], 0), masked(kernel, kernel_dims, kernel_axes[1:], 0)
    (result,) = site.bind(image, kernel)
    if not any(varies(kernel_dims[axis]) for axis in kernel_axes[2:]):
        return [result]
    # The taps vary, as in the gradient of a weight. A masked one still makes NaN of an infinity in the image.
    spoilt = masked(jnp.isnan(result), dims, range(len(dims)), False).any()
    return [lax.cond(spoilt, lambda: _convolve_by_window(site, image, kernel, result), lambda: result)]


def _convolve_by_window(site: Site, image: Any, kernel: Any, result: Any) -> Any:
    """Compute the result again, one place at a time, from windows that end with the last true tap."""
    params = site.params
    image_axes, kernel_axes, axes = (item[2:] for item in params["dimension_numbers"])
    sides, spans = [(0, 0, 0)] * image.ndim, list(image.shape)
    for place, axis in enumerate(image_axes):
        sides[axis] = (*params["padding"][place], params["lhs_dilation"][place] - 1)
        spans[axis] = (kernel.shape[kernel_axes[place]] - 1) * params["rhs_dilation"][place] + 1
    image, counts = lax.pad(image, np.zeros((), image.dtype), sides), [result.shape[axis] for axis in axes]

    def step(number: Any, done: Any) -> Any:
        starts, corner, inside = [true(0)] * image.ndim, [true(0)] * image.ndim, np.True_
        for place, axis in enumerate(image_axes):
            corner[axes[place]] = lax.rem(lax.div(true(number), true(math.prod(counts[:place]))), true(counts[place]))
            starts[axis] = corner[axes[place]] * params["window_strides"][place]
            last = (true(site.inputs[1][kernel_axes[place]]) - 1) * params["rhs_dilation"][place]
            inside &= lax.broadcasted_iota(np.int32, spans, axis) <= last
        window = jnp.where(inside, lax.dynamic_slice(image, starts, spans, allow_negative_indices=False), 0)
        (part,) = site.bind(window, kernel, padding=((0, 0),) * len(axes), lhs_dilation=(1,) * len(axes))
        return lax.dynamic_update_slice(done, part, corner, allow_negative_indices=False)

    return lax.fori_loop(true(0), true(math.prod(counts)), step, result)


def _windowed(params: dict[str, Any]) -> list[int]:
    """The axes along which a window does more than stand on one element."""
    return [axis for axis, item in enumerate(zip(params["window_dimensions"], params["window_strides"],
                                                 params["padding"])) if item != (1, 1, (0, 0))]


@rule("reduce_window_sum", "reduce_window_max", "reduce_window_min", sized="padding")
def _pool(site: Site, array: Any) -> Sequence[Any]:
    params, padding, shape = site.params, list(site.params["padding"]), list(array.shape)
    expect(set(params["base_dilation"]) <= {1})
    array = neutralised(site, array, _windowed(params))
    for axis in _windowed(params):
        if any(map(varies, (site.inputs[0][axis], *padding[axis]))):
            span = (params["window_dimensions"][axis] - 1) * params["window_dilation"][axis] + 1
            low, high = _sides(shape[axis], padding[axis][0], room(site.outputs[0][axis]),
                               params["window_strides"][axis], span)
            padding[axis], shape[axis] = (low, max(high, 0)), shape[axis] + min(high, 0)
    return site.bind(resized(array, shape), padding=tuple(padding))


@rule("select_and_scatter_add")
def _unpool(site: Site, grads: Any, array: Any) -> Sequence[Any]:
    expect_fixed(site.inputs[1], _windowed(site.params))
    return site.bind(grads, array)
