"""From what users log to NumPy arrays, and from those to pictures."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from PIL import Image

from torchshim._tensor.tensor import Tensor, host_array


def as_array(item: Any) -> np.ndarray:
    """A copy of a tensor, an array or numbers. NumPy's missing float types become float32."""
    array = np.array(host_array(item, "a value was logged") if isinstance(item, Tensor) else item)
    if array.dtype.kind in "OSU":
        raise NotImplementedError(f"expected a tensor, a NumPy array or a number, but got {type(item).__name__}")
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)


def tiled(batch: np.ndarray, columns: int) -> np.ndarray:
    """Images (N, H, W, C) as one, in rows of `columns`. Spare cells are black."""
    count, height, width, channels = batch.shape
    cells = np.pad(batch, [(0, -count % columns), (0, 0), (0, 0), (0, 0)])
    return cells.reshape(-1, columns, height, width, channels).swapaxes(1, 2).reshape(-1, columns * width, channels)


def pixels(images: Any, axes: str) -> np.ndarray:
    """uint8 images (N, H, W, 3 or 4), from ones whose `axes` are some of NCHW. Other dtypes range from 0 to 1."""
    array, axes = as_array(images), axes.upper()
    if len(axes) != array.ndim or len(set(axes)) != len(axes) or not set("HW") <= set(axes) <= set("NCHW"):
        raise AssertionError(f"dataformats={axes!r} does not describe the shape {list(array.shape)}; give one of the "
                             "letters N, C, H and W for each dimension")
    for letter in "NC":
        if letter not in axes:
            array, axes = array[None], letter + axes
    array = array.transpose([axes.index(letter) for letter in "NHWC"])
    if array.shape[3] not in (1, 3, 4):
        raise TypeError(f"an image has 1, 3 or 4 channels, but this has {array.shape[3]}; check dataformats")
    if array.dtype != np.uint8:
        array = np.clip(array.astype(np.float32) * 255, 0, 255).astype(np.uint8)
    return array.repeat(3, 3) if array.shape[3] == 1 else array


def png(picture: np.ndarray) -> bytes:
    """A uint8 image (H, W, C), encoded."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG")
    return buffer.getvalue()
