"""Attention on traced arrays, with all the scores of its queries at once."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.values import Shape
from torchshim._ops.nn import noise
from torchshim._ops.nn.rows import row_shift, row_sum
from torchshim._tensor.definitions import Array


def wide_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype of the scores."""
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def product(left: Array, right: Array, left_axis: int, right_axis: int) -> Array:
    """A batched matrix product over the axes -1 or -2, in the dtype of `right`. It adds up in at least 32 bits."""
    rank = left.ndim
    batch = tuple(range(rank - 2))
    axes = (((rank + left_axis,), (rank + right_axis,)), (batch, batch))
    return lax.dot_general(cast(left, right.dtype), right, axes, preferred_element_type=wide_dtype(right.dtype))


def forward(query: Array, key: Array, value: Array, bias: Array | None, scale: Array,
            dropped: tuple[Array, Array] | None) -> tuple[Array, tuple[Any, ...]]:
    """The output, and what `wide_gradients` reads."""
    scores = lax.mul(product(query, key, -1, -1), scale)
    if bias is not None and bias.dtype == np.bool_:  # a later key is not seen at all, even an infinite one
        scores = lax.select(lax.broadcast_in_dim(bias, scores.shape, range(bias.ndim)), scores,
                            lax.full_like(scores, -np.inf))
        bias = None
    elif bias is not None:
        scores = lax.add(scores, bias)
    axis, number = scores.ndim - 1, scores.dtype.type
    # The two floors give zeros, not NaN, to a query that may see no key. Any other row sums to 1 or more.
    weights = lax.exp(lax.sub(scores, lax.max(row_shift(scores, axis), np.finfo(scores.dtype).min)))
    weights = lax.mul(weights, lax.div(number(1), lax.max(row_sum(weights, axis), number(0.5))))
    used = weights if dropped is None else noise.thinned(weights, *dropped)
    return cast(product(used, value, -1, -2), value.dtype), (query, key, value, bias, scale, dropped, weights, used)


def wide_gradients(saved: tuple[Any, ...], grad: Array) -> tuple[Array, ...]:
    """The gradients of the query, the key, the value and the bias, not yet rounded to 16 bits."""
    query, key, value, bias, scale, dropped, weights, used = saved
    grad_weights = product(grad, value, -1, -1)
    if dropped is not None:
        grad_weights = noise.thinned(grad_weights, *dropped)
    # The smaller sum(grad * output) equals this one, but does not cancel exactly in a row with one large weight.
    grad_scores = lax.mul(weights, lax.sub(grad_weights, row_sum(lax.mul(weights, grad_weights), weights.ndim - 1)))
    grads = (lax.mul(product(grad_scores, key, -1, -2), scale), lax.mul(product(grad_scores, query, -2, -2), scale),
             product(used, grad, -2, -2))
    if bias is not None:
        shared = tuple(axis for axis, size in enumerate(bias.shape) if size != weights.shape[axis])
        bias = lax.reshape(lax.reduce_sum(grad_scores, shared), bias.shape)
    return *grads, bias


def _backward(saved: tuple[Any, ...], grad: Array) -> tuple[Array | None, ...]:
    *grads, bias = wide_gradients(saved, grad)
    return *(cast(item, grad.dtype) for item in grads), bias, None, None


@jax.custom_vjp
def attend(query: Array, key: Array, value: Array, bias: Array | None, scale: Array,
           dropped: tuple[Array, Array] | None) -> Array:
    """The output. `dropped` is the mask of the weights that dropout keeps, and its rate."""
    return forward(query, key, value, bias, scale, dropped)[0]


attend.defvjp(forward, _backward)


def forbidding(allowed: Array, dtype: np.dtype) -> Array:
    """Zero where a traced mask is true, and -inf elsewhere."""
    return lax.select(allowed, lax.full(allowed.shape, 0, dtype), lax.full(allowed.shape, -np.inf, dtype))


def bias_for(mask: Array | None, is_causal: bool, shape: Shape, dtype: np.dtype, first: Array | None = None) -> Array:
    """What the masks add to scores of this shape, or None; the mask itself if there is only the causal one.

    `first` is the place of their first query, if not 0.
    """
    wide, bias = wide_dtype(dtype), None
    if mask is not None:
        bias = forbidding(mask, wide) if mask.dtype == np.bool_ else cast(mask, wide)
    if is_causal:
        square = (1,) * (len(shape) - 2) + shape[-2:]
        rows, columns = (lax.broadcasted_iota(np.int32, square, len(shape) + axis) for axis in (-2, -1))
        causal = lax.ge(rows if first is None else lax.add(rows, first), columns)
        bias = causal if bias is None else lax.add(bias, forbidding(causal, wide))
    return bias
