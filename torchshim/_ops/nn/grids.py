"""Sampling images at given points, and the grids of points for affine maps."""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.arguments import expect_tensor
from torchshim._ops.nn.filters import cubic_weights
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op, public
from torchshim._tensor.tensor import Tensor

_MODES = ("bilinear", "nearest", "bicubic")
_PADDINGS = ("zeros", "border", "reflection")


def _folded(position: Array, size: int, padding: str, align_corners: bool) -> Array:
    """A position brought inside the axis, as the padding mode asks. At the very edge it has no gradient."""
    if padding == "zeros":
        return position
    if padding == "reflection":
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        away = jnp.where(position < low, low - position, position - low)
        rest = lax.rem(away, np.array(2 * span or 1, away.dtype))
        position = jnp.where(rest <= span, rest, 2 * span - rest) + low
    return jnp.where(position > 0, jnp.where(position < size - 1, position, size - 1), 0)


def _neighbours(coordinate: Array, size: int, mode: str, padding: str, align_corners: bool) -> list[tuple[Any, Any]]:
    """The whole positions around a coordinate in [-1, 1], each with its weight."""
    position = (coordinate + 1) * ((size - 1) / 2) if align_corners else (coordinate + 1) * (size / 2) - 0.5
    if mode == "bicubic":
        left = jnp.floor(position)
        return [(_folded(left + offset, size, padding, align_corners), weight)
                for offset, weight in enumerate(cubic_weights(position - left), -1)]
    position = _folded(position, size, padding, align_corners)
    if mode == "nearest":
        return [(jnp.round(position), 1)]
    left = jnp.floor(position)
    return [(left, left + 1 - position), (left + 1, position - left)]


def _check_grid(input: Array, grid: Array, mode: str) -> None:
    count = input.ndim - 2
    if count not in (2, 3) or grid.ndim != input.ndim or grid.shape[0] != input.shape[0] or grid.shape[-1] != count:
        raise RuntimeError("grid_sample: expected an (N, C, H, W) input with an (N, h, w, 2) grid, or an "
                           f"(N, C, D, H, W) input with an (N, d, h, w, 3) grid, but got {list(input.shape)} and "
                           f"{list(grid.shape)}")
    if 0 in input.shape[2:]:
        raise RuntimeError(f"grid_sample: expected non-empty spatial dimensions, but the input has size "
                           f"{list(input.shape)}")
    if count == 3 and mode == "bicubic":
        raise RuntimeError("grid_sample has no bicubic mode for volumes; use bilinear or nearest")


@op(TORCH, promote=FLOATING, autocast="float32", aliases=("grid_sampler_2d", "grid_sampler_3d"))
def grid_sampler(input: Array, grid: Array, interpolation_mode: int, padding_mode: int, align_corners: bool) -> Array:
    """`nn.functional.grid_sample`, with its two modes given by number."""
    if interpolation_mode not in range(3) or padding_mode not in range(3):
        raise RuntimeError(f"grid_sampler: each mode is 0, 1 or 2, but got {interpolation_mode} and {padding_mode}")
    mode, padding = _MODES[interpolation_mode], _PADDINGS[padding_mode]
    _check_grid(input, grid, mode)
    batch, channels, *space = input.shape
    # With the channels last, each point gathers one contiguous row.
    pixels = input.reshape(batch, channels, math.prod(space)).swapaxes(1, 2)
    points = grid.reshape(batch, math.prod(grid.shape[1:-1]), len(space))
    neighbours = [_neighbours(points[..., len(space) - 1 - axis], size, mode, padding, align_corners)
                  for axis, size in enumerate(space)]
    terms = []
    for corner in itertools.product(*neighbours):
        index, inside = 0, True
        for (place, _), size in zip(corner, space):
            within = (place >= 0) & (place < size)
            index, inside = index * size + jnp.where(within, place, 0).astype(np.int64), inside & within
        found = jnp.take_along_axis(pixels, jnp.expand_dims(index, 2), 1, mode="promise_in_bounds")
        found = jnp.where(jnp.expand_dims(inside, 2), found, 0)
        terms.append(found if mode == "nearest" else found * jnp.expand_dims(math.prod(item[1] for item in corner), 2))
    return functools.reduce(lax.add, terms).swapaxes(1, 2).reshape(batch, channels, *grid.shape[1:-1])


def _aligned(name: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn(f"{name} takes align_corners=False by default, where PyTorch before 1.3 took True. Pass it to "
                      "silence this warning.")
    return bool(align_corners)


@public(FUNCTIONAL, autocast="float32")
def grid_sample(input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros",
                align_corners: bool | None = None) -> Tensor:
    """The input's values at the points of `grid`, each (x, y) or (x, y, z) with -1 and 1 at the edges."""
    if mode not in _MODES or padding_mode not in _PADDINGS:
        raise ValueError(f"grid_sample: expected a mode in {_MODES} and a padding_mode in {_PADDINGS}, but got "
                         f"{mode!r} and {padding_mode!r}")
    return grid_sampler(input, grid, _MODES.index(mode), _PADDINGS.index(padding_mode),
                        _aligned("grid_sample", align_corners))


@op(TORCH, promote=FLOATING)
def affine_grid_generator(theta: Array, size: Sequence[int], align_corners: bool) -> Array:
    """`nn.functional.affine_grid`, with `align_corners` required."""
    space = size[2:]
    if len(space) not in (2, 3) or theta.shape != (size[0], len(space), len(space) + 1):
        raise RuntimeError(f"affine_grid: expected an (N, 2, 3) theta for a size (N, C, H, W) or an (N, 3, 4) one for "
                           f"(N, C, D, H, W), but got {list(theta.shape)} for {list(size)}")
    columns = lax.expand_dims(theta, range(1, len(space) + 1))
    grid = columns[..., -1]
    for axis, count in enumerate(space):
        ticks = (2 * np.arange(count) + 1 - count) / max(count - bool(align_corners), 1)
        shape = [count if place == axis + 1 else 1 for place in range(grid.ndim)]
        grid = grid + columns[..., len(space) - 1 - axis] * ticks.astype(theta.dtype).reshape(shape)
    return grid


@public(FUNCTIONAL)
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid with which `grid_sample` applies the affine maps `theta`, for an output of `size`."""
    aligned, count = _aligned("affine_grid", align_corners), len(size) - 2
    if not expect_tensor("affine_grid", theta).dtype.is_floating_point:
        raise ValueError(f"affine_grid: expected a floating point theta, but got {theta.dtype}")
    if count not in (2, 3):
        raise NotImplementedError(f"affine_grid takes a size of 4 or 5 entries, but got {list(size)}")
    if theta.shape[1:] != (count, count + 1) or min(size) <= 0:
        raise ValueError(f"affine_grid: expected a positive size and a theta of size (N, {count}, {count + 1}), but "
                         f"got {list(size)} and {list(theta.shape)}")
    return affine_grid_generator(theta, size, aligned)
