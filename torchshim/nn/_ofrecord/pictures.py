"""Decoding the pictures in records."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn._ofrecord.batches import EXTENSION, Batch, expect, library, positive, seed_for
from torchshim.nn._ofrecord.parts import bytes_of
from torchshim.nn._ofrecord.resizing import resized
from torchshim.nn.modules.module import Module

_CHANNELS = {"RGB": 3, "BGR": 3, "GRAY": 1}


def channels_of(color_space: str) -> int:
    """How many channels a picture has."""
    if color_space not in _CHANNELS:
        raise ValueError(f"color_space must be one of {list(_CHANNELS)}, but is {color_space!r}")
    return _CHANNELS[color_space]


def _decoded(content: bytes, color_space: str, origin: str) -> np.ndarray:
    try:
        picture = library("PIL.Image", "pillow").open(io.BytesIO(content))
        if picture.mode.startswith("I;16"):  # Pillow would clip it
            picture = picture.convert("I").point(lambda value: value / 256)
        pixels = np.atleast_3d(picture.convert("L" if color_space == "GRAY" else "RGB"))
    except (OSError, SyntaxError) as error:
        raise ValueError(f"the picture in {origin} cannot be decoded: {error}") from None
    return pixels[..., ::-1] if color_space == "BGR" else pixels


class _Cropper:
    """Cuts a window of a random area and shape out of each picture. If none fits, it takes the middle."""

    def __init__(self, attempts: int, seed: int | None, area: Sequence[float], ratio: Sequence[float]) -> None:
        if len(area) != 2 or len(ratio) != 2 or not (0 < area[0] <= area[1] <= 1 and 0 < ratio[0] <= ratio[1]):
            raise ValueError("random_area and random_aspect_ratio must be rising pairs of positive numbers, the former "
                             f"up to 1, but are {area} and {ratio}")
        self._attempts, self._seed, self._area, self._ratio = attempts, seed_for(seed), area, ratio
        self._generator: np.random.Generator | None = None

    def __call__(self, batch: Batch) -> list[np.ndarray]:
        self._generator = self._generator or batch.spread.generator(self._seed)
        return [self._cut(picture, self._generator) for picture in batch.items]

    def _cut(self, picture: np.ndarray, draws: np.random.Generator) -> np.ndarray:
        rows, columns = picture.shape[:2]
        for _ in range(self._attempts):
            area = rows * columns * draws.uniform(self._area[0], self._area[1])
            ratio = math.exp(draws.uniform(*np.log(self._ratio)))
            height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < height <= rows and 0 < width <= columns:
                top, left = draws.integers(rows - height + 1), draws.integers(columns - width + 1)
                return picture[top:top + height, left:left + width]
        height, width = min(rows, math.ceil(columns / self._ratio[0])), min(columns, math.ceil(rows * self._ratio[1]))
        return picture[(rows - height) // 2:, (columns - width) // 2:][:height, :width]


@constrained(extension=EXTENSION)
class OFRecordImageDecoder(Module):
    """The picture file in one feature of each record, as a batch of [height, width, channels] in uint8."""

    def __init__(self, blob_name: str, color_space: str = "BGR") -> None:
        super().__init__()
        channels_of(color_space)
        self.blob_name, self.color_space = blob_name, color_space

    def forward(self, input: Batch) -> Batch:
        batch = expect(input, "records", self)
        return batch.holding("pictures", [_decoded(bytes_of(features, self.blob_name, origin), self.color_space, origin)
                                          for features, origin in zip(batch.items, batch.origins)])


@constrained(extension=EXTENSION)
class OFRecordImageDecoderRandomCrop(OFRecordImageDecoder):
    """It also cuts out a window, whose share of the area and ratio of width to height are drawn from these ranges."""

    def __init__(self, blob_name: str, color_space: str = "BGR", num_attempts: int = 10, random_seed: int | None = None,
                 random_area: Sequence[float] = (0.08, 1.0),
                 random_aspect_ratio: Sequence[float] = (0.75, 1.333333)) -> None:
        super().__init__(blob_name, color_space)
        self._crop = _Cropper(num_attempts, random_seed, random_area, random_aspect_ratio)

    def forward(self, input: Batch) -> Batch:
        pictures = super().forward(input)
        return pictures.holding("pictures", self._crop(pictures))


@constrained(extension=EXTENSION, differences="It decodes on the host, and its result lies as the batch does.",
             ignored=dict.fromkeys(("num_workers", "warmup_size", "max_num_pixels"), "It sizes a GPU's decoder."))
class OFRecordImageGpuDecoderRandomCropResize(Module):
    """From a batch of picture files to random windows of them, in RGB, as [batch, height, width, 3] in uint8."""

    def __init__(self, target_width: int, target_height: int, num_attempts: int = 10, seed: int = 0,
                 random_area: Sequence[float] = (0.08, 1.0), random_aspect_ratio: Sequence[float] = (0.75, 1.333333),
                 num_workers: int = 3, warmup_size: int = 6400, max_num_pixels: int = 67108864) -> None:
        super().__init__()
        del num_workers, warmup_size, max_num_pixels
        self.target_width = positive(target_width, "target_width")
        self.target_height = positive(target_height, "target_height")
        self._crop = _Cropper(num_attempts, seed, random_area, random_aspect_ratio)

    def forward(self, input: Batch) -> Tensor:
        batch, width, height = expect(input, "byte strings", self), self.target_width, self.target_height
        pictures = batch.holding("pictures", [_decoded(item.tobytes(), "RGB", origin)
                                              for item, origin in zip(batch.items, batch.origins)])
        return batch.spread.tensor([resized(item, width, height, "bilinear") for item in self._crop(pictures)],
                                   (height, width, 3), np.uint8)
