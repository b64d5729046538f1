"""Deformable convolution: each tap of the filter reads the image at a learnt offset, and may be scaled by a mask."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.indexing import updates
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING


class _Geometry(NamedTuple):
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int
    offset_groups: int


def _output_size(input: Array, weight: Array, offset: Array, mask: Array | None, geometry: _Geometry) -> list[int]:
    stride, padding, dilation, groups, offset_groups = geometry
    if not input.ndim == weight.ndim == offset.ndim == 4:
        raise RuntimeError(f"deform_conv2d needs an input, a weight and offsets of 4 dimensions each, but got "
                           f"{list(input.shape)}, {list(weight.shape)} and {list(offset.shape)}")
    if min(*stride, *dilation, *weight.shape[2:], groups, offset_groups) < 1 or min(padding) < 0:
        raise RuntimeError(f"deform_conv2d needs a positive stride, dilation, filter size and number of groups, and no "
                           f"negative padding, but got {geometry} and a weight of shape {list(weight.shape)}")
    if weight.shape[1] * groups != input.shape[1] or weight.shape[0] % groups or input.shape[1] % offset_groups:
        raise RuntimeError(f"deform_conv2d cannot divide {input.shape[1]} channels among a weight of shape "
                           f"{list(weight.shape)} in {groups} groups, and {offset_groups} groups of offsets")
    size = [(input.shape[2 + axis] + 2 * padding[axis] - dilation[axis] * (weight.shape[2 + axis] - 1) - 1)
            // stride[axis] + 1 for axis in range(2)]
    if min(size) < 1:
        raise RuntimeError(f"deform_conv2d: the filter is larger than the padded input of shape {list(input.shape)}")
    for name, item, each in (("offset", offset, 2), ("mask", mask, 1)):
        wanted = (input.shape[0], each * offset_groups * weight.shape[2] * weight.shape[3], *size)
        if item is not None and item.shape != wanted:
            raise RuntimeError(f"deform_conv2d needs a {name} of shape {list(wanted)}, but got {list(item.shape)}")
    return size


def _interpolated(table: Array, image_size: Sequence[int], down: Array, across: Array, scale: Array) -> Array:
    """The values (N, H', W', G, C / G) at some places. The table has a row per (image, group, pixel), then zeros."""
    height, width = image_size
    planes = jnp.arange(down.shape[0] * down.shape[3]).reshape(down.shape[0], 1, 1, down.shape[3])
    top, left, total = jnp.floor(down), jnp.floor(across), None
    for row, tall in ((top, 1 - (down - top)), (top + 1, down - top)):
        for column, wide in ((left, 1 - (across - left)), (left + 1, across - left)):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = (planes * height + row.astype(np.int64)) * width + column.astype(np.int64)
            values = updates.read(table, [jnp.where(inside, index, len(table) - 1)])
            part = values * (tall * wide * scale)[..., None]
            total = part if total is None else total + part
    return total


def _convolved(input: Array, weight: Array, offset: Array, mask: Array | None, bias: Array,
               geometry: _Geometry) -> Array:
    size, (count, channels, *image_size) = _output_size(input, weight, offset, mask, geometry), input.shape
    if bias.shape != weight.shape[:1]:
        raise RuntimeError(f"deform_conv2d needs a bias of shape [{len(weight)}], but got {list(bias.shape)}")
    stride, padding, dilation, groups, parts = geometry
    taps = weight.shape[2] * weight.shape[3]
    total = jnp.zeros((groups, count * size[0] * size[1], len(weight) // groups), input.dtype)
    if input.size and total.size:
        table = input.reshape(count * parts, channels // parts, -1).mT.reshape(-1, channels // parts)
        table = jnp.concatenate([table, jnp.zeros_like(table[:1])])
        grid = [np.arange(size[axis]) * stride[axis] - padding[axis] for axis in range(2)]

        @jax.checkpoint  # or the backward pass would keep four copies of the image for each tap
        def add_tap(total: Array, items: Sequence[Array]) -> tuple[Array, None]:
            tap, filters, shift, scale = items
            row, column = jnp.divmod(tap, weight.shape[3])
            down = (grid[0] + row * dilation[0]).astype(shift.dtype)[:, None, None] + shift[0]
            across = (grid[1] + column * dilation[1]).astype(shift.dtype)[:, None] + shift[1]
            values = _interpolated(table, image_size, down, across, 1 if scale is None else scale)
            return total + lax.dot_general(values.reshape(-1, groups, channels // groups), filters,
                                           (((2,), (2,)), ((1,), (0,)))), None

        total, _ = lax.scan(add_tap, total, (
            jnp.arange(taps), jnp.moveaxis(weight.reshape(groups, -1, weight.shape[1], taps), 3, 0),
            offset.reshape(count, parts, taps, 2, *size).transpose(2, 3, 0, 4, 5, 1),
            None if mask is None else mask.reshape(count, parts, taps, *size).transpose(2, 0, 3, 4, 1)))
    total = total.reshape(groups, count, *size, len(weight) // groups).transpose(1, 0, 4, 2, 3)
    return total.reshape(count, len(weight), *size) + bias[:, None, None]


@kernel(FLOATING)
def deform_conv2d(input: Array, weight: Array, offset: Array, mask: Array | None, bias: Array,
                  geometry: tuple[object, ...]) -> Array:
    """`geometry` is the stride, the padding, the dilation, and the numbers of groups of the weight and the offsets."""
    return _convolved(input, weight, offset, mask, bias, _Geometry._make(geometry))


@kernel(FLOATING)
def deform_conv2d_backward(grad: Array, input: Array, weight: Array, offset: Array, mask: Array | None, bias: Array,
                           geometry: tuple[object, ...]) -> tuple[Array, ...]:
    """The gradient of each operand of `deform_conv2d` that is there."""
    _, pull = jax.vjp(lambda *arrays: _convolved(*arrays, _Geometry._make(geometry)),  # type: ignore[call-arg]
                      input, weight, offset, mask, bias)
    return tuple(item for item in pull(grad) if item is not None)
