"""Copies with the elements reversed, rotated or repeated."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.values import Shape
from torchshim._ops.arguments import integers, wrap_dims
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor


@kernel(None)
def _flip(input: Array, dims: Shape) -> Array:
    axes = wrap_dims(dims, input.ndim)
    return lax.rev(input, axes) if input.ndim else input


@public(TORCH, TENSOR)
def flip(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    """A copy with some dimensions reversed."""
    if not axes and dims is None:
        raise TypeError("flip() needs the dimensions to reverse")
    return _flip(input, integers(axes, dims))


@kernel(None)
def _repeat(input: Array, repeats: Shape) -> Array:
    if len(repeats) < input.ndim or min(repeats, default=0) < 0:
        raise RuntimeError(f"repeat needs a count that is not negative for every dimension, but got {list(repeats)} "
                           f"for a tensor of shape {list(input.shape)}")
    sizes = (1,) * (len(repeats) - input.ndim) + input.shape
    copies = jnp.broadcast_to(input.reshape([item for size in sizes for item in (1, size)]),
                              [item for pair in zip(repeats, sizes) for item in pair])
    return copies.reshape([count * size for count, size in zip(repeats, sizes)])


@public(TENSOR)
def repeat(input: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
    """Copies of the tensor side by side, so many along each dimension. Extra counts add leading dimensions."""
    return _repeat(input, integers(counts, repeats))
