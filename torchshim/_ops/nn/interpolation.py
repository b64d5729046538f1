"""Resizing images, one axis at a time."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._engine.ir.values import Shape, Spec
from torchshim._ops.arguments import expect_tensor, integers
from torchshim._ops.nn import filters
from torchshim._ops.nn.average_pooling import adaptive_means
from torchshim._ops.nn.banded import Band, apply_band
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import Layout
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.strides import Arguments, like_batch, like_image, row_major
from torchshim._tensor.tensor import Tensor

_SPATIAL_RANKS = {"nearest": (1, 2, 3), "nearest-exact": (1, 2, 3), "area": (1, 2, 3), "linear": (1,), "bilinear": (2,),
                  "bicubic": (2,), "lanczos": (2,), "trilinear": (3,)}
_FILTERED = ("bilinear", "bicubic", "lanczos")


def _nearest(input: Array, axis: int, places: np.ndarray) -> Array:
    size = input.shape[axis]
    if np.array_equal(places, np.arange(size).repeat(len(places) // size)):
        return jnp.repeat(input, len(places) // size, axis)
    ones = np.ones((len(places), 1))
    return apply_band(input, axis, Band(size, places[:, None], ones, ones > 0))


def _in_fixed_point(image: Array, axis: int, band: Band) -> Array:
    """Resample bytes, held as int32, with 16-bit weights. Each axis is rounded by itself, as PyTorch and Pillow do."""
    bits = next((bits for bits in range(22) if int(band.weights.max() * 2 ** (bits + 1) + 0.5) >= 1 << 15), 22)
    weights = np.trunc(band.weights * 2 ** bits + np.copysign(0.5, band.weights))
    return jnp.clip((apply_band(image, axis, band._replace(weights=weights)) + (1 << bits - 1)) >> bits, 0, 255)


def _resized_strides(spec: Spec, arguments: Arguments) -> Layout:
    count = len(spec.shape) - 2
    rule = like_image if arguments["mode"] != "area" else row_major if count == 3 else like_batch(count)
    return rule(spec, arguments)


@kernel(strides=_resized_strides)
def _upsample(input: Array, sizes: Shape, factors: Sequence[float | None], mode: str, align_corners: bool,
              antialias: bool) -> Array:
    nearest, is_bytes = mode.startswith("nearest"), input.dtype == np.uint8
    if not is_floating(input.dtype) and not (is_bytes and (nearest or mode in _FILTERED)):
        raise NotImplementedError(f"interpolate in mode '{mode}' is not implemented for torch.{input.dtype}; convert "
                                  "the input with .float()")
    if min(*sizes, *input.shape[1:]) <= 0:
        raise RuntimeError(f"interpolate cannot resize {list(input.shape)} to {list(sizes)}: "
                           "only the batch may be empty")
    if mode == "area":
        return adaptive_means(input, sizes)
    real = np.float64 if input.dtype == np.float64 or is_bytes and not nearest else np.float32
    image = cast(input, np.int32) if is_bytes and not nearest else input
    for axis in reversed(range(2, input.ndim)):
        scale = filters.Scale(input.shape[axis], sizes[axis - 2], factors[axis - 2], align_corners, real)
        if nearest:
            small = len(sizes) == 2 and sum(sizes) <= 128
            image = _nearest(image, axis, filters.nearest_places(scale, mode == "nearest-exact", small))
        elif scale.old != scale.new or mode == "bicubic" and scale.step != 1 and not (antialias or is_bytes):
            band = filters.smoothing_band(scale, mode) if antialias else filters.sampling_band(scale, mode == "bicubic")
            image = _in_fixed_point(image, axis, filters.merged(band)) if is_bytes else apply_band(image, axis, band)
    return cast(image, input.dtype)


def _spread(label: str, given: Any, input: Tensor) -> Sequence[Any]:
    count = input.ndim - 2
    if not isinstance(given, (tuple, list)):
        return (given,) * count
    if len(given) != count:
        raise ValueError(f"interpolate: {label} needs one entry for each spatial dimension of the (batch, channels, "
                         f"...) input, but got {list(given)} for an input of size {list(input.shape)}")
    return given


def _check_mode(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f"align_corners has no meaning in mode '{mode}'; leave it at None")
    if antialias and (mode not in _FILTERED or input.ndim != 4):
        raise ValueError(f"antialias needs a 4D input and one of the modes {', '.join(_FILTERED)}, but got a "
                         f"{input.ndim}D input and mode '{mode}'")
    if input.ndim - 2 not in _SPATIAL_RANKS.get(mode, ()):
        raise NotImplementedError(f"interpolate got a {input.ndim}D input and mode '{mode}'. It takes 3D (linear), 4D "
                                  "(bilinear, bicubic, lanczos) and 5D (trilinear), and each of those in the modes "
                                  "nearest, nearest-exact and area.")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("mode 'lanczos' needs antialias=True and does not take align_corners=True")


@public(FUNCTIONAL, autocast="float32", differences=(
    "The result never depends on the input's memory format. In PyTorch it can, where an output lies exactly between "
    "two pixels in the nearest modes.",
    "Where `scale_factor` leaves a size as it is, such as 1.05 on 14 pixels, the gradient is that of the forward pass. "
    "With `antialias`, PyTorch's is not."))
def interpolate(input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest",
                align_corners: bool | None = None, recompute_scale_factor: bool | None = None,
                antialias: bool = False) -> Tensor:
    """Resize the spatial dimensions of (batch, channels, ...) to `size` or by `scale_factor`."""
    space = expect_tensor("interpolate", input).shape[2:]
    if (size is None) == (scale_factor is None):
        raise ValueError(f"interpolate takes exactly one of size and scale_factor, but got {size} and {scale_factor}")
    factors: tuple[float | None, ...] = (None,) * len(space)
    if size is not None:
        if recompute_scale_factor:
            raise ValueError("recompute_scale_factor has no meaning when size is given")
        sizes = integers((_spread("size", size, input),))
    else:
        given = tuple(map(float, _spread("scale_factor", scale_factor, input)))
        sizes = tuple(math.floor(old * factor) for old, factor in zip(space, given))
        factors = factors if recompute_scale_factor else given
    _check_mode(input, mode, align_corners, antialias)
    return _upsample(input, sizes, factors, mode, bool(align_corners), bool(antialias))


def _deprecated(name: str) -> None:
    warnings.warn(f"nn.functional.{name} is deprecated; call nn.functional.interpolate", stacklevel=4)


@public(FUNCTIONAL)
def upsample(input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest",
             align_corners: bool | None = None) -> Tensor:
    """The former name of `interpolate`."""
    _deprecated("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


@public(FUNCTIONAL)
def upsample_nearest(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`interpolate` in mode nearest."""
    _deprecated("upsample_nearest")
    return interpolate(input, size, scale_factor)


@public(FUNCTIONAL)
def upsample_bilinear(input: Tensor, size: Any = None, scale_factor: Any = None) -> Tensor:
    """`interpolate` in mode bilinear, with aligned corners."""
    _deprecated("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", True)
