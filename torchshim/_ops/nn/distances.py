"""Distances and angles between vectors."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast, is_inexact
from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import Dims, reduced_axes
from torchshim._ops.reductions.vector_norms import p_norm
from torchshim._tensor.definitions import Array, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.dtypes import Default
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op, public, write_out
from torchshim._tensor.strides import like_input
from torchshim._tensor.tensor import Tensor


def plus_float(array: Array, number: Array) -> Array:
    """The sum of a traced array and a float. Integers turn into floats only here, after any wrapping around."""
    dtype = array.dtype if is_inexact(array.dtype) else Default.floating._numpy
    return cast(array, dtype) + cast(number, dtype)


def floored(array: Array, floor: Array) -> Array:
    """max(array, floor) of a traced array, with the gradient of `array` itself."""
    fixed = lax.stop_gradient(array)
    return jnp.where(fixed < floor, floor + (array - fixed), array)


@kernel(FLOATING, strides=like_input, differentiable=1)
def _normalize(input: Array, eps: Scalar, p: float, dim: Dims) -> tuple[Array, Array]:
    """The norms follow the result, so that the backward pass reads them and does not measure `input` again."""
    norm = p_norm(input, p, reduced_axes(dim, input.ndim))
    return input / jnp.where(norm < eps.real, eps.real, norm), norm


@public(FUNCTIONAL, autocast="float32")
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Tensor | None = None) -> Tensor:
    """`input` divided by its p-norm along a dimension, or by `eps` where that is larger."""
    result = _normalize(input, eps, 2.0 if p == "fro" else float(p), dim)[0]
    return result if out is None else write_out("normalize", out, result)


@op(FUNCTIONAL, TORCH, autocast="float32", saves=())
def cosine_similarity(x1: Array, x2: Array, dim: int = 1, eps: Scalar = 1e-8) -> Array:
    """The cosine of the angle between vectors along a dimension. A norm below `eps` counts as `eps`."""
    if x1.dtype.kind != "f":
        raise RuntimeError(f"cosine_similarity takes floating point tensors, but got {x1.dtype}. Use .float().")
    require(eps >= 0, RuntimeError, "eps bounds a norm and cannot be negative, but got {}", eps)
    rank = len(shape := broadcast_shapes([x1.shape, x2.shape]))
    axes = reduced_axes(dim, rank)

    def unit(array: Array) -> Array:
        array = array.reshape((1,) * (rank - array.ndim) + array.shape)
        array = jnp.broadcast_to(array, [shape[axis] if axis in axes else array.shape[axis] for axis in range(rank)])
        return array * (1 / floored(p_norm(array, 2, axes), eps))

    return jnp.sum(unit(x1) * unit(x2), axes)


@op(FUNCTIONAL, TORCH, saves=())
def pairwise_distance(x1: Array, x2: Array, p: float = 2.0, eps: Scalar = 1e-6, keepdim: bool = False) -> Array:
    """The p-norm of x1 - x2 + eps along the last dimension."""
    axes = reduced_axes(-1, len(broadcast_shapes([x1.shape, x2.shape])))
    distance = p_norm(plus_float(x1 - x2, eps), p, axes)
    return distance if keepdim else jnp.squeeze(distance, axes)
