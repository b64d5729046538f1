"""The arithmetic of quantization: between numbers and codes, and from a range to the parameters that span it."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import expect_tensor
from torchshim._tensor.definitions import Array, Operand, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.tensor import Tensor

_LEAST_SCALE = float(np.float32(6.1e-5))  # about the least normal float16


def whole(zero_point: Any) -> int:
    """A zero point that was given as an integer or as a tensor."""
    return int(zero_point) if isinstance(zero_point, Tensor) else operator.index(zero_point)


def check_channels(shape: Sequence[int], axis: int, *vectors: Tensor) -> None:
    """Raise unless each vector has an element for each index of an axis."""
    if not 0 <= axis < len(shape):
        raise RuntimeError(f"the axis of the channels is counted from 0 among {len(shape)} dimensions, but is {axis}")
    for item in vectors:
        if expect_tensor("quantization per channel", item).shape != (shape[axis],):
            raise RuntimeError(f"the scales and zero points must be vectors with an element for each of the "
                               f"{shape[axis]} channels, but one has the shape {list(item.shape)}")


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, shaped to broadcast along an axis."""
    return vector.reshape(len(vector), *[1] * (rank - axis - 1))


class Ties(enum.Enum):
    """When the zero point is added, which decides a number in the middle between two codes. PyTorch's kernels vary."""

    AFTER_ROUNDING = enum.auto()
    BEFORE_ROUNDING = enum.auto()
    FUSED = enum.auto()  # to the exact product


def steps(input: Array, scale: Array, zero_point: Array, ties: Ties) -> Array:
    """The nearest code, without limits."""
    inverse, zero_point = (1 / scale.astype(np.float32)).astype(input.dtype), zero_point.astype(input.dtype)
    if ties is Ties.AFTER_ROUNDING:
        return jnp.round(input * inverse) + zero_point
    product = input.astype(np.float64) * inverse if ties is Ties.FUSED else input * inverse
    return jnp.round((product + zero_point).astype(input.dtype))


@kernel(None, elementwise=True)
def encoded(input: Raw, scale: Operand, zero_point: Operand, ties: Ties, limits: tuple[int, int], dtype: Any) -> Array:
    """The codes for float32 numbers. NaN gets the one that it has on x86."""
    codes = steps(input, scale, zero_point, ties).astype(np.float32 if dtype.itemsize == 1 else np.float64)
    return jnp.where(jnp.isnan(codes), limits[dtype.itemsize == 1], jnp.clip(codes, *limits)).astype(dtype)


@kernel(None, elementwise=True)
def decoded(codes: Raw, scale: Operand, zero_point: Operand) -> Array:
    """The float32 numbers for codes."""
    wide = np.float32 if zero_point.dtype.kind == "f" else np.int64
    return (codes.astype(wide) - zero_point.astype(wide)).astype(np.float32) * scale.astype(np.float32)


def _shifts(per_byte: int) -> Array:
    return np.arange(0, 8, 8 // per_byte, dtype=np.uint8)


@kernel(None)
def packed(codes: Raw, per_byte: int, length: int) -> Array:
    """So many bytes, the leading ones of which hold several codes each."""
    rows = jnp.pad(codes.reshape(-1), (0, length * per_byte - codes.size)).reshape(length, per_byte)
    return (rows << _shifts(per_byte)).sum(1, dtype=np.uint8)


@kernel(None)
def unpacked(data: Raw, per_byte: int, shape: Shape) -> Array:
    """The way back from `packed`."""
    codes = (data[:, None] >> _shifts(per_byte)) & np.uint8((1 << 8 // per_byte) - 1)
    return codes.reshape(-1)[:math.prod(shape)].reshape(shape)


@kernel(None)
def spanning(low: Raw, high: Raw, least: int, most: int, symmetric: bool) -> tuple[Array, Array]:
    """The float64 scale and the zero point at which the codes from `least` to `most` reach over a range and zero."""
    low, high = (lax.stop_gradient(item).astype(np.float32) for item in (low, high))
    centred, half = (low < 0) & (high > 0) & symmetric, (most - least) // 2
    step = jnp.maximum(-low / (half + 1), high / max(half, 1))
    low = jnp.where(centred, -step * (half + 1), jnp.minimum(low, 0)).astype(np.float64)
    high = jnp.where(centred, step * half, jnp.maximum(high, 0)).astype(np.float64)
    scale = (high - low) / (most - least)
    scale = jnp.where(jnp.isinf(1 / scale.astype(np.float32)), 0.1, scale)
    zero_point = jnp.where(centred, (least + most) / 2, least - low / scale)
    return jnp.maximum(scale, _LEAST_SCALE), jnp.clip(jnp.round(zero_point), least, most).astype(np.int32)
