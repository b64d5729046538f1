"""Multi-head attention with its projections and masks."""

from __future__ import annotations

import math
import warnings
from typing import Any

import jax.numpy as jnp

from torchshim._engine.ir.casts import cast
from torchshim._ops.nn import noise
from torchshim._ops.nn.attention import scaled_dot_product_attention
from torchshim._ops.nn.attention_whole import forbidding, product
from torchshim._ops.nn.dropout import drop
from torchshim._ops.nn.linear import linear
from torchshim._ops.nn.softmax import softmax
from torchshim._ops.shapes import joining
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.tensor import Tensor


@kernel(None, elementwise=True)
def _additive_mask(mask: Raw, dtype: Any) -> Array:
    return forbidding(jnp.logical_not(mask), dtype)


def as_additive(name: str, mask: Tensor | None, dtype: Any) -> Any:
    """A mask as numbers to add to the scores. In a bool mask, true forbids."""
    if mask is None or mask.is_floating_point():
        return mask
    if mask.dtype._numpy != bool:
        raise AssertionError(f"{name} is {mask.dtype}. Pass a bool mask, or floats to add to the scores.")
    return _additive_mask(mask, dtype)


def _check_shapes(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        raise AssertionError(f"query, key and value should all be unbatched 2D or all be batched 3D tensors, but got "
                             f"{query.ndim}D, {key.ndim}D and {value.ndim}D")
    if query.shape[-1] != width or width % heads:
        raise AssertionError(f"was expecting embedding dimension of {width}, divisible by the {heads} heads, but got "
                             f"{query.shape[-1]}")
    if key.shape[:-1] != value.shape[:-1]:
        raise AssertionError(f"each key needs one value, but they have the shapes {list(key.shape)} and "
                             f"{list(value.shape)}")
    if key.shape[1:-1] != query.shape[1:-1]:
        raise RuntimeError(f"the query has a batch of {query.shape[1]}, but the key has one of {key.shape[1]}")


def _projected(inputs: tuple[Tensor, Tensor, Tensor], weight: Any, bias: Tensor | None) -> list[Tensor]:
    """The query, key and value after their linear maps. `weight` is the three matrices, stacked or in a tuple."""
    if any(item is None for item in (weight if isinstance(weight, tuple) else (weight,))):
        raise AssertionError("attention needs in_proj_weight, or with use_separate_proj_weight all three other weights")
    if isinstance(weight, Tensor):
        if inputs[0] is inputs[1] is inputs[2]:
            return list(joining.chunk(linear(inputs[0], weight, bias), 3, -1))
        weight = joining.chunk(weight, 3)
    for name, item, matrix in zip(("query", "key", "value"), inputs, weight):
        if matrix.shape != (inputs[0].shape[-1], item.shape[-1]):
            raise AssertionError(f"a {name} of shape {list(item.shape)} does not suit the weight {list(matrix.shape)}")
    return list(map(linear, inputs, weight, [None] * 3 if bias is None else joining.chunk(bias, 3)))


def _by_head(name: str, projected: Tensor, extra: Tensor | None, static: Tensor | None, heads: int) -> Tensor:
    """(T, N, E), with the learnt position `extra` after it, as (N, heads, T, E / heads); `static` replaces it."""
    _, batch, width = projected.shape
    if static is not None:
        if extra is not None or static.ndim != 3 or static.shape[::2] != (batch * heads, width // heads):
            raise AssertionError(f"a static {name} must have the shape ({batch * heads}, S, {width // heads}) and no "
                                 f"bias, but got {list(static.shape)}")
        return static.unflatten(0, (batch, heads))
    if extra is not None:
        projected = joining.cat([projected, extra.expand(1, batch, width)])
    return projected.unflatten(2, (heads, width // heads)).permute(1, 2, 0, 3)


def _merged_masks(attn_mask: Tensor | None, padding: Tensor | None, shape: tuple[int, int, int, int], batched: bool,
                  dtype: Any) -> Tensor | None:
    """One additive mask that broadcasts to the scores, (N, heads, L, S)."""
    batch, heads, _, sources = shape
    if attn_mask is not None and padding is not None and attn_mask.dtype != padding.dtype:
        warnings.warn("Support for mismatched key_padding_mask and attn_mask is deprecated. Give both one dtype.")
    attn_mask, padding = as_additive("attn_mask", attn_mask, dtype), as_additive("key_padding_mask", padding, dtype)
    if attn_mask is not None:
        if attn_mask.shape not in (shape[2:], (batch * heads, *shape[2:])):
            error = RuntimeError if attn_mask.ndim == 2 or attn_mask.ndim == 3 and batched else AssertionError
            raise error(f"The shape of attn_mask is {list(attn_mask.shape)}, but should be {list(shape[2:])} or "
                        f"{[batch * heads, *shape[2:]]}.")
        attn_mask = attn_mask.unflatten(0, (batch, heads)) if attn_mask.ndim == 3 else attn_mask
    if padding is None:
        return attn_mask
    if padding.shape != (wanted := (batch, sources) if batched else (sources,)):
        raise AssertionError(f"Expected key_padding_mask to have the shape {list(wanted)}, got {list(padding.shape)}")
    padding = padding.reshape(batch, 1, 1, sources)
    return padding if attn_mask is None else attn_mask + padding


def _with_zeros(tensor: Tensor, dim: int, count: int) -> Tensor:
    shape = list(tensor.shape)
    shape[dim] = count
    return joining.cat([tensor, tensor.new_zeros(shape)], dim) if count else tensor


@kernel(None)
def _attention_scores(query: Array, key: Array, mask: Raw | None) -> Array:
    scores = product(query, key, -1, -1)
    return cast(scores if mask is None else scores + cast(mask, scores.dtype), query.dtype)


def _attend_openly(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, p: float) -> tuple[Tensor, Tensor]:
    """Attention that also returns its weights. As in PyTorch, a query that may see no key gives NaN here."""
    scores = _attention_scores(query * (1 / math.sqrt(query.shape[-1])), key, mask)
    weights = drop(softmax(scores, -1), p, True)
    return weights @ value, weights


@public(FUNCTIONAL, autocast="lower", differences=f"Dropout: {noise.DIFFERENCE}")
def multi_head_attention_forward(
        query: Tensor, key: Tensor, value: Tensor, embed_dim_to_check: int, num_heads: int,
        in_proj_weight: Tensor | None, in_proj_bias: Tensor | None, bias_k: Tensor | None, bias_v: Tensor | None,
        add_zero_attn: bool, dropout_p: float, out_proj_weight: Tensor, out_proj_bias: Tensor | None,
        training: bool = True, key_padding_mask: Tensor | None = None, need_weights: bool = True,
        attn_mask: Tensor | None = None, use_separate_proj_weight: bool = False, q_proj_weight: Tensor | None = None,
        k_proj_weight: Tensor | None = None, v_proj_weight: Tensor | None = None, static_k: Tensor | None = None,
        static_v: Tensor | None = None, average_attn_weights: bool = True,
        is_causal: bool = False) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes, from a query (L, N, E), a key and a value (S, N, *), or without N.

    Returns the output and, with `need_weights`, the attention weights. True in a bool mask forbids. `is_causal` is a
    promise that `attn_mask` is the causal mask.
    """
    _check_shapes(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError("is_causal only describes attn_mask, which is missing. "
                           "Transformer.generate_square_subsequent_mask makes one.")
    if (bias_k is None) != (bias_v is None):
        raise AssertionError("bias_k and bias_v must be given together")
    batched, dropout_p = query.ndim == 3, dropout_p if training else 0.0
    parts = _projected((query, key, value), (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight
                       else in_proj_weight, in_proj_bias)
    query, key, value = (_by_head(name, part if batched else part.unsqueeze(1), extra, static, num_heads)
                         for name, part, extra, static in zip(("query", "key", "value"), parts, (None, bias_k, bias_v),
                                                              (None, static_k, static_v)))
    sources = key.shape[2] - (bias_k is not None)
    key, value = _with_zeros(key, 2, int(add_zero_attn)), _with_zeros(value, 2, int(add_zero_attn))
    is_causal = is_causal and key_padding_mask is None and not need_weights
    mask = None if is_causal else _merged_masks(attn_mask, key_padding_mask, (*query.shape[:3], sources), batched,
                                                query.dtype)
    mask = None if mask is None else _with_zeros(mask, -1, key.shape[2] - sources)
    mixed, weights = _attend_openly(query, key, value, mask, dropout_p) if need_weights else (
        scaled_dot_product_attention(query, key, value, mask, dropout_p, is_causal), None)
    output = linear(mixed.permute(2, 0, 1, 3).flatten(2), out_proj_weight, out_proj_bias)
    if weights is not None:
        weights = weights.mean(1) if average_attn_weights else weights
        weights = weights if batched else weights.squeeze(0)
    return output if batched else output.squeeze(1), weights
