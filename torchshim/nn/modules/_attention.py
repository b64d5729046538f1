"""The multi-head attention layer, which PyTorch keeps among the activations."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F, init
from torchshim.nn.modules.linear import NonDynamicallyQuantizableLinear
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

_PROJECTIONS = ("q_proj_weight", "k_proj_weight", "v_proj_weight", "in_proj_weight")


class MultiheadAttention(Module):
    """Attention in `num_heads` heads, between linear maps.

    The query is (L, N, embed_dim), the key (S, N, kdim) and the value (S, N, vdim); N comes first if `batch_first`, and
    may be absent. The result is the output, shaped like the query, and the weights (N, L, S) or None.
    """

    __module__ = "torchshim.nn.modules.activation"

    def __init__(self, embed_dim: int, num_heads: int, dropout: float = 0.0, bias: bool = True,
                 add_bias_kv: bool = False, add_zero_attn: bool = False, kdim: int | None = None,
                 vdim: int | None = None, batch_first: bool = False, device: Any = None, dtype: Any = None) -> None:
        if embed_dim <= 0 or num_heads <= 0:
            raise ValueError(f"attention needs a positive embed_dim and num_heads, but got {embed_dim} and {num_heads}")
        if embed_dim % num_heads:
            raise AssertionError(f"embed_dim={embed_dim} does not divide evenly among num_heads={num_heads}")
        super().__init__()
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = (embed_dim if size is None else size for size in (kdim, vdim))
        self.dropout, self.batch_first, self.add_zero_attn = dropout, batch_first, add_zero_attn
        self._qkv_same_embed_dim = stacked = self.kdim == self.vdim == embed_dim

        def parameter(present: bool, *shape: int) -> Parameter | None:
            return Parameter(torch.empty(shape, device=device, dtype=dtype)) if present else None

        for name, size in zip(_PROJECTIONS, (embed_dim, self.kdim, self.vdim)):
            self.register_parameter(name, parameter(not stacked, embed_dim, size))
        self.register_parameter("in_proj_weight", parameter(stacked, 3 * embed_dim, embed_dim))
        self.register_parameter("in_proj_bias", parameter(bias, 3 * embed_dim))
        self.out_proj = NonDynamicallyQuantizableLinear(embed_dim, embed_dim, bias, device, dtype)
        self.bias_k, self.bias_v = parameter(add_bias_kv, 1, 1, embed_dim), parameter(add_bias_kv, 1, 1, embed_dim)
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for fill, parameters in ((init.xavier_uniform_, [getattr(self, name) for name in _PROJECTIONS]),
                                 (init.zeros_, [self.in_proj_bias, self.out_proj.bias]),
                                 (init.xavier_normal_, [self.bias_k, self.bias_v])):
            for parameter in parameters:
                if parameter is not None:
                    fill(parameter)

    def forward(self, query: Tensor, key: Tensor, value: Tensor, key_padding_mask: Tensor | None = None,
                need_weights: bool = True, attn_mask: Tensor | None = None, average_attn_weights: bool = True,
                is_causal: bool = False) -> tuple[Tensor, Tensor | None]:
        swap = self.batch_first and query.ndim == 3
        if swap:  # one view for each distinct tensor, so that self-attention is still seen as such
            views = {id(item): item.transpose(0, 1) for item in (query, key, value)}
            query, key, value = views[id(query)], views[id(key)], views[id(value)]
        output, weights = F.multi_head_attention_forward(
            query, key, value, self.embed_dim, self.num_heads, self.in_proj_weight, self.in_proj_bias, self.bias_k,
            self.bias_v, self.add_zero_attn, self.dropout, self.out_proj.weight, self.out_proj.bias, self.training,
            key_padding_mask, need_weights, attn_mask, not self._qkv_same_embed_dim, self.q_proj_weight,
            self.k_proj_weight, self.v_proj_weight, average_attn_weights=average_attn_weights, is_causal=is_causal)
        return output.transpose(0, 1) if swap else output, weights

    def merge_masks(self, attn_mask: Tensor | None, key_padding_mask: Tensor | None,
                    query: Tensor) -> tuple[Tensor | None, int | None]:
        """For a query (N, L, E): the padding mask alone and 1, or the masks' sum (N, num_heads, L, L) and 2."""
        if attn_mask is None:
            return key_padding_mask, None if key_padding_mask is None else 1
        batch, length, _ = query.shape
        merged = (attn_mask.view(batch, -1, length, length) if attn_mask.ndim == 3
                  else attn_mask.expand(batch, self.num_heads, length, length))
        return merged if key_padding_mask is None else merged + key_padding_mask.view(batch, 1, 1, length), 2
