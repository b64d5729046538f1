"""The Transformer's layers and stacks.

Sequences are (T, N, d_model), (N, T, d_model) if `batch_first`, or (T, d_model).
"""

from __future__ import annotations

import copy
import math
import warnings
from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._ops.nn.multi_head import as_additive
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F, init
from torchshim.nn.modules.activation import GELU, MultiheadAttention, ReLU
from torchshim.nn.modules.container import ModuleList
from torchshim.nn.modules.dropout import Dropout
from torchshim.nn.modules.linear import Linear
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.normalization import LayerNorm

__all__ = ["Transformer", "TransformerDecoder", "TransformerDecoderLayer", "TransformerEncoder",
           "TransformerEncoderLayer"]

Activation = str | Callable[[Tensor], Tensor]


def _get_clones(module: Module, N: int) -> ModuleList:
    return ModuleList([copy.deepcopy(module) for _ in range(N)])


def _get_activation_fn(activation: str) -> Callable[[Tensor], Tensor]:
    if activation not in ("relu", "gelu"):
        raise RuntimeError(f"activation should be relu/gelu or a function, not {activation!r}")
    return getattr(F, activation)


class _Layer(Module):  # pylint: disable=abstract-method
    """Attention blocks and then a feed-forward block, each with a residual connection, a norm and dropout."""

    _ATTENTIONS: tuple[str, ...]

    def __init__(self, d_model: int, nhead: int, dim_feedforward: int = 2048, dropout: float = 0.1,
                 activation: Activation = F.relu, layer_norm_eps: float = 1e-5, batch_first: bool = False,
                 norm_first: bool = False, bias: bool = True, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        shared = {"bias": bias, "device": device, "dtype": dtype}
        for name in self._ATTENTIONS:
            self.add_module(name, MultiheadAttention(d_model, nhead, dropout, batch_first=batch_first, **shared))
        self.linear1 = Linear(d_model, dim_feedforward, **shared)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, **shared)
        blocks = range(1, len(self._ATTENTIONS) + 2)
        for block in blocks:
            self.add_module(f"norm{block}", LayerNorm(d_model, layer_norm_eps, **shared))
        for block in blocks:
            self.add_module(f"dropout{block}", Dropout(dropout))
        self.norm_first = norm_first
        self.activation = _get_activation_fn(activation) if isinstance(activation, str) else activation
        self.activation_relu_or_gelu = next((code for code, function, layer in ((1, F.relu, ReLU), (2, F.gelu, GELU))
                                             if self.activation is function or isinstance(self.activation, layer)), 0)

    def _residual(self, x: Tensor, norm: Module, block: Callable[..., Tensor], *args: Any) -> Tensor:
        return x + block(norm(x), *args) if self.norm_first else norm(x + block(x, *args))

    def _sa_block(self, x: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None,
                  is_causal: bool = False) -> Tensor:
        return self.dropout1(_attend(self.self_attn, x, x, attn_mask, key_padding_mask, is_causal))

    def _ff_block(self, x: Tensor) -> Tensor:
        last_dropout = getattr(self, f"dropout{len(self._ATTENTIONS) + 1}")
        return last_dropout(self.linear2(self.dropout(self.activation(self.linear1(x)))))


def _attend(attention: Module, x: Tensor, source: Tensor, mask: Tensor | None, padding: Tensor | None,
            is_causal: bool) -> Tensor:
    return attention(x, source, source, attn_mask=mask, key_padding_mask=padding, need_weights=False,
                     is_causal=is_causal)[0]


class TransformerEncoderLayer(_Layer):
    """Self-attention and a feed-forward block. The norms follow each residual sum, or precede each block."""

    _ATTENTIONS = ("self_attn",)

    def forward(self, src: Tensor, src_mask: Tensor | None = None, src_key_padding_mask: Tensor | None = None,
                is_causal: bool = False) -> Tensor:
        x = self._residual(src, self.norm1, self._sa_block, src_mask, src_key_padding_mask, is_causal)
        return self._residual(x, self.norm2, self._ff_block)


@constrained(differences="As in PyTorch, a copy of the layer, such as each in a `TransformerDecoder`, uses ReLU if the "
             "activation was given as a Module. Here that also warns.")
class TransformerDecoderLayer(_Layer):
    """Self-attention, attention to the encoder's `memory`, and a feed-forward block."""

    _ATTENTIONS = ("self_attn", "multihead_attn")

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Weights trained on PyTorch were trained with this ReLU, so that anything else would give wrong results.
        if "activation" not in state:
            state = {**state, "activation": F.relu}
            if not isinstance(state["_modules"].get("activation"), ReLU):
                warnings.warn("As in PyTorch, a copy of a TransformerDecoderLayer whose activation is a Module uses "
                              "ReLU instead. Pass the activation as a function, such as F.gelu.")
        super().__setstate__(state)

    def _mha_block(self, x: Tensor, mem: Tensor, attn_mask: Tensor | None, key_padding_mask: Tensor | None,
                   is_causal: bool = False) -> Tensor:
        return self.dropout2(_attend(self.multihead_attn, x, mem, attn_mask, key_padding_mask, is_causal))

    def forward(self, tgt: Tensor, memory: Tensor, tgt_mask: Tensor | None = None, memory_mask: Tensor | None = None,
                tgt_key_padding_mask: Tensor | None = None, memory_key_padding_mask: Tensor | None = None,
                tgt_is_causal: bool = False, memory_is_causal: bool = False) -> Tensor:
        x = self._residual(tgt, self.norm1, self._sa_block, tgt_mask, tgt_key_padding_mask, tgt_is_causal)
        x = self._residual(x, self.norm2, self._mha_block, memory, memory_mask, memory_key_padding_mask,
                           memory_is_causal)
        return self._residual(x, self.norm3, self._ff_block)


def _suits_nested_tensors(layer: Module) -> bool:
    """Whether PyTorch would leave out the padding when it runs copies of this layer for inference."""
    if not isinstance(layer, TransformerEncoderLayer) or layer.norm_first or not layer.activation_relu_or_gelu:
        return False
    attention = layer.self_attn
    return bool(attention.batch_first and attention._qkv_same_embed_dim and attention.in_proj_bias is not None
                and attention.num_heads % 2 == 0 and layer.norm1.eps == layer.norm2.eps)


class TransformerEncoder(Module):
    """Copies of an encoder layer, one after another, and then `norm`.

    With `enable_nested_tensor`, inference on a batch padded at its end gives zeros at the padding before `norm`, in the
    cases where PyTorch's does.
    """

    def __init__(self, encoder_layer: Module, num_layers: int, norm: Module | None = None,
                 enable_nested_tensor: bool = True, mask_check: bool = True) -> None:
        super().__init__()
        self.layers = _get_clones(encoder_layer, num_layers)
        self.num_layers, self.norm, self.mask_check = num_layers, norm, mask_check
        self.enable_nested_tensor = enable_nested_tensor
        self.use_nested_tensor = enable_nested_tensor and _suits_nested_tensors(encoder_layer)

    def forward(self, src: Tensor, mask: Tensor | None = None, src_key_padding_mask: Tensor | None = None,
                is_causal: bool | None = None) -> Tensor:
        mask = as_additive("mask", mask, src.dtype)
        padding = as_additive("src_key_padding_mask", src_key_padding_mask, src.dtype)
        output = src
        for layer in self.layers:
            output = layer(output, src_mask=mask, is_causal=bool(is_causal), src_key_padding_mask=padding)
        if mask is None and padding is not None and self._drops_padding(src):
            padded = padding != 0
            if self.mask_check:
                padded = padded & (padded[:, 1:] >= padded[:, :-1]).all()
            output = output.masked_fill(padded.unsqueeze(2), 0)
        return output if self.norm is None else self.norm(output)

    def _drops_padding(self, src: Tensor) -> bool:
        first = self.layers[0]
        if not self.use_nested_tensor or first.training or src.ndim != 3 or torch.is_autocast_enabled():
            return False
        return not (torch.is_grad_enabled() and any(item.requires_grad for item in (src, *first.parameters())))


class TransformerDecoder(Module):
    """Copies of a decoder layer, one after another, and then `norm`."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__()
        self.layers = _get_clones(decoder_layer, num_layers)
        self.num_layers, self.norm = num_layers, norm

    def forward(self, tgt: Tensor, memory: Tensor, tgt_mask: Tensor | None = None, memory_mask: Tensor | None = None,
                tgt_key_padding_mask: Tensor | None = None, memory_key_padding_mask: Tensor | None = None,
                tgt_is_causal: bool | None = None, memory_is_causal: bool = False) -> Tensor:
        for layer in self.layers:
            tgt = layer(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, tgt_is_causal=bool(tgt_is_causal),
                        tgt_key_padding_mask=tgt_key_padding_mask, memory_key_padding_mask=memory_key_padding_mask,
                        memory_is_causal=memory_is_causal)
        return tgt if self.norm is None else self.norm(tgt)


class Transformer(Module):
    """An encoder of the source and a decoder of the target, which attends to the encoder's output."""

    def __init__(self, d_model: int = 512, nhead: int = 8, num_encoder_layers: int = 6, num_decoder_layers: int = 6,
                 dim_feedforward: int = 2048, dropout: float = 0.1, activation: Activation = F.relu,
                 custom_encoder: Any = None, custom_decoder: Any = None, layer_norm_eps: float = 1e-5,
                 batch_first: bool = False, norm_first: bool = False, bias: bool = True, device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__()

        def stack(kind: Any, layer_kind: Any, depth: int) -> Module:
            layer = layer_kind(d_model, nhead, dim_feedforward, dropout, activation, layer_norm_eps, batch_first,
                               norm_first, bias, device, dtype)
            return kind(layer, depth, LayerNorm(d_model, layer_norm_eps, bias=bias, device=device, dtype=dtype))

        self.encoder = (stack(TransformerEncoder, TransformerEncoderLayer, num_encoder_layers) if custom_encoder is None
                        else custom_encoder)
        self.decoder = (stack(TransformerDecoder, TransformerDecoderLayer, num_decoder_layers) if custom_decoder is None
                        else custom_decoder)
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        self._reset_parameters()

    def _reset_parameters(self) -> None:
        for matrix in (item for item in self.parameters() if item.ndim > 1):
            init.xavier_uniform_(matrix)

    def forward(self, src: Tensor, tgt: Tensor, src_mask: Tensor | None = None, tgt_mask: Tensor | None = None,
                memory_mask: Tensor | None = None, src_key_padding_mask: Tensor | None = None,
                tgt_key_padding_mask: Tensor | None = None, memory_key_padding_mask: Tensor | None = None,
                src_is_causal: bool | None = None, tgt_is_causal: bool | None = None,
                memory_is_causal: bool = False) -> Tensor:
        batch_dim = 0 if self.batch_first else 1
        if not src.shape[-1] == tgt.shape[-1] == self.d_model or (
                src.ndim == 3 and src.shape[batch_dim] != tgt.shape[batch_dim]):
            raise RuntimeError(f"src {list(src.shape)} and tgt {list(tgt.shape)} need equally many sequences, "
                               f"and d_model={self.d_model} features each")
        memory = self.encoder(src, mask=src_mask, src_key_padding_mask=src_key_padding_mask, is_causal=src_is_causal)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, tgt_is_causal=tgt_is_causal,
                            tgt_key_padding_mask=tgt_key_padding_mask, memory_key_padding_mask=memory_key_padding_mask,
                            memory_is_causal=memory_is_causal)

    @staticmethod
    def generate_square_subsequent_mask(sz: int, device: Any = None, dtype: Any = None) -> Tensor:
        """The causal mask: -inf above the diagonal, and zero elsewhere."""
        return torch.full((sz, sz), -math.inf, device=device, dtype=dtype).triu(1)
