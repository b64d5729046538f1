"""Resizing pictures of any sizes. The filters are OpenCV's, as in OneFlow, and differ from Pillow's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn._ofrecord.batches import EXTENSION, NAME, Batch, expect, positive
from torchshim.nn.modules.module import Module

_FILTERS = ("auto", "nearest_neighbor", "bilinear", "bicubic", "area")


def _taps(old: int, new: int, kind: str) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel along an axis, the old ones that it is made of and their weights."""
    steps, scale = np.arange(new)[:, None], old / new
    first = steps * old // new
    if kind == "nearest_neighbor":
        return first, np.ones((new, 1))
    if kind == "area":
        places = first + np.arange(int(scale) + 2)
        return places, (np.minimum((steps + 1) * scale, places + 1) - np.maximum(steps * scale, places)).clip(0) / scale
    if kind == "two areas":  # what "area" does along both axes when either grows
        share = ((steps + 1) * old - (first + 1) * new).clip(0) % old / old
        return first + np.arange(2), np.hstack([1 - share, share])
    centres = (steps + 0.5) * scale - 0.5
    places = np.floor(centres).astype(int) + (np.arange(2) if kind == "bilinear" else np.arange(-1, 3))
    gap = np.abs(centres - places)
    return places, 1 - gap if kind == "bilinear" else np.where(gap <= 1, (1.25 * gap - 2.25) * gap ** 2 + 1,
                                                                -0.75 * (gap - 1) * (gap - 2) ** 2)


def resized(picture: np.ndarray, width: int, height: int, kind: str = "auto") -> np.ndarray:
    """A picture of [height, width, channels] in uint8."""
    if kind == "auto":
        kind = "bilinear" if height >= picture.shape[0] and width >= picture.shape[1] else "area"
    if kind == "area" and (height > picture.shape[0] or width > picture.shape[1]):
        kind = "two areas"
    for length in (height, width):
        places, weights = _taps(len(picture), length, kind)
        picture = np.einsum("nt,ntwc->nwc", weights.astype(np.float32),
                            picture.take(places, 0, mode="clip").astype(np.float32, copy=False)).swapaxes(0, 1)
    return picture.round().clip(0, 255).astype(np.uint8)


@constrained(extension=EXTENSION, ignored=NAME)
class Resize(Module):
    """Gives (pictures, scales, sizes), the latter two with a row of (width, height) for each picture.

    target_size: (width, height), for a tensor of [batch, height, width, channels] and no sizes. With
        `keep_aspect_ratio` it is the length of the "shorter" or "longer" `resize_side`, and the pictures stay a batch.
    min_size, max_size: bounds on the shorter and the longer side, which win over that length.
    """

    def __init__(self, target_size: int | Sequence[int], min_size: int | None = None, max_size: int | None = None,
                 keep_aspect_ratio: bool = False, resize_side: str = "shorter", channels: int = 3, dtype: Any = None,
                 interpolation_type: str = "auto", name: str | None = None) -> None:
        super().__init__()
        del name
        if interpolation_type not in _FILTERS or resize_side not in ("shorter", "longer"):
            raise ValueError(f"interpolation_type must be one of {_FILTERS} and resize_side 'shorter' or 'longer', but "
                             f"they are {interpolation_type!r} and {resize_side!r}")
        self.target_size = [positive(item, "target_size") for item in np.ravel(target_size)]
        if len(self.target_size) != (1 if keep_aspect_ratio else 2) or not keep_aspect_ratio and (min_size or max_size):
            raise ValueError("Resize takes target_size=(width, height), or with keep_aspect_ratio=True one length and "
                             "bounds")
        if keep_aspect_ratio and dtype not in (None, torch.uint8):
            raise ValueError(f"with keep_aspect_ratio the pictures stay in uint8, but dtype is {dtype}")
        self.min_size, self.max_size, self.resize_side = min_size, max_size, resize_side
        self.channels, self.dtype, self.interpolation_type = channels, dtype, interpolation_type

    def _size_for(self, old: np.ndarray) -> Sequence[int]:
        if len(self.target_size) == 2:
            return self.target_size
        side, length = old.min() if self.resize_side == "shorter" else old.max(), self.target_size[0]
        if self.max_size and round(old.max() * length / side) > self.max_size:
            side, length = old.max(), self.max_size
        if self.min_size and round(old.min() * length / side) < self.min_size:
            side, length = old.min(), self.min_size
        return [max(1, round(item * length / side)) for item in old]

    def forward(self, input: Batch) -> tuple[Batch | Tensor, Tensor, Tensor | None]:
        batch = expect(input, "pictures", self)
        olds = [np.array(item.shape[1::-1]) for item in batch.items]
        sizes = [self._size_for(old) for old in olds]
        pictures = [resized(item, size[0], size[1], self.interpolation_type) for item, size in zip(batch.items, sizes)]
        scales = batch.spread.tensor([size / old for size, old in zip(sizes, olds)], (2,), np.float32)
        if len(self.target_size) == 1:
            return batch.holding("pictures", pictures), scales, batch.spread.tensor(sizes, (2,), np.int32)
        if pictures and pictures[0].shape[2] != self.channels:
            raise ValueError(f"channels is {self.channels}, but the pictures have {pictures[0].shape[2]}")
        shape = (*self.target_size[::-1], self.channels)
        return batch.spread.tensor(pictures, shape, np.uint8, self.dtype), scales, None
