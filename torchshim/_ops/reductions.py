"""Reductions over dimensions."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp

from torchshim._engine.casts import cast
from torchshim._ops.arguments import Dims, reduced_axes
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import TENSOR, TORCH, op


def _wide(input: Array) -> Array:
    return input.astype(jnp.float32) if input.dtype.kind in "fV" and input.dtype.itemsize < 4 else input


@op(TORCH, TENSOR, promote=None)
def sum(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The sum over some dimensions, or over all. Integers and bools add up as int64."""
    if dtype is None:
        dtype = jnp.int64 if input.dtype.kind in "iub" else input.dtype
    return cast(jnp.sum(_wide(cast(input, dtype)), reduced_axes(dim, input.ndim), keepdims=keepdim), dtype)


@op(TORCH, TENSOR, promote=None)
def mean(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The mean over some dimensions, or over all."""
    dtype, axes = input.dtype if dtype is None else dtype, reduced_axes(dim, input.ndim)
    if dtype.kind in "iub":
        raise RuntimeError(f"mean(): the dtype must be floating point or complex, but is {dtype}. Use .float() first.")
    total = jnp.sum(_wide(cast(input, dtype)), axes, keepdims=keepdim)
    return cast(total / math.prod(input.shape[axis] for axis in axes), dtype)
