"""Attention, which keeps shards of the batch, of the heads and of the queries."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim.distributed.tensor._calls import Call, aligned, replica, rule_for, widened
from torchshim.distributed.tensor._dtensor import twin_of
from torchshim.distributed.tensor._geometry import SHARDS
from torchshim.nn import functional


def _checked_shape(call: Call) -> Any:
    """What the call gives on twins, without drawing random numbers."""
    rate, call["dropout_p"] = call["dropout_p"], 0.0
    like = call.local(*map(twin_of, call.tensors))
    call["dropout_p"] = rate
    return like


def _additive(mask: Any, dtype: Any, forbidding: bool) -> Any:
    if mask.dtype is not torch.bool:
        return mask
    return torch.zeros_like(mask, dtype=dtype).masked_fill(mask if forbidding else ~mask, -math.inf)


def _with_dropout(call: Call) -> Any:
    """Step by step, since the weights to drop go by their place in the whole tensor."""
    query, key, mask = call["query"], call["key"], call["attn_mask"]
    scale = query.shape[-1] ** -0.5 if call["scale"] is None else call["scale"]
    scores = widened(widened(query) @ widened(key).mT) * scale
    if mask is not None:
        scores = scores + _additive(mask, scores.dtype, False)
    if call["is_causal"]:
        later = torch.ones(scores.shape[-2:], dtype=torch.bool, device=query.device).triu(1)
        scores = scores.masked_fill(replica(later, call.mesh), -math.inf)
    blind = scores.isneginf().all(-1, True)
    weights = scores.masked_fill(blind, 0).softmax(-1).masked_fill(blind, 0)
    return functional.dropout(weights, call["dropout_p"]).to(query.dtype) @ call["value"]


@rule_for("scaled_dot_product_attention")
def _attention(call: Call) -> Any:
    shape = _checked_shape(call).shape
    for name in ("key", "value") if call["enable_gqa"] else ():
        if call[name].shape[-3] != shape[-3]:
            call[name] = call[name].repeat_interleave(shape[-3] // call[name].shape[-3], -3)
    call["enable_gqa"] = False
    if call["dropout_p"]:
        batch = torch.broadcast_shapes(call["query"].shape[:-2], call["key"].shape[:-2])
        return _with_dropout(call) if 0 < call["dropout_p"] <= 1 and batch == shape[:-2] else NotImplemented
    batch, rows = range(len(shape) - 2), None if call["is_causal"] else "queries"
    labels = {name: aligned(call[name], (*shape[:-1], -1),
                            [*batch, rows if name in ("query", "attn_mask") else None, None])
              for name in ("query", "key", "value", "attn_mask") if call[name] is not None}
    return call.run(call.rule([*batch, rows], **labels))


def _merged_masks(call: Call, batch: int, heads: int) -> Any:
    dtype, masks = call["query"].dtype, []
    if (mask := call["attn_mask"]) is not None:
        masks.append(_additive(mask.unflatten(0, (batch, heads)) if mask.ndim == 3 else mask, dtype, True))
    if (mask := call["key_padding_mask"]) is not None:
        masks.append(_additive(mask[:, None, None], dtype, True))
    return masks[0] + masks[1] if len(masks) == 2 else masks[0] if masks else None


@rule_for("multi_head_attention_forward")
def _multi_head(call: Call) -> Any:
    inputs, heads = [call[name] for name in ("query", "key", "value")], call["num_heads"]
    if (inputs[0].ndim != 3 or call["add_zero_attn"] or any(call[name] is not None
                                                            for name in ("bias_k", "static_k", "static_v"))
            or not any(isinstance(item, SHARDS) for tensor in call.tensors for item in tensor._placements)):
        return NotImplemented
    _checked_shape(call)
    weights = ([call[f"{name}_proj_weight"] for name in "qkv"] if call["use_separate_proj_weight"]
               else call["in_proj_weight"].chunk(3))
    biases = [None] * 3 if call["in_proj_bias"] is None else call["in_proj_bias"].chunk(3)
    query, key, value = (functional.linear(*each).unflatten(2, (heads, -1)).permute(1, 2, 0, 3)
                         for each in zip(inputs, weights, biases))
    mask, rate, shown = _merged_masks(call, len(query), heads), call["dropout_p"] * call["training"], None
    if call["need_weights"]:
        scores = (query * query.shape[-1] ** -0.5) @ key.mT
        shown = functional.dropout((scores if mask is None else scores + mask).softmax(-1), rate)
        mixed, shown = shown @ value, shown.mean(1) if call["average_attn_weights"] else shown
    else:
        causal = call["is_causal"] and call["key_padding_mask"] is None
        mixed = functional.scaled_dot_product_attention(query, key, value, None if causal else mask, rate, causal)
    merged = mixed.permute(2, 0, 1, 3).flatten(2)
    return functional.linear(merged, call["out_proj_weight"], call["out_proj_bias"]), shown
