"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._engine.ir.values import Spec
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.nn import noise
from torchshim._ops.nn.dropout import check_probability
from torchshim._ops.nn.rows import row_shift, row_sum
from torchshim._tensor.definitions import Array, Raw, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import Layout
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.strides import Arguments, like_input, row_major
from torchshim._tensor.tensor import Tensor


def _wide(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def product(left: Array, right: Array, left_axis: int, right_axis: int) -> Array:
    """A batched matrix product over the axes -1 or -2, in the dtype of `right`. It adds up in at least 32 bits."""
    rank = left.ndim
    batch = tuple(range(rank - 2))
    axes = (((rank + left_axis,), (rank + right_axis,)), (batch, batch))
    return lax.dot_general(cast(left, right.dtype), right, axes, preferred_element_type=_wide(right.dtype))


def _attend_forward(query: Array, key: Array, value: Array, bias: Array | None, scale: Array,
                    dropped: tuple[Array, Array] | None) -> tuple[Array, tuple[Any, ...]]:
    scores = lax.mul(product(query, key, -1, -1), scale)
    if bias is not None:
        scores = lax.add(scores, bias)
    axis, number = scores.ndim - 1, scores.dtype.type
    # The two floors give zeros, not NaN, to a query that may see no key. Any other row sums to 1 or more.
    weights = lax.exp(lax.sub(scores, lax.max(row_shift(scores, axis), np.finfo(scores.dtype).min)))
    weights = lax.mul(weights, lax.div(number(1), lax.max(row_sum(weights, axis), number(0.5))))
    used = weights if dropped is None else noise.thinned(weights, *dropped)
    return cast(product(used, value, -1, -2), value.dtype), (query, key, value, bias, scale, dropped, weights, used)


def _attend_backward(saved: tuple[Any, ...], grad: Array) -> tuple[Array | None, ...]:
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
    return *(cast(item, value.dtype) for item in grads), bias, None, None


@jax.custom_vjp
def _attend(query: Array, key: Array, value: Array, bias: Array | None, scale: Array,
            dropped: tuple[Array, Array] | None) -> Array:
    return _attend_forward(query, key, value, bias, scale, dropped)[0]


_attend.defvjp(_attend_forward, _attend_backward)


def forbidding(allowed: Array, dtype: np.dtype) -> Array:
    """Zero where a traced mask is true, and -inf elsewhere."""
    return lax.select(allowed, lax.full(allowed.shape, 0, dtype), lax.full(allowed.shape, -np.inf, dtype))


def _bias(mask: Array | None, is_causal: bool, shape: tuple[int, ...], dtype: np.dtype) -> Array | None:
    """What the masks add to scores of this shape, with their rank."""
    wide, bias = _wide(dtype), None
    if mask is not None:
        if mask.dtype not in (np.bool_, np.float32, dtype):
            raise RuntimeError(f"Expected attn_mask dtype to be bool or float or to match query dtype, but got "
                               f"attn_mask.dtype: {mask.dtype} and query.dtype: {dtype}")
        if broadcast_shapes([shape, mask.shape]) != shape:
            raise RuntimeError(f"an attn_mask of shape {list(mask.shape)} does not broadcast to the scores, "
                               f"{list(shape)}")
        mask = lax.reshape(mask, (1,) * (len(shape) - mask.ndim) + mask.shape)
        bias = forbidding(mask, wide) if mask.dtype == np.bool_ else cast(mask, wide)
    if is_causal:
        square = (1,) * (len(shape) - 2) + shape[-2:]
        rows, columns = (lax.broadcasted_iota(np.int32, square, len(shape) + axis) for axis in (-2, -1))
        causal = forbidding(lax.ge(rows, columns), wide)
        bias = causal if bias is None else lax.add(bias, causal)
    return bias


def _for_each_query_head(array: Array, query: Array) -> Array:
    if min(array.ndim, query.ndim) < 3:
        raise IndexError(f"enable_gqa needs a dimension of heads, but got {list(query.shape)} and {list(array.shape)}")
    if query.shape[-3] % array.shape[-3]:
        raise RuntimeError(f"Number of heads in key and value must divide the number of heads in query, but got "
                           f"{array.shape[-3]} and {query.shape[-3]}")
    return jnp.repeat(array, query.shape[-3] // array.shape[-3], axis=-3)


def _attended_strides(spec: Spec, arguments: Arguments) -> Layout:
    """Where PyTorch has a fused kernel the result lies as the query does, so that `view` can merge its heads."""
    query, key, value, mask = (arguments[name] for name in ("query", "key", "value", "attn_mask"))
    fused = (all(len(item.shape) == 4 and item.strides[-1] == 1 and item.shape[::3] == query.shape[::3]
                 and (item.shape[1] == query.shape[1] or arguments["enable_gqa"]) for item in (query, key, value))
             and arguments["p"] is None and (mask is None or len(mask.shape) in (2, 4)))
    return (like_input if fused else row_major)(spec, arguments)


@kernel(None, residuals=True, resizable=True, strides=_attended_strides, saves=())
def _scaled_dot_product_attention(query: Array, key: Array, value: Array, attn_mask: Raw | None, scale: Scalar,
                                  p: Scalar | None, seed: Sequence[Raw] | None, is_causal: bool,
                                  enable_gqa: bool) -> Array:
    dtype = query.dtype
    if not (is_floating(dtype) and dtype == key.dtype == value.dtype):
        raise RuntimeError(f"Expected query, key, and value to have the same dtype, a floating one, but got {dtype}, "
                           f"{key.dtype} and {value.dtype}")
    if (min(query.ndim, key.ndim, value.ndim) < 2 or query.shape[-1] != key.shape[-1]
            or key.shape[-2] != value.shape[-2]):
        raise RuntimeError(f"attention expects a query (*, L, E), a key (*, S, E) and a value (*, S, V), but got "
                           f"{list(query.shape)}, {list(key.shape)} and {list(value.shape)}")
    if enable_gqa:
        key, value = _for_each_query_head(key, query), _for_each_query_head(value, query)
    batch = broadcast_shapes([query.shape[:-2], key.shape[:-2], value.shape[:-2]])
    query, key, value = (item if item.shape[:-2] == batch else jnp.broadcast_to(item, batch + item.shape[-2:])
                         for item in (query, key, value))
    shape = (*batch, query.shape[-2], key.shape[-2])
    scale = cast(scale, _wide(dtype))
    return _attend(query, key, value, _bias(attn_mask, is_causal, shape, dtype), scale,
                   None if p is None else (noise.survivors(seed, shape, p), p))


@public(FUNCTIONAL, autocast="lower", differences=(
    noise.DIFFERENCE, "The whole matrix of scores is held in memory: there is no flash attention."))
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None,
                                 dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None,
                                 enable_gqa: bool = False) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value, for a query (*, L, E), a key (*, S, E) and a value (*, S, V).

    A bool mask is true where attention is allowed. `is_causal` lets query i see the keys up to i. `scale` defaults to
    1 / sqrt(E). With `enable_gqa`, each head of the key and the value serves a group of the query's heads.
    """
    check_probability(dropout_p, RuntimeError)
    dropped = (float(dropout_p), noise.fresh_seed(query)) if 0 < dropout_p < 1 else (None, None)
    if scale is None:
        scale = 1 / math.sqrt(math.prod(expect_tensor("scaled_dot_product_attention", query).shape[-1:]) or 1)
    output = _scaled_dot_product_attention(query, key, value, attn_mask, float(scale), *dropped, is_causal, enable_gqa)
    if attn_mask is not None and attn_mask._edge is not None:  # the fused kernel has no gradient for a mask
        output = output.contiguous()
    return output * 0 if dropout_p == 1 else output
