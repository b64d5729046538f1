"""Rearranging images: into patches and back, and between channels and pixels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.values import Shape
from torchshim._ops.nn import geometry
from torchshim._ops.nn.geometry import Axis, Sizes, per_axis
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op
from torchshim._tensor.strides import like_image


def _patch_axes(name: str, dtype: np.dtype, space: Shape, sizes: Sequence[Any]) -> list[Axis]:
    """The windows over a plane. `sizes` holds kernel_size, stride, padding and dilation as the user gave them."""
    if dtype.kind in "iu":
        raise NotImplementedError(f"{name} is not implemented for torch.{dtype}; convert the input with .float()")
    settings = [per_axis(name, label, given, 2, int(label != "padding"))
                for label, given in zip(("kernel_size", "stride", "padding", "dilation"), sizes)]
    axes = [Axis._make((*row, geometry.window_count(*row))) for row in zip(space, *settings)]
    if any(axis.windows < 1 for axis in axes):
        raise RuntimeError(f"{name}: no patch of size {list(settings[0])} with dilation {list(settings[3])} fits an "
                           f"image of size {list(space)} with padding {list(settings[2])}")
    return axes


def _patches(images: Array, axes: Sequence[Axis]) -> Array:
    """(..., height, width) as (..., row taps, column taps, rows, columns)."""
    lead = images.ndim - 2
    if all(axis.tiled for axis in axes):
        return geometry.tiles(images, axes)[0].transpose(*range(lead), lead + 1, lead + 3, lead, lead + 2)
    result = jnp.pad(images, [(0, 0)] * lead + [(axis.padding, axis.padding) for axis in axes])
    for offset, axis in enumerate(axes):
        reach = (axis.windows - 1) * axis.stride + 1
        result = jnp.stack([lax.slice_in_dim(result, start, start + reach, axis.stride, result.ndim - 2 + offset)
                            for start in range(0, axis.taps * axis.dilation, axis.dilation)], lead + offset)
    return result


@op(FUNCTIONAL)
def unfold(input: Array, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Array:
    """Cut (batch, channels, height, width) into (batch, channels * taps, patches). The batch is optional."""
    geometry.check_images("unfold", input.shape, 2)
    patches = _patches(input, _patch_axes("unfold", input.dtype, input.shape[-2:],
                                          (kernel_size, stride, padding, dilation)))
    return patches.reshape(*input.shape[:-3], math.prod(patches.shape[-5:-2]), math.prod(patches.shape[-2:]))


@op(FUNCTIONAL)
def fold(input: Array, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0,
         stride: Sizes = 1) -> Array:
    """The transpose of `unfold`: add (batch, channels * taps, patches) up into (batch, channels, *output_size)."""
    geometry.check_images("fold", input.shape, 1)
    space = per_axis("fold", "output_size", output_size, 2, 1)
    axes = _patch_axes("fold", input.dtype, space, (kernel_size, stride, padding, dilation))
    taps, windows = [axis.taps for axis in axes], [axis.windows for axis in axes]
    if input.shape[-2] % math.prod(taps) or input.shape[-1] != math.prod(windows):
        raise RuntimeError(f"fold: expected an input of size (..., channels * {math.prod(taps)}, {math.prod(windows)}) "
                           f"for {windows} patches of size {taps}, but got {list(input.shape)}")
    lead = (*input.shape[:-2], input.shape[-2] // math.prod(taps))
    terms = input.astype(np.float32) if input.dtype.kind == "b" else input
    add_up = jax.linear_transpose(lambda images: _patches(images, axes),
                                  jax.ShapeDtypeStruct((*lead, *space), terms.dtype))
    return add_up(terms.reshape(*lead, *taps, *windows))[0].astype(input.dtype)


def _check_pixels(name: str, input: Array, factor: int) -> None:
    if input.ndim < 3 or factor <= 0:
        raise RuntimeError(f"{name} expects an input of at least 3 dimensions and a positive factor, but got size "
                           f"{list(input.shape)} and the factor {factor}")


@op(TORCH, FUNCTIONAL, promote=EXACT, strides=like_image)
def pixel_shuffle(input: Array, upscale_factor: int) -> Array:
    """Rearrange (..., C * r * r, H, W) as (..., C, H * r, W * r)."""
    _check_pixels("pixel_shuffle", input, upscale_factor)
    (*lead, channels, height, width), factor = input.shape, upscale_factor
    if channels % factor ** 2:
        raise RuntimeError(f"pixel_shuffle expects channels that divide by the square of {factor}, but got {channels}")
    cells = input.reshape(*lead, channels // factor ** 2, factor, factor, height, width)
    return jnp.moveaxis(cells, (-4, -3), (-3, -1)).reshape(*cells.shape[:-4], height * factor, width * factor)


@op(TORCH, FUNCTIONAL, promote=EXACT, strides=like_image)
def pixel_unshuffle(input: Array, downscale_factor: int) -> Array:
    """Rearrange (..., C, H * r, W * r) as (..., C * r * r, H, W)."""
    _check_pixels("pixel_unshuffle", input, downscale_factor)
    (*lead, channels, height, width), factor = input.shape, downscale_factor
    if height % factor or width % factor:
        raise RuntimeError(f"pixel_unshuffle expects a height and width that divide by {factor}, but got {height} and "
                           f"{width}")
    cells = jnp.moveaxis(input.reshape(*lead, channels, height // factor, factor, width // factor, factor),
                         (-3, -1), (-4, -3))
    return cells.reshape(*lead, channels * factor ** 2, *cells.shape[-2:])


@op(TORCH, FUNCTIONAL, promote=EXACT, strides=like_image, aliases=("native_channel_shuffle",))
def channel_shuffle(input: Array, groups: int) -> Array:
    """Cut the channels of (batch, channels, ...) into groups, and take one from each in turn."""
    if input.ndim < 3 or groups <= 0 or input.shape[1] % groups:
        raise RuntimeError(f"channel_shuffle expects an input of at least 3 dimensions whose channels divide into a "
                           f"positive number of groups, but got size {list(input.shape)} and {groups} groups")
    batch, channels, *space = input.shape
    return input.reshape(batch, groups, channels // groups, *space).swapaxes(1, 2).reshape(input.shape)
