"""Dropout of elements and of channels."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np

from torchshim._engine.ir.casts import cast, is_inexact
from torchshim._ops.nn import noise
from torchshim._ops.nn.activations import SELU_ALPHA, SELU_SCALE, deliver
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import FUNCTIONAL, TORCH, public
from torchshim._tensor.tensor import Tensor


@kernel(None, residuals=True)
def _dropout(input: Array, p: Scalar, seed: Sequence[Raw], leading: int | None, alpha: bool) -> Array:
    """One draw serves all the elements that share their first `leading` indices."""
    if not is_inexact(input.dtype):
        raise RuntimeError(f"dropout expects a floating input, but got {input.dtype}; convert it with .float()")
    drawn = input.shape[:leading]
    kept = noise.survivors(seed, drawn + (1,) * (input.ndim - len(drawn)), p)
    wide = cast(input, np.float32) if input.dtype.itemsize < 4 else input
    if not alpha:
        return cast(noise.thinned(wide, kept, p), input.dtype)
    floor = SELU_ALPHA * SELU_SCALE
    scale = ((1 - p) * (1 + p * floor ** 2)) ** -0.5
    return cast((jnp.where(kept, wide, -floor) + cast(p * floor, wide.dtype)) * cast(scale, wide.dtype), input.dtype)


def check_probability(p: float, error: type[Exception] = ValueError) -> None:
    """Refuse a dropout rate outside [0, 1]."""
    if not 0 <= p <= 1:
        raise error(f"dropout needs a probability from 0 to 1, not {p}")


def drop(input: Tensor, p: float, training: bool, inplace: bool = False, leading: int | None = None,
         alpha: bool = False) -> Tensor:
    """Every kind of dropout."""
    check_probability(p)
    if not training or not p or not input.numel():
        return input
    if leading is not None and input.ndim < leading:
        raise RuntimeError(f"dropout of channels needs {leading} dimensions or more, and this input has {input.ndim}")
    result = input * 0 if p == 1 else _dropout(input, float(p), noise.fresh_seed(input), leading, alpha)
    if input._layout.dense and not input._layout.contiguous:  # keep the strides, on which a later `view` depends
        result = primitives.copy_as(result, input._layout)
    return deliver(input, result, inplace)


@public(FUNCTIONAL, differences=noise.DIFFERENCE)
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the others by 1 / (1 - p)."""
    return drop(input, p, training, inplace)


@public(FUNCTIONAL, differences=noise.DIFFERENCE)
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an input (N, C, L) or (C, L)."""
    check_probability(p)
    if input.ndim not in (2, 3):
        raise RuntimeError(f"dropout1d takes (N, C, L) or (C, L), not an input of shape {list(input.shape)}")
    return drop(input, p, training, inplace, input.ndim - 1)


@public(FUNCTIONAL, differences=noise.DIFFERENCE)
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an input (N, C, H, W)."""
    if input.ndim != 4:
        warnings.warn(f"dropout2d got a {input.ndim}D input, and takes its first two dimensions as batch and channel. "
                      "Use dropout1d for (N, C, L), or dropout for single elements.", stacklevel=3)
    return drop(input, p, training, inplace, 2)


@public(FUNCTIONAL, differences=noise.DIFFERENCE)
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels of an input (N, C, D, H, W) or (C, D, H, W)."""
    if input.ndim not in (4, 5):
        warnings.warn(f"dropout3d got a {input.ndim}D input, and takes its first dimension as the channel. Give it "
                      "four or five dimensions, or use dropout for single elements.", stacklevel=3)
    return drop(input, p, training, inplace, 2 if input.ndim == 5 else 1)


@public(FUNCTIONAL, differences=noise.DIFFERENCE)
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for SELU networks, which keeps a zero mean and a unit variance."""
    return drop(input, p, training, inplace, None, True)


@public(FUNCTIONAL, differences=noise.DIFFERENCE)
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels of an input (N, C, *)."""
    return drop(input, p, training, inplace, 2, True)


@public(TORCH, differences=noise.DIFFERENCE)
def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """`dropout`, and a mask of the elements that it kept. None for `train` counts as true."""
    check_probability(p, RuntimeError)
    training = train is None or train
    kept = drop(input.new_ones(input.shape, dtype=dtypes.float32), p, training) != 0
    return input * kept * (1 / (1 - p) if p < 1 else 0.0) if training else input.clone(), kept


def _publish_at_top_level(name: str, leading: int | None, alpha: bool, inplace: bool) -> None:
    def function(input: Tensor, p: float, train: bool) -> Tensor:
        check_probability(p, RuntimeError)
        return drop(input, p, train, inplace, leading, alpha)

    function.__doc__ = (f"{'Alpha dropout' if alpha else 'Dropout'} of {'channels' if leading else 'elements'} with "
                        f"probability `p`, if `train`{', in place' if inplace else ''}.")
    public(TORCH, name=name + "_" * inplace, differences=noise.DIFFERENCE)(function)


for _inplace in (False, True):
    _publish_at_top_level("dropout", None, False, _inplace)
    _publish_at_top_level("feature_dropout", 2, False, _inplace)
    _publish_at_top_level("alpha_dropout", None, True, _inplace)
    _publish_at_top_level("feature_alpha_dropout", 2, True, _inplace)
