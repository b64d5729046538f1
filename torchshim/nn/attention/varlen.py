"""Attention within each of several sequences that are packed end to end."""

from __future__ import annotations

from typing import Any, NamedTuple

import torchshim as torch
from torchshim import library
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.nn.attention import flex_attention as flex

__all__ = ["AuxRequest", "varlen_attn"]


class AuxRequest(NamedTuple):
    """What `varlen_attn` should return beside its output."""

    lse: bool = False


def _lengths(bounds: Tensor, packed: Tensor, longest: int, name: str) -> Tensor:
    """The sequences' lengths, once they are known to fit. A wrong bound would silently drop or mix tokens."""
    lengths = bounds.diff()
    listed = lengths.tolist()
    if bounds.ndim != 1 or not listed or bounds[0] != 0 or sum(listed) > len(packed) or not (
            0 <= min(listed) <= max(listed) <= longest):
        raise ValueError(f"cu_seq_{name} must rise from 0 to at most {len(packed)} tokens, in steps of at most "
                         f"max_{name}={longest}, but is {bounds.tolist()}")
    return lengths


def _padded(packed: Tensor, bounds: Tensor, longest: int) -> Tensor:
    """(tokens, heads, width) as (sequences, heads, longest, width), with zeros after the end of a sequence."""
    rows = bounds[:-1, None] + torch.arange(longest, device=bounds.device)
    taken = packed[rows.clamp(max=len(packed) - 1)]
    return taken.where((rows < bounds[1:, None])[..., None, None], 0).transpose(1, 2)


def _packed(padded: Tensor, bounds: Tensor, count: int) -> Tensor:
    """The reverse of `_padded`. Tokens after the last sequence are zeros."""
    tokens = torch.arange(count, device=bounds.device)
    sequences = torch.searchsorted(bounds[1:-1].contiguous(), tokens, right=True)
    taken = padded[sequences, :, (tokens - bounds[sequences]).clamp(max=padded.size(2) - 1)]
    return taken.where((tokens < bounds[-1]).view(-1, *[1] * (taken.ndim - 1)), 0)


def _attend(query: Tensor, key: Tensor, value: Tensor, cu_seq_q: Tensor, cu_seq_k: Tensor, max_q: int, max_k: int,
            scale: float | None, window_size: list[int], enable_gqa: bool,
            seqused_k: Tensor | None) -> tuple[Tensor, Tensor]:
    cu_seq_q, cu_seq_k, (left, right) = cu_seq_q.long(), cu_seq_k.long(), window_size
    queries, keys = _lengths(cu_seq_q, query, max_q, "q"), _lengths(cu_seq_k, key, max_k, "k")
    if len(queries) != len(keys):
        raise ValueError(f"cu_seq_q describes {len(queries)} sequences, and cu_seq_k {len(keys)}")
    if seqused_k is not None:
        keys = keys.minimum(seqused_k)

    def allowed(sequence: Tensor, _: Tensor, row: Tensor, column: Tensor) -> Tensor:
        ahead = column - (row + keys[sequence] - queries[sequence])  # the last query stands at the last key
        return (column < keys[sequence]) & ((left < 0) | (-ahead <= left)) & ((right < 0) | (ahead <= right))

    mask = flex.create_block_mask(allowed, len(keys), None, max_q, max_k, query.device)
    output, extra = flex.flex_attention(
        _padded(query, cu_seq_q, max_q), _padded(key, cu_seq_k, max_k), _padded(value, cu_seq_k, max_k),
        block_mask=mask, scale=scale, enable_gqa=enable_gqa, return_aux=flex.AuxRequest(lse=True))
    return _packed(output, cu_seq_q, len(query)), _packed(extra.lse, cu_seq_q, len(query)).T


_library = library.Library("torch_attn", "DEF")
_library.impl(_library.define(
    "_varlen_attn(Tensor query, Tensor key, Tensor value, Tensor cu_seq_q, Tensor cu_seq_k, SymInt max_q, "
    "SymInt max_k, float? scale, SymInt[] window_size, bool enable_gqa, Tensor? seqused_k) -> (Tensor, Tensor)"),
    _attend, "CompositeImplicitAutograd")


@constrained(unsupported={"block_table": "Keys and values cannot be paged."},
             ignored={"num_splits": "It only tunes PyTorch's kernel."},
             differences="It runs on every device and in every floating dtype. It reads the bounds on the host, and "
             "pads each sequence to the longest.")
def varlen_attn(query: Tensor, key: Tensor, value: Tensor, cu_seq_q: Tensor, cu_seq_k: Tensor | None, max_q: int,
                max_k: int, *, return_aux: AuxRequest | None = None, scale: float | None = None,
                window_size: tuple[int, int] = (-1, -1), enable_gqa: bool = False, seqused_k: Tensor | None = None,
                block_table: Tensor | None = None, num_splits: int | None = None) -> Any:
    """Attention of tensors (tokens, heads, width), whose sequences start and end at `cu_seq_q` and `cu_seq_k`.

    A query sees `window_size` keys before and after its own place, all for -1, so (-1, 0) is causal. `seqused_k` says
    how many keys of each sequence count. With `return_aux`, the log-sum-exp (heads, tokens) follows the output.
    """
    del block_table, num_splits
    if cu_seq_k is None:
        raise ValueError("cu_seq_k must give the bounds of the keys' sequences")
    output, lse = _attend(query, key, value, cu_seq_q, cu_seq_k, int(max_q), int(max_k), scale, list(window_size),
                          enable_gqa, seqused_k)
    return (output, lse) if return_aux is not None and return_aux.lse else output


_populate(globals())
