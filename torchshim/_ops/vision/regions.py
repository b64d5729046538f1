"""Pooling of regions of interest into P x Q bins: RoIAlign, RoIPool, and the position-sensitive form of each.

A region is (image, x1, y1, x2, y2). Where `sensitive`, channel (c * P + p) * Q + q serves just bin (p, q) of channel c.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.indexing import updates
from torchshim._ops.vision import samples
from torchshim._ops.vision.samples import Sampling
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING

_FARTHEST = 1 << 24  # pixels
_LARGEST = 64  # times the image's longer side. The samples of a larger region would take without end.


class _Images(NamedTuple):
    """A batch of images as a table with a row for each pixel, or where `sensitive` for each bin of each pixel."""

    shape: tuple[int, ...]
    bins: tuple[int, ...]
    sensitive: bool

    @property
    def planes(self) -> int:
        """The rows of one pixel."""
        return math.prod(self.bins) if self.sensitive else 1

    @property
    def nowhere(self) -> int:
        """The last row, which is zero."""
        return self.shape[0] * self.shape[2] * self.shape[3] * self.planes

    @property
    def channels(self) -> int:
        """Those of the result."""
        return self.shape[1] // self.planes

    def table(self, input: Array) -> Array:
        """The images as their table."""
        pixels = input.reshape(self.shape[0], self.channels, self.planes, *self.shape[2:]).transpose(0, 3, 4, 2, 1)
        return jnp.concatenate([pixels.reshape(-1, self.channels), jnp.zeros((1, self.channels), input.dtype)])

    def images(self, table: Array) -> Array:
        """The way back from `table`."""
        pixels = table[:-1].reshape(self.shape[0], *self.shape[2:], self.planes, self.channels)
        return pixels.transpose(0, 4, 3, 1, 2).reshape(self.shape)

    def rows(self, image: Array, down: Array, across: Array) -> Array:
        """The rows (T, P, Q), from T images, and the pixels (T, P) and (T, Q), which are negative where outside."""
        down, across = down[:, :, None], across[:, None, :]
        pixel = (image[:, None, None] * self.shape[2] + down) * self.shape[3] + across
        row = pixel * self.planes + jnp.arange(self.planes).reshape(self.bins) if self.sensitive else pixel
        return jnp.where((down < 0) | (across < 0), self.nowhere, row)


def _checked(shape: Sequence[int], rois: Array, bins: Sequence[int], sensitive: bool) -> _Images:
    if len(shape) != 4 or rois.ndim != 2 or rois.shape[1] != 5:
        raise RuntimeError(f"pooling regions needs images (N, C, H, W) and regions (K, 5), but got {list(shape)} and "
                           f"{list(rois.shape)}")
    if min(bins) < 1:
        raise RuntimeError(f"a region is pooled into at least one bin each way, not {list(bins)}")
    if sensitive and shape[1] % math.prod(bins):
        raise RuntimeError(f"position-sensitive pooling into {list(bins)} bins needs a multiple of {math.prod(bins)} "
                           f"channels, but got {shape[1]}")
    return _Images(tuple(map(int, shape)), tuple(bins), sensitive)


def _corners(images: _Images, rois: Array, scale: Array) -> tuple[Array, Array, Array]:
    """Each region's image, and its first and last corners as (y, x) in pixels."""
    image, corners = rois[:, 0], rois[:, 1:] * scale
    known, near = (image > -1) & (image < images.shape[0]), jnp.abs(corners) < _FARTHEST
    require(known, IndexError, f"a region names image {{}}, but the batch has {images.shape[0]}", image)
    require(near, RuntimeError, f"a region has the coordinate {{}}. It must be finite, and below {_FARTHEST}.", corners)
    corners = jnp.where(near, corners, 0)
    return jnp.where(known, image, 0).astype(np.int64), corners[:, 1::-1], corners[:, :1:-1]


def _neighbours(place: Array, size: int) -> list[tuple[Array, Array]]:
    """The two pixels around each place, with their weights. A place up to a pixel outside counts as the border."""
    inside, place = (place >= -1) & (place <= size), jnp.clip(place, 0, size - 1)
    low = jnp.floor(place)
    return [(jnp.where(inside, jnp.minimum(pixel.astype(np.int64), size - 1), -1), weight)
            for pixel, weight in ((low, 1 - (place - low)), (low + 1, place - low))]


def _interpolating(images: _Images, rois: Array, scale: Array, ratio: int, aligned: bool) -> Sampling:
    image, first, last = _corners(images, rois, scale)
    first, last = (first - 0.5, last - 0.5) if aligned else (first, last)
    extent = last - first if aligned else jnp.maximum(last - first, 1)
    step = extent / np.array(images.bins, extent.dtype)
    grid = jnp.full_like(step, ratio)
    if ratio <= 0:
        bounded = extent <= _LARGEST * max(*images.shape[2:], *images.bins)
        require(bounded, RuntimeError, f"a region is {{}} pixels long, over {_LARGEST} times as much as the image. "
                "Check spatial_scale, or give a sampling_ratio.", extent)
        grid = jnp.where(bounded, jnp.ceil(step), 0)
    count, whole = grid[:, 0] * grid[:, 1], jnp.maximum(grid, 0).astype(np.int64)

    def taps(regions: Array, numbers: Array) -> tuple[Array, Array]:
        sides = []
        for axis, number in enumerate(jnp.divmod(numbers, jnp.maximum(whole[regions, 1], 1))):
            start, length, parts = (item[regions, axis, None] for item in (first, step, jnp.maximum(grid, 1)))
            within = (number[:, None].astype(start.dtype) + 0.5) * length / parts
            sides.append(_neighbours(start + jnp.arange(images.bins[axis], dtype=start.dtype) * length + within,
                                     images.shape[2 + axis]))
        pairs = [(down, across) for down in sides[0] for across in sides[1]]
        return (jnp.stack([images.rows(image[regions], down[0], across[0]) for down, across in pairs]),
                jnp.stack([down[1][:, :, None] * across[1][:, None, :] for down, across in pairs]))

    divisor = (count if images.sensitive else jnp.maximum(count, 1))[:, None, None]
    return Sampling(whole[:, 0] * whole[:, 1], taps, jnp.broadcast_to(divisor, (len(rois), *images.bins)))


def _covering(images: _Images, rois: Array, scale: Array, margin: int = 0) -> Sampling:
    """Each whole pixel of each bin, row by row. Bins end `margin` pixels before the image does."""
    image, *corners = _corners(images, rois, scale)
    first, last = (lax.round(item).astype(np.int64) for item in corners)
    extent = jnp.maximum(last - first + int(not images.sensitive), 1).astype(rois.dtype)
    step = extent / np.array(images.bins, rois.dtype)
    starts, lengths = [], []
    for axis, count in enumerate(images.bins):
        edges = jnp.arange(count + 1, dtype=step.dtype) * step[:, axis, None]
        start, stop = (jnp.clip(item.astype(np.int64) + first[:, axis, None], 0, images.shape[2 + axis] - margin)
                       for item in (jnp.floor(edges[:, :-1]), jnp.ceil(edges[:, 1:])))
        starts.append(start)
        lengths.append(stop - start)
    tallest, widest = (item.max(1) for item in lengths)

    def taps(regions: Array, numbers: Array) -> tuple[Array, Array]:
        rows = images.rows(image[regions], *(
            jnp.where(number[:, None] < length[regions], start[regions] + number[:, None], -1)
            for number, start, length in zip(jnp.divmod(numbers, jnp.maximum(widest[regions], 1)), starts, lengths)))
        return rows[None], jnp.ones((1, *rows.shape), rois.dtype)

    return Sampling(tallest * widest, taps, jnp.maximum(lengths[0][:, :, None] * lengths[1][:, None, :], 1).astype(
        rois.dtype))


def _is_empty(images: _Images, rois: Array) -> bool:
    return 0 in images.shape or not rois.size


@kernel(FLOATING)
def average_regions(input: Array, rois: Array, scale: Scalar, bins: Sequence[int], sensitive: bool,
                    sampling: tuple[int, bool] | None) -> Array:
    """The mean of each bin, as (K, C, P, Q): of its pixels, or interpolated with `sampling` as (ratio, aligned)."""
    images = _checked(input.shape, rois, bins, sensitive)
    if _is_empty(images, rois):
        return jnp.zeros((len(rois), images.channels, *bins), input.dtype)
    # torchvision's position-sensitive means leave out the last row and column, though their gradients do not.
    taken = _covering(images, rois, scale, 1) if sampling is None else _interpolating(images, rois, scale, *sampling)
    return samples.averages(images.table(input), taken).transpose(0, 3, 1, 2)


@kernel(FLOATING)
def average_regions_backward(grad: Array, rois: Array, scale: Scalar, shape: Sequence[int], sensitive: bool,
                             sampling: tuple[int, bool] | None) -> Array:
    """The gradient of the images, which have that `shape`, in `average_regions`."""
    images = _checked(shape, rois, grad.shape[2:], sensitive)
    if _is_empty(images, rois):
        return jnp.zeros(shape, grad.dtype)
    taken = _covering(images, rois, scale) if sampling is None else _interpolating(images, rois, scale, *sampling)
    return images.images(samples.spread(grad.transpose(0, 2, 3, 1), images.nowhere + 1, taken))


@kernel(FLOATING)
def max_regions(input: Array, rois: Array, scale: Scalar, bins: Sequence[int]) -> tuple[Array, Array]:
    """The largest element of each bin and its place in its plane, as (K, C, P, Q). An empty bin has 0 and -1."""
    images = _checked(input.shape, rois, bins, False)
    if _is_empty(images, rois):
        shape = (len(rois), images.channels, *bins)
        return jnp.zeros(shape, input.dtype), jnp.full(shape, -1, np.int32)
    lowest = np.finfo(input.dtype).min

    def keep_larger(state: tuple[Array, Array], values: Array, rows: Array, _: Array) -> tuple[Array, Array]:
        """The place stays -1 while the bin has had no pixel, and -2 while all were NaN or -inf."""
        inside, place = rows != images.nowhere, (rows % math.prod(images.shape[2:])).astype(np.int32)
        better = inside & (values > state[0])
        return jnp.where(better, values, state[0]), jnp.where(better, place, jnp.where(
            inside & (state[1] == -1), np.int32(-2), state[1]))

    best, place = samples.fold(images.table(input), _covering(images, rois, scale), (lowest, np.int32(-1)), keep_larger)
    return jnp.where(place == -1, 0, best).transpose(0, 3, 1, 2), jnp.maximum(place, -1).transpose(0, 3, 1, 2)


@kernel(FLOATING)
def max_regions_backward(grad: Array, rois: Array, argmax: Raw, shape: Sequence[int]) -> Array:
    """The gradient of the images, which have that `shape`, in `max_regions`."""
    if 0 in shape:
        return jnp.zeros(shape, grad.dtype)
    planes = rois[:, :1].astype(np.int64) * shape[1] + jnp.arange(shape[1])
    places = planes[:, :, None, None] * (shape[2] * shape[3]) + jnp.maximum(argmax, 0)
    return updates.add_at(jnp.zeros(math.prod(shape), grad.dtype), [places], jnp.where(argmax < 0, 0, grad)).reshape(
        shape)
