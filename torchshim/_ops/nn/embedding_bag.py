"""Sums, means and maxima of bags of embeddings."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops.nn.embedding import embedding_renorm_, look_up, padding_row, sparse_look_up
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import FUNCTIONAL, TORCH, public
from torchshim._tensor.tensor import Tensor, alias


def _bags(ids: Array, offsets: Array | None, include_last_offset: bool) -> tuple[Array, int]:
    """The bag of each of the flattened ids, and the number of bags. Ids after the last bag get that number."""
    if offsets is None:
        return lax.broadcasted_iota(np.int64, ids.shape, 0).reshape(-1), ids.shape[0]
    if offsets.dtype not in (np.int32, np.int64) or offsets.size < include_last_offset:
        raise RuntimeError(f"offsets must be Long or Int, with an entry for the end if include_last_offset, but got "
                           f"{offsets.dtype}{list(offsets.shape)}")
    require(offsets[:1] == 0, RuntimeError,
            "offsets[0] has to be 0, where the first bag starts, but got {}", offsets[:1])
    require((offsets[1:] >= offsets[:-1]) & (offsets[1:] <= ids.size), RuntimeError,
            f"offsets must not decrease or exceed the input's length, {ids.size}, but got {{}}", offsets[1:])
    starts = jnp.zeros(ids.size, np.int64).at[offsets[1:]].add(1, mode="drop")
    return jnp.cumsum(starts), offsets.size - include_last_offset


def _at_maxima(rows: Array, bags: Array, count: int, source: Array) -> Array:
    """The element of `source` at the first row that has each bag's maximum, so that only that row gets the gradient.

    A NaN counts only in a bag's first row, where nothing is greater than it.
    """
    fixed, shape = lax.stop_gradient(rows), (count + 1, rows.shape[1])
    unknown, places = jnp.isnan(fixed), lax.broadcasted_iota(np.int64, rows.shape, 0)
    tops = jnp.full(shape, -np.inf, rows.dtype).at[bags].max(jnp.where(unknown, -np.inf, fixed))
    heads = jnp.full(count + 1, len(rows), np.int64).at[bags].min(lax.iota(np.int64, len(rows)))
    places = jnp.where((fixed >= tops[bags]) | unknown & (places == heads[bags, None]), places, len(rows))
    firsts = jnp.full(shape, len(rows), np.int64).at[bags].min(places)[:count]
    return jnp.take_along_axis(jnp.pad(source, ((0, 1), (0, 0))), firsts, 0)


@kernel(FLOATING)
def _embedding_bag(weight: Array, ids: Raw, offsets: Raw | None, factors: Array | None, mode: str,
                   padding_idx: int | None, scale_grad_by_freq: bool, include_last_offset: bool,
                   looked_up: bool) -> Array:
    """With `looked_up`, `weight` already has one row for each id."""
    bags, count = _bags(ids, offsets, include_last_offset)
    ids = ids.reshape(-1)
    rows = weight.reshape(ids.size, weight.shape[-1]) if looked_up else look_up(
        weight, ids, None, scale_grad_by_freq, RuntimeError)
    if padding_idx is not None:
        bags = jnp.where(ids == padding_idx, count, bags)
    if mode == "max":
        return _at_maxima(rows, bags, count, rows)
    if factors is not None:
        rows = rows * factors.reshape(-1, 1)
    sums = jnp.zeros((count + 1, rows.shape[1]), rows.dtype).at[bags].add(rows)[:count]
    if mode == "sum":
        return sums
    return sums / cast(jnp.maximum(jnp.zeros(count + 1, np.int64).at[bags].add(1)[:count, None], 1), sums.dtype)


@kernel(None)
def _bookkeeping(weight: Raw, ids: Raw, offsets: Raw, largest: bool, padding_idx: int | None,
                 include_last_offset: bool) -> tuple[Array, ...]:
    """The bag of each id, the size of each bag, and the id behind each maximum or else the sizes again."""
    owners, count = _bags(ids, offsets, include_last_offset)
    bags = owners if padding_idx is None else jnp.where(ids == padding_idx, count, owners)
    chosen = sizes = jnp.zeros(count + 1, np.int64).at[bags].add(1)[:count]
    if largest:
        rows = look_up(weight, ids, None, False, RuntimeError)
        chosen = _at_maxima(rows, bags, count, jnp.broadcast_to(ids[:, None], rows.shape))
    return tuple(item.astype(jnp.promote_types(ids.dtype, offsets.dtype)) for item in (owners, sizes, chosen))


def _check_layout(input: Tensor, weight: Tensor, offsets: Tensor | None, factors: Tensor | None) -> None:
    if weight.ndim != 2:
        raise ValueError("embedding_bag takes a matrix with one row for each id as its weight, "
                         f"but got a {weight.ndim}D tensor")
    if factors is not None and factors.shape != input.shape:
        raise ValueError(f"per_sample_weights must have the shape of the input, {list(input.shape)}, but has "
                         f"{list(factors.shape)}")
    if (input.ndim, None if offsets is None else offsets.ndim) not in ((2, None), (1, 1)):
        raise ValueError(f"embedding_bag takes a 2D input without offsets, or a 1D input with 1D offsets, but got "
                         f"{list(input.shape)} and {None if offsets is None else list(offsets.shape)}")


@public(FUNCTIONAL, differences=(
    "`scale_grad_by_freq` divides each row's gradient by the count of its own id, as documented; PyTorch's CPU "
    "kernel can take the count of another."))
def embedding_bag(input: Tensor, weight: Tensor, offsets: Tensor | None = None, max_norm: float | None = None,
                  norm_type: float = 2, scale_grad_by_freq: bool = False, mode: str = "mean",
                  sparse: bool = False, per_sample_weights: Tensor | None = None, include_last_offset: bool = False,
                  padding_idx: int | None = None) -> Tensor:
    """The "sum", "mean" or "max" of the embeddings in each bag: a row of ids, or a run that starts at an offset.

    Ids equal to `padding_idx` are left out, and an empty bag gives zeros.
    """
    _check_layout(input, weight, offsets, per_sample_weights)
    if mode not in ("sum", "mean", "max") or mode == "max" and (scale_grad_by_freq or sparse):
        raise ValueError("embedding_bag takes mode='sum', 'mean' or, without scale_grad_by_freq and sparse, 'max', "
                         f"but got {mode!r}")
    if per_sample_weights is not None and mode != "sum":
        raise NotImplementedError(f"mode={mode!r} cannot weigh its samples. "
                                  "Use mode='sum', or leave out per_sample_weights.")
    padding_idx = padding_row(padding_idx, len(weight), RuntimeError)
    if max_norm is not None:
        embedding_renorm_(weight, input, max_norm, norm_type)
    if sparse:
        weight = sparse_look_up(weight, input, padding_idx, scale_grad_by_freq, RuntimeError)
    return _embedding_bag(weight, input, offsets, per_sample_weights, mode, padding_idx, scale_grad_by_freq,
                          include_last_offset, sparse)


@public(TORCH, name="embedding_bag", differences="The last three results are always filled in. In the mode of sums, "
        "PyTorch's CPU leaves them empty or zero.")
def _root_embedding_bag(weight: Tensor, indices: Tensor, offsets: Tensor, scale_grad_by_freq: bool = False,
                        mode: int = 0, sparse: bool = False, per_sample_weights: Tensor | None = None,
                        include_last_offset: bool = False, padding_idx: int | None = None) -> tuple[Tensor, ...]:
    """Sums (mode 0), means (1) or maxima (2) of bags; the bag of each id; their sizes; and the ids of the maxima."""
    if mode not in range(3):
        raise RuntimeError(f"embedding_bag takes the mode 0 for sums, 1 for means or 2 for maxima, but got {mode!r}")
    result = embedding_bag(indices, weight, offsets, None, 2, scale_grad_by_freq, ("sum", "mean", "max")[mode], sparse,
                           per_sample_weights, include_last_offset, padding_idx)
    return result, *_bookkeeping(alias(weight), indices, offsets, mode == 2,
                                 padding_row(padding_idx, len(weight), RuntimeError), include_last_offset)
