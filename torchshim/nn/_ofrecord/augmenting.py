"""The last steps from pictures to a model's input."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn._ofrecord.batches import EXTENSION, Batch, Spread, expect, positive, seed_for
from torchshim.nn._ofrecord.pictures import channels_of
from torchshim.nn.modules.module import Module


@constrained(extension=EXTENSION)
class CoinFlip(Module):
    """Each call gives `batch_size` numbers in int8, which are 1 with the given probability and otherwise 0."""

    def __init__(self, batch_size: int = 1, random_seed: int | None = None, probability: float = 0.5,
                 device: Any = None, placement: Any = None, sbp: Any = None) -> None:
        super().__init__()
        if not 0 <= probability <= 1:
            raise ValueError(f"probability must be between 0 and 1, but is {probability}")
        self.batch_size, self.probability = positive(batch_size, "batch_size"), probability
        self._spread = Spread(batch_size, device, placement, sbp)
        self._generator = self._spread.generator(seed_for(random_seed))

    def forward(self) -> Tensor:
        return self._spread.tensor(list(self._generator.random(self._spread.rows) < self.probability), (), np.int8)


def _own_rows(tensor: Tensor, spread: Spread) -> list[Any]:
    return list(tensor.to_local().numpy(force=True)) if spread.rows else []


@constrained(extension=EXTENSION)
class CropMirrorNormalize(Module):
    """Cuts a window out of each picture, mirrors it where `mirror` is not 0, and gives (window - mean) / std.

    The input is a batch of pictures, or a tensor of [batch, height, width, channels], which needs no cropping.
    crop_pos_y, crop_pos_x: from 0 for the top or left to 1 for the bottom or right.
    """

    def __init__(self, color_space: str = "BGR", output_layout: str = "NCHW", crop_h: int = 0, crop_w: int = 0,
                 crop_pos_y: float = 0.5, crop_pos_x: float = 0.5, mean: Sequence[float] = (0.0,),
                 std: Sequence[float] = (1.0,), output_dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self._channels = channels_of(color_space)
        if output_layout not in ("NCHW", "NHWC") or not output_dtype.is_floating_point:
            raise ValueError(f"the output must be NCHW or NHWC, and floating, not {output_layout} of {output_dtype}")
        if not {len(mean), len(std)} <= {1, self._channels}:
            raise ValueError(f"mean and std need one number, or one for each channel of {color_space}")
        if min(crop_h, crop_w, crop_pos_y, crop_pos_x) < 0 or max(crop_pos_y, crop_pos_x) > 1:
            raise ValueError("crop_h and crop_w must not be negative, and crop_pos_y and crop_pos_x lie from 0 to 1")
        self.output_layout, self.output_dtype, self.mean, self.std = output_layout, output_dtype, mean, std
        self.crop_h, self.crop_w, self.crop_pos_y, self.crop_pos_x = crop_h, crop_w, crop_pos_y, crop_pos_x

    def _window(self, picture: np.ndarray, origin: str, shape: tuple[int, int, int], mirror: bool) -> np.ndarray:
        spare = np.subtract(picture.shape, shape)
        if spare.min() < 0 or spare[2]:
            raise ValueError(f"{origin} has a picture of {picture.shape}, which holds no window of {shape}")
        top, left = np.multiply(spare[:2], [self.crop_pos_y, self.crop_pos_x], dtype=np.float32).astype(int)
        window = picture[top:top + shape[0], left:left + shape[1]][:, ::-1 if mirror else 1]
        window = (window - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)
        return window.transpose(2, 0, 1) if self.output_layout == "NCHW" else window

    def forward(self, input: Batch | Tensor, mirror: Tensor | None = None) -> Tensor:
        height, width = self.crop_h, self.crop_w
        if isinstance(input, Tensor) and input.ndim == 4:
            height, width, spread = height or input.shape[1], width or input.shape[2], Spread.of(input)
            input = Batch("pictures", _own_rows(input, spread), ["the input"] * spread.rows, spread)
        batch = expect(input, "pictures", self)
        spread, shape = batch.spread, (height, width, self._channels)
        if not height or not width:
            raise ValueError("pictures of different sizes need crop_h and crop_w")
        flags = [False] * spread.rows
        if mirror is not None:
            if mirror.shape != batch.shape or mirror.is_global != (spread.placement is not None) or (
                    mirror.is_global and (mirror.sbp != spread.sbp or not np.array_equal(mirror.placement.ranks,
                                                                                         spread.placement.ranks))):
                raise ValueError(f"mirror must have one number for each of the {spread.size} pictures, and lie on the "
                                 "ranks as they do")
            flags = _own_rows(mirror, spread)
        windows = [self._window(picture, origin, shape, flag)
                   for picture, origin, flag in zip(batch.items, batch.origins, flags)]
        return spread.tensor(windows, (shape[2], *shape[:2]) if self.output_layout == "NCHW" else shape, np.float32,
                             self.output_dtype)
