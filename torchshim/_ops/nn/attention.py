"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._engine.ir.values import Shape, Spec
from torchshim._engine.runtime.recorder import capturing
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.nn import attention_blocks as blocks, attention_whole as whole, noise
from torchshim._ops.nn.dropout import check_probability
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.definitions import Array, Raw, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import Layout
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.strides import Arguments, like_input, row_major
from torchshim._tensor.tensor import Tensor, is_dual

# Up to this many scores, in one matrix and in the whole batch, the weights are kept rather than computed twice.
_MOST_SCORES, _MOST_SCORES_IN_ALL = 1 << 20, 1 << 28


def _checked_mask(mask: Array, shape: Shape, dtype: np.dtype) -> Array:
    """A mask for scores of this shape, with their rank."""
    if mask.dtype not in (np.bool_, np.float32, dtype):
        raise RuntimeError(f"an attn_mask for a {dtype} query can be of bool, float32 or that dtype, not {mask.dtype}")
    if broadcast_shapes([shape, mask.shape]) != shape:
        raise RuntimeError(f"an attn_mask of shape {list(mask.shape)} does not broadcast to the scores, {list(shape)}")
    return lax.reshape(mask, (1,) * (len(shape) - mask.ndim) + mask.shape)


def _for_each_query_head(array: Array, query: Array) -> Array:
    if min(array.ndim, query.ndim) < 3:
        raise IndexError(f"enable_gqa needs a dimension of heads, but got {list(query.shape)} and {list(array.shape)}")
    if query.shape[-3] % array.shape[-3]:
        raise RuntimeError(f"enable_gqa cannot share {array.shape[-3]} heads of a key or value evenly among the "
                           f"query's {query.shape[-3]}")
    return jnp.repeat(array, query.shape[-3] // array.shape[-3], axis=-3)


def _attended_strides(spec: Spec, arguments: Arguments) -> Layout:
    """Where PyTorch has a fused kernel the result lies as the query does, so that `view` can merge its heads."""
    query, key, value, mask = (arguments[name] for name in ("query", "key", "value", "attn_mask"))
    fused = (all(len(item.shape) == 4 and item.strides[-1] == 1 and item.shape[::3] == query.shape[::3]
                 and (item.shape[1] == query.shape[1] or arguments["enable_gqa"]) for item in (query, key, value))
             and arguments["p"] is None and (mask is None or len(mask.shape) in (2, 4)))
    return (like_input if fused else row_major)(spec, arguments)


def _aligned(query: Array, key: Array, value: Array, mask: Array | None,
             enable_gqa: bool) -> tuple[Array, Array, Array, Array | None]:
    """The checked operands, all with one rank, and but for the mask with one batch."""
    dtype = query.dtype
    if not (is_floating(dtype) and dtype == key.dtype == value.dtype):
        raise RuntimeError(f"attention needs one floating dtype for the query, the key and the value, not {dtype}, "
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
    return query, key, value, None if mask is None else _checked_mask(mask, shape, dtype)


@kernel(None, residuals=True, strides=_attended_strides, saves=())
def _scaled_dot_product_attention(query: Array, key: Array, value: Array, attn_mask: Raw | None, scale: Scalar,
                                  p: Scalar | None, seed: Sequence[Raw] | None, is_causal: bool,
                                  enable_gqa: bool) -> Array:
    if enable_gqa and seed is None and not is_causal and _is_one_token(query, key, value, attn_mask):
        rows = lax.reshape(query, (*key.shape[:2], query.shape[1] // key.shape[1], query.shape[3]))
        output = _at_once(*_aligned(rows, key, value, attn_mask, False), scale, p, seed, is_causal)
        return lax.reshape(output, (*query.shape[:3], value.shape[3]))
    return _at_once(*_aligned(query, key, value, attn_mask, enable_gqa), scale, p, seed, is_causal)


def _is_one_token(query: Array, key: Array, value: Array, mask: Array | None) -> bool:
    """Whether each group of the query's heads can be the rows of one matrix, so that the cache is not repeated."""
    return (query.ndim == key.ndim == value.ndim == 4 and query.shape[2] == 1 and key.shape[:3] == value.shape[:3]
            and query.shape[::3] == key.shape[::3] and key.shape[1] > 0 and query.shape[1] % key.shape[1] == 0
            and (mask is None or all(size == 1 for size in mask.shape[-3:-1])))


def _at_once(query: Array, key: Array, value: Array, mask: Array | None, scale: Array, p: Array | None,
             seed: Sequence[Array] | None, is_causal: bool) -> Array:
    shape = (*query.shape[:-1], key.shape[-2])
    return whole.attend(query, key, value, whole.bias_for(mask, is_causal, shape, query.dtype),
                        cast(scale, whole.wide_dtype(query.dtype)),
                        None if seed is None else (noise.survivors(seed, shape, p), p))


@kernel(None, strides=_attended_strides, saves=())
def _attention_in_blocks(query: Array, key: Array, value: Array, attn_mask: Raw | None, scale: Scalar,
                         p: Scalar | None, seed: Sequence[Raw] | None, is_causal: bool, enable_gqa: bool,
                         learnt_mask: bool) -> Array:
    return blocks.attend(is_causal, learnt_mask, blocks.Operands(
        *_aligned(query, key, value, attn_mask, enable_gqa), cast(scale, whole.wide_dtype(query.dtype)), p, seed))


def _is_long(query: Shape, key: Shape) -> bool:
    if min(len(query), len(key)) < 2 or query[-2] <= blocks.ROWS or getattr(capturing(), "generic", False):
        return False
    scores = query[-2] * key[-2]
    return scores > _MOST_SCORES or scores * max(math.prod(query[:-2]), math.prod(key[:-2])) > _MOST_SCORES_IN_ALL


@public(FUNCTIONAL, autocast="lower", differences=(
    noise.DIFFERENCE, "There is no fused kernel. Up to 2**20 scores a head and 2**28 in all are held in memory; more "
    "are computed 128 queries at a time, except for a second derivative."))
def scaled_dot_product_attention(query: Tensor, key: Tensor, value: Tensor, attn_mask: Tensor | None = None,
                                 dropout_p: float = 0.0, is_causal: bool = False, *, scale: float | None = None,
                                 enable_gqa: bool = False) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value, for a query (*, L, E), a key (*, S, E) and a value (*, S, V).

    A bool mask is true where attention is allowed. `is_causal` lets query i see the keys up to i. `scale` defaults to
    1 / sqrt(E). With `enable_gqa`, each head of the key and the value serves a group of the query's heads.
    """
    check_probability(dropout_p, RuntimeError)
    dropped = (float(dropout_p), noise.fresh_seed(query)) if 0 < dropout_p < 1 else (None, None)
    queries, keys = (expect_tensor("scaled_dot_product_attention", item)._layout.shape for item in (query, key))
    if scale is None:
        scale = 1 / math.sqrt(math.prod(queries[-1:]) or 1)
    learnt_mask = isinstance(attn_mask, Tensor) and (edge_of(attn_mask) is not None or is_dual(attn_mask))
    arguments = (query, key, value, attn_mask, float(scale), *dropped, is_causal, enable_gqa)
    output = (_attention_in_blocks(*arguments, learnt_mask) if _is_long(queries, keys)
              else _scaled_dot_product_attention(*arguments))
    if learnt_mask:  # PyTorch's fused kernel has no gradient for a mask
        output = output.contiguous()
    return output * 0 if dropout_p == 1 else output
