"""The triangles and diagonals of matrices."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from torchshim._ops.axes import positions
from torchshim._tensor.definitions import Array, Scalar
from torchshim._tensor.publish import TENSOR, TORCH, op


def _triangle(name: str, input: Array, diagonal: Array, keep: Any) -> Array:
    if input.ndim < 2:
        raise RuntimeError(f"{name}: input tensor must have at least 2 dimensions, but has shape {list(input.shape)}")
    if diagonal.dtype.kind not in "iu":
        raise TypeError(f"{name}(): argument 'diagonal' must be an integer")
    distance = positions(input.shape[-2:], 1) - positions(input.shape[-2:], 0)
    return jnp.where(keep(distance, diagonal), input, jnp.zeros((), input.dtype))


@op(TORCH, TENSOR, promote=None, inplace=True)
def tril(input: Array, diagonal: Scalar = 0) -> Array:
    """A copy with zeros above a diagonal of the last two dimensions."""
    return _triangle("tril", input, diagonal, jnp.less_equal)


@op(TORCH, TENSOR, promote=None, inplace=True)
def triu(input: Array, diagonal: Scalar = 0) -> Array:
    """A copy with zeros below a diagonal of the last two dimensions."""
    return _triangle("triu", input, diagonal, jnp.greater_equal)
