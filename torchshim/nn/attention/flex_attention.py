"""FlexAttention: attention whose scores are changed and masked by functions of their positions."""

from __future__ import annotations

import functools
import inspect
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypedDict

import numpy as np

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._engine import META, spec_of
from torchshim._namespace import populate as _populate
from torchshim._ops.nn import attention_flex, attention_mods
from torchshim._ops.nn.attention_whole import wide_dtype
from torchshim._tensor import autocasting, devices
from torchshim._tensor.overrides import overridable
from torchshim._tensor.tensor import Tensor
from torchshim.nn.attention._block_mask import (DEFAULT_BLOCK_SIZE as _DEFAULT_SPARSE_BLOCK_SIZE, SCHEDULING,
                                                BlockMask, MaskMod as _mask_mod_signature, as_pair, from_states,
                                                noop_mask)

__all__ = ["AuxOutput", "AuxRequest", "BlockMask", "FlexKernelOptions", "and_masks", "create_block_mask",
           "create_mask", "flex_attention", "noop_mask", "or_masks"]

_score_mod_signature = Callable[[Tensor, Tensor, Tensor, Tensor, Tensor], Tensor]


class AuxRequest(NamedTuple):
    """What `flex_attention` should return beside its output."""

    lse: bool = False
    max_scores: bool = False


class AuxOutput(NamedTuple):
    """For each query, the log-sum-exp and the largest of its scores, where they were asked for."""

    lse: Tensor | None = None
    max_scores: Tensor | None = None


class FlexKernelOptions(TypedDict, total=False):
    """Settings of PyTorch's own kernels, which change no result."""

    num_warps: int
    num_stages: int
    BLOCK_M: int
    BLOCK_N: int
    BLOCK_M1: int
    BLOCK_N1: int
    BLOCK_M2: int
    BLOCK_N2: int
    PRESCALE_QK: bool
    ROWS_GUARANTEED_SAFE: bool
    BLOCKS_ARE_CONTIGUOUS: bool
    WRITE_DQ: bool
    FORCE_USE_FLEX_ATTENTION: bool
    USE_TMA: bool
    kpack: int
    matrix_instr_nonkdim: int
    waves_per_eu: int
    BACKEND: str


def _combined(combine: Callable[[Tensor, Tensor], Tensor], start: bool,
              mask_mods: tuple[_mask_mod_signature, ...]) -> _mask_mod_signature:
    if not all(map(callable, mask_mods)):
        raise RuntimeError(f"only functions can be combined into a mask_mod, but got {mask_mods}")

    def combined(b: Tensor, h: Tensor, q_idx: Tensor, kv_idx: Tensor) -> Tensor:
        return functools.reduce(combine, (item(b, h, q_idx, kv_idx) for item in mask_mods),
                                b.new_full((), start, dtype=torch.bool))

    return combined


def and_masks(*mask_mods: _mask_mod_signature) -> _mask_mod_signature:
    """The mask_mod that allows what all of these do."""
    return _combined(operator.and_, True, mask_mods)


def or_masks(*mask_mods: _mask_mod_signature) -> _mask_mod_signature:
    """The mask_mod that allows what any of these does."""
    return _combined(operator.or_, False, mask_mods)


def _takes_scores(function: Callable[..., Any]) -> bool:
    count = sum(item.default is item.empty and item.kind in (item.POSITIONAL_ONLY, item.POSITIONAL_OR_KEYWORD)
                for item in inspect.signature(function).parameters.values())
    if count not in (4, 5):
        raise AssertionError(f"a mask_mod takes 4 arguments and a score_mod 5, but {function} takes {count}")
    return count == 5


def _traced(function: Callable[..., Any], device: str, score: np.dtype | None = None) -> tuple[Any, list[Tensor]]:
    """A mask_mod, or a score_mod for scores of some dtype, with the tensors that it captures."""
    kinds = ([] if score is None else [score]) + [np.dtype(np.int64)] * attention_mods.RANK
    mod, captured, result = attention_mods.trace(function, [spec_of((), kind, device) for kind in kinds])
    if score is None and result.dtype is not torch.bool:
        raise AssertionError(f"a mask_mod must return a bool tensor, not one of {result.dtype}")
    return mod, captured


def _grid(sizes: tuple[int | None, ...], device: Any) -> tuple[tuple[int, ...], str]:
    shape = tuple(1 if size is None else operator.index(size) for size in sizes)
    if min(shape) < 0:
        raise RuntimeError(f"a mask cannot have the shape {list(shape)}")
    return shape, devices.resolve(torch.accelerator.current_accelerator(True) or "cpu" if device is None else device)


def create_mask(mod_fn: Callable[..., Tensor], B: int | None, H: int | None, Q_LEN: int, KV_LEN: int,
                device: Any = None) -> Tensor:
    """All of a mask (B, H, Q_LEN, KV_LEN), from a mask_mod, or from a score_mod that masks with -inf."""
    (shape, place), scored = _grid((B, H, Q_LEN, KV_LEN), device), _takes_scores(mod_fn)
    mod, captured = _traced(mod_fn, place, np.dtype(np.float32) if scored else None)
    with torch.no_grad():
        return attention_flex.whole_mask(captured, mod, shape, scored, devices.named(place))


@constrained(ignored={"_compile": "The mask is always made a row of blocks at a time.",
                      **dict.fromkeys(("compute_dq_write_order", "dq_kv_order"), SCHEDULING)})
def create_block_mask(mask_mod: _mask_mod_signature, B: int | None, H: int | None, Q_LEN: int, KV_LEN: int,
                      device: Any = None, BLOCK_SIZE: int | tuple[int, int] = _DEFAULT_SPARSE_BLOCK_SIZE,
                      _compile: bool = False, separate_full_blocks: bool = True, compute_dq_write_order: bool = False,
                      dq_kv_order: bool = True) -> BlockMask:
    """The blocks that `mask_mod(batch, head, query, key)` allows. With None for B or H, one mask serves them all."""
    del compute_dq_write_order, dq_kv_order
    if _takes_scores(mask_mod):
        raise AssertionError(f"create_block_mask needs a mask_mod of 4 arguments, but {mask_mod} takes 5")
    (shape, place), size = _grid((B, H, Q_LEN, KV_LEN), device), as_pair(BLOCK_SIZE)
    mod, captured = _traced(mask_mod, place)
    states = attention_flex.block_states(captured, mod, shape, size, devices.named(place))
    return from_states(states, size, mask_mod, (shape[2], shape[3]), separate_full_blocks)


def _check_operands(query: Tensor, key: Tensor, value: Tensor, enable_gqa: bool, masked: bool) -> None:
    shapes = f"{list(query.shape)}, {list(key.shape)} and {list(value.shape)}"
    if not query.ndim == key.ndim == value.ndim == 4:
        raise NotImplementedError(f"flex_attention takes a query, a key and a value of 4 dimensions, but got {shapes}")
    if not (query.dtype.is_floating_point and query.dtype is key.dtype is value.dtype):
        raise ValueError(f"flex_attention needs one floating dtype for the query, the key and the value, not "
                         f"{query.dtype}, {key.dtype} and {value.dtype}")
    if query.shape[3] != key.shape[3] or key.shape[:3] != value.shape[:3] or key.shape[0] not in (
            query.shape[0], 1 if masked else None):
        raise ValueError("flex_attention expects a query (B, H, L, E), a key (B, G, S, E) and a value (B, G, S, V), "
                         f"but got {shapes}. With a block mask, the batch of the last two may be 1.")
    if query.shape[1] != key.shape[1] and not (enable_gqa and key.shape[1] and query.shape[1] % key.shape[1] == 0):
        raise ValueError(f"the query has {query.shape[1]} heads and the key {key.shape[1]}. They must be as many, or "
                         "with enable_gqa=True a multiple.")


def _states_for(mask: BlockMask, query: Tensor, key: Tensor) -> Tensor:
    """The states of a mask's blocks as (B or 1, H or 1, rows, columns)."""
    wanted, states = (*query.shape[:3], key.shape[2]), mask._states()
    states = states.view((1,) * (4 - states.ndim) + states.shape)
    if tuple(mask.seq_lengths) != wanted[2:] or states.ndim != 4 or any(
            size not in (1, whole) for size, whole in zip(states.shape[:2], wanted)):
        raise ValueError(f"a block mask of shape {list(mask.shape)} does not fit scores of shape {list(wanted)}. Make "
                         "one for these lengths with create_block_mask().")
    if states.shape[2] * mask.BLOCK_SIZE[0] < wanted[2]:
        raise ValueError(f"this block mask has {states.shape[2]} rows of {mask.BLOCK_SIZE[0]} queries, too few for "
                         f"{wanted[2]}. Set its `seq_lengths` to those of the part that it is.")
    return states


@constrained(ignored={"kernel_options": "They tune PyTorch's own kernels."}, differences=(
    "Results are those of the compiled form: a block that the mask does not list is not attended to, and `mask_mod` "
    "is not asked about a full one. Gradients and `max_scores` also work on the CPU.",
    "The scores are computed 128 queries at a time, and again in the backward pass. They meet the blocks of keys "
    "that the mask lists for them in any example or head, filled up to 1/16, 1/8, 1/4, 1/2 or all of the keys.",
    "A `score_mod` cannot call an `autograd.Function`, or capture a dual tensor."))
@overridable
def flex_attention(query: Tensor, key: Tensor, value: Tensor, score_mod: _score_mod_signature | None = None,
                   block_mask: BlockMask | None = None, scale: float | None = None, enable_gqa: bool = False,
                   return_lse: bool = False, kernel_options: FlexKernelOptions | None = None, *,
                   return_aux: AuxRequest | None = None) -> Any:
    """Attention of a query (B, H, L, E) to a key (B, G, S, E) and a value (B, G, S, V).

    Each scaled score becomes `score_mod(score, batch, head, query, key)`, which may read other tensors, and passes
    gradients to them. With `return_aux` the result is (output, AuxOutput), and with `return_lse` (output, lse).
    """
    del kernel_options
    if return_lse and return_aux is not None:
        raise ValueError("return_lse and return_aux exclude each other. Pass return_aux=AuxRequest(lse=True).")
    kind, place = query.device.type, query._layout.spec.device
    if place != META and torch.is_autocast_enabled(kind):
        query, key, value = (item.to(torch.get_autocast_dtype(kind)) if autocasting.is_eligible(item, kind) else item
                             for item in (query, key, value))
    _check_operands(query, key, value, enable_gqa, block_mask is not None)
    absent: tuple[Any, list[Tensor]] = None, []
    for_scores, for_mask, states, size = absent, absent, None, (1, 1)
    if score_mod is not None and place != META:
        for_scores = _traced(score_mod, place, wide_dtype(query._layout.spec.dtype))
    if block_mask is not None and place != META:
        states, size = _states_for(block_mask, query, key), as_pair(block_mask.BLOCK_SIZE)
        for_mask = _traced(block_mask.mask_mod, place)
    output, lse, peak = attention_flex.flex_attention(
        query, key, value, 1 / math.sqrt(query.shape[3] or 1) if scale is None else float(scale), states,
        for_scores[1], for_mask[1], for_scores[0], for_mask[0], size)
    if return_aux is not None:
        return output, AuxOutput(lse if return_aux.lse else None, peak if return_aux.max_scores else None)
    return (output, lse) if return_lse else output


_populate(globals())
