"""Results that a program has left in larger arrays, so that the next one of the same bucket takes them as they are."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from torchshim._engine.ir.values import Shape


class Padded:
    """An array of `shape` that lies in the leading corner of `array`. The rest of that may hold anything."""

    __slots__ = ("array", "shape", "dtype", "nbytes")

    def __init__(self, array: Any, shape: Shape) -> None:
        self.array, self.shape, self.dtype = array, shape, array.dtype
        self.nbytes = math.prod(shape) * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(resized_on_host(self.array, self.shape), dtype, copy=copy)


def filler(dtype: np.dtype) -> np.ndarray:
    """What new padding holds. Nothing may depend on it."""
    return np.zeros((), dtype)


def resized_on_host(array: Any, shape: Shape) -> np.ndarray:
    """The array cut off, or filled up, at the end of each axis."""
    index: Any = (*map(slice, shape), ...)
    corner = np.asarray(array)[index]
    if corner.shape == shape:
        return corner
    grown = np.full(shape, filler(corner.dtype))
    grown[tuple(map(slice, corner.shape))] = corner
    return grown
