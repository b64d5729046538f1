"""Causal masks for `scaled_dot_product_attention`, also for fewer queries than keys."""

from __future__ import annotations

import enum
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor import overrides
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional

__all__ = ["CausalBias", "CausalVariant", "causal_lower_right", "causal_upper_left"]


class CausalVariant(enum.IntEnum):
    """The corner of the scores through which the diagonal runs."""

    UPPER_LEFT, LOWER_RIGHT = 1, 2


@constrained(differences="It is no Tensor, and serves only as an `attn_mask`.")
class CausalBias:
    """An `attn_mask` that is made on the query's device when it is used."""

    def __init__(self, variant: CausalVariant, seq_len_q: int, seq_len_kv: int) -> None:
        overrides.install()
        self.variant, self.seq_len_q, self.seq_len_kv = CausalVariant(variant), seq_len_q, seq_len_kv

    def _materialize(self, device: Any = None) -> Tensor:
        offset = self.seq_len_kv - self.seq_len_q if self.variant is CausalVariant.LOWER_RIGHT else 0
        return torch.ones(self.seq_len_q, self.seq_len_kv, dtype=torch.bool, device=device).tril(offset)

    def __repr__(self) -> str:
        return repr(self._materialize())

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def attend(query: Tensor, key: Tensor, value: Tensor, attn_mask: CausalBias, dropout_p: float = 0.0,
                   is_causal: bool = False, **options: Any) -> Tensor:
            if is_causal:
                raise ValueError("a CausalBias says which causal mask to use, so leave is_causal out")
            return func(query, key, value, attn_mask._materialize(query.device), dropout_p, **options)

        del types
        return attend(*args, **kwargs or {}) if func is functional.scaled_dot_product_attention else NotImplemented


def causal_upper_left(*size: int) -> CausalBias:
    """For (queries, keys): the first query sees the first key, as with `is_causal`."""
    return CausalBias(CausalVariant.UPPER_LEFT, *size)


def causal_lower_right(*size: int) -> CausalBias:
    """For (queries, keys): the last query sees all keys, as when earlier keys come from a cache."""
    return CausalBias(CausalVariant.LOWER_RIGHT, *size)


_populate(globals())
