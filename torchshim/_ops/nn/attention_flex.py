"""The kernels of FlexAttention. Each loops over blocks of queries, so that its memory is linear in the length.

A block of queries meets only the keys that the mask lists for it, filled up to one of a few fixed numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._engine.ir.kernels import require
from torchshim._ops.nn import attention_blocks as blocks, attention_whole as whole
from torchshim._ops.nn.attention_mods import Mod, Varying
from torchshim._ops.nn.rows import row_shift, row_sum
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.strides import like_input

EMPTY, PARTIAL, FULL = range(3)  # how much of a block is allowed
_QUERY, _KEY = 2, 3  # axes of the grid
_HALVINGS = 4  # of the number of keys. Each is a branch more to compile.
_FEWEST_KEYS = 128  # below this, picking them takes as long as attending to more


class _Grid(NamedTuple):
    """The scores (B, H, L, S), in blocks of so many `rows`."""

    shape: Sequence[int]
    rows: int

    def queries(self, index: Array) -> Array:
        """The positions of a block's queries. The last one repeats where it is filled up."""
        return jnp.minimum(index * self.rows + jnp.arange(self.rows), self.shape[_QUERY] - 1)

    def positions(self, index: Array, keys: Array | None = None) -> list[Varying]:
        """A block's batch, head, query and key, for some keys or all."""
        lines = [*map(jnp.arange, self.shape[:_QUERY]), self.queries(index),
                 jnp.arange(self.shape[_KEY]) if keys is None else keys]
        return [Varying(line, (axis,)) for axis, line in enumerate(lines)]

    def each_block(self, function: Callable[..., Any], *arrays: Array) -> Any:
        """`function(index, *items)` for each block, stacked. A backward pass computes a block again."""
        count = -(-self.shape[_QUERY] // self.rows)
        if count == 1:
            return jax.tree.map(lambda item: item[None], function(np.int64(0), *(item[0] for item in arrays)))
        return lax.map(jax.checkpoint(lambda items: function(*items), prevent_cse=False), (jnp.arange(count), *arrays))


def _require_all(mod: Mod, failures: Sequence[tuple[Array, Array]], anchor: Array = None) -> None:
    """Ask for a function's checks. With an `anchor` to read they run where that lies, and not on the host."""
    for (check, _), (bad, witness) in zip(mod.checks, failures):
        valid = ~bad if anchor is None else jnp.where(jnp.isnan(anchor), ~bad, ~bad)
        require(valid, check.error, f"in a score_mod or mask_mod: {check.message}", witness)


def _checked_mask(grid: _Grid, mod: Mod, captured: Sequence[Array], anchor: Array = None) -> None:
    if mod.checks:
        _require_all(mod, grid.each_block(lambda index: mod.failures(grid.positions(index), captured)),
                     anchor if mod.checks_depend_on(_QUERY, _KEY) else None)


@kernel(None)
def whole_mask(captured: Sequence[Raw], mod: Mod, shape: Sequence[int], scored: bool, device: Any) -> Array:
    """What a mask_mod allows, or where a score_mod does not turn a score of zero into -inf."""
    del device  # it says where the kernel runs
    if 0 in shape:
        return jnp.zeros(shape, bool)
    arguments = [Varying(np.float32(0))] * scored + _Grid(shape, shape[_QUERY]).positions(np.int64(0))
    _require_all(mod, mod.failures(arguments, captured))
    result = mod(arguments, captured)
    return jnp.broadcast_to(result != -np.inf if scored else result, shape)


@kernel(None)
def block_states(captured: Sequence[Raw], mod: Mod, shape: Sequence[int], sizes: Sequence[int], device: Any) -> Array:
    """How much of each block a mask_mod allows. One that reaches past the end is never full."""
    del device
    counts = [-(-length // size) for length, size in zip(shape[_QUERY:], sizes)]
    if 0 in shape:
        return jnp.zeros((*shape[:_QUERY], *counts), np.int8)
    grid, width = _Grid(shape, min(sizes[0], shape[_QUERY])), min(sizes[1], shape[_KEY])
    _checked_mask(grid, mod, captured)

    def row(index: Array) -> Array:
        allowed = mod(grid.positions(index), captured)
        some, every = (jnp.broadcast_to(item, (*item.shape[:_QUERY], shape[_KEY]))
                       for item in (allowed.any(_QUERY), allowed.all(_QUERY)))
        some, every = (jnp.pad(item, ((0, 0), (0, 0), (0, -shape[_KEY] % width))).reshape(*item.shape[:2], -1, width)
                       for item in (some, every))
        inside = ((index + 1) * sizes[0] <= shape[_QUERY]) & (width == sizes[1])
        return some.any(3).astype(np.int8) + (every.all(3) & inside)

    return jnp.broadcast_to(jnp.moveaxis(grid.each_block(row), 0, _QUERY), (*shape[:_QUERY], *counts))


@kernel(None)
def listed_blocks(counts: Raw, indices: Raw, columns: int) -> Array:
    """For each row, which of so many columns are among the first `counts` of its `indices`."""
    if indices.shape[:-1] != counts.shape or indices.dtype.kind not in "iu" or counts.dtype.kind not in "iu":
        raise RuntimeError(f"a BlockMask needs integer counts (..., rows) and indices (..., rows, columns), but got "
                           f"{counts.dtype}{list(counts.shape)} and {indices.dtype}{list(indices.shape)}")
    if not indices.size:
        return jnp.zeros((*counts.shape, columns), bool)
    used = (jnp.arange(indices.shape[-1]) < counts[..., None]) & (indices >= 0) & (indices < columns)
    places = jnp.where(used, indices, columns).reshape(-1, indices.shape[-1])
    found = jnp.zeros((len(places), columns + 1), bool).at[jnp.arange(len(places))[:, None], places].set(True)
    return found[:, :-1].reshape(*counts.shape, columns)


def _grouped_product(left: Array, right: Array, right_axis: int) -> Array:
    """As `whole.product`, where each head of `right` serves a group of those of `left`."""
    grouped = left.reshape(*right.shape[:2], left.shape[1] // right.shape[1] * left.shape[2], left.shape[3])
    result = whole.product(grouped, right, -1, right_axis)
    return result.reshape(*left.shape[:3], result.shape[3])


def _widened(array: Array) -> Array:
    return cast(array, whole.wide_dtype(array.dtype)) if is_floating(array.dtype) else array


def _filled_up(query: Array) -> Array:
    """Whole blocks, by repeating the last query. Zeros would give scores at which a score_mod may have no slope."""
    *batch, length, width = query.shape
    return jnp.concatenate([query, jnp.broadcast_to(query[:, :, -1:], (*batch, -length % blocks.ROWS, width))], _QUERY)


def _attended(scores: Array, value: Array) -> tuple[Array, Array, Array]:
    """The output, the log of the sum and the maximum. A query that may see no key gets zeros, -inf and -inf."""
    peak = row_shift(scores, _KEY)
    shift = jnp.maximum(peak, np.finfo(scores.dtype).min)
    weights = jnp.exp(scores - shift)
    total = jnp.maximum(row_sum(weights, _KEY), 0.5)  # any other row sums to 1 or more
    return cast(_grouped_product(weights, value, -2) / total, value.dtype), peak + jnp.log(total), peak


def _on_listed_keys(function: Callable[[Array | None], Any], states: Array, size: int, length: int) -> Any:
    """`function(keys)` for at least the keys of those columns of `states` that are not empty throughout.

    None stands for all keys. The last column may reach past their `length`.
    """
    columns = -(-length // size)
    counts = sorted({count for halvings in range(1, _HALVINGS + 1)
                     if _FEWEST_KEYS <= (count := -(-columns // 2 ** halvings)) * size < length})
    if not counts:
        return function(None)
    listed = (states[..., :columns] != EMPTY).any((0, 1, 2))
    keys = (jnp.argsort(~listed, stable=True)[:, None] * size + jnp.arange(size)).reshape(-1)

    def branch(count: int | None) -> Any:
        return function(None if count is None else keys[:count * size])

    # Without the checkpoints, a branch would fill in zeros for all that the others keep for their backward passes.
    return lax.switch((listed.sum() > np.array(counts)).sum(), [
        jax.checkpoint(functools.partial(branch, count), prevent_cse=False) for count in (*counts, None)])


@kernel(None, differentiable=2, strides=like_input, saves=())
def flex_attention(query: Array, key: Array, value: Array, scale: Scalar, states: Raw | None,
                   for_scores: Sequence[Raw], for_mask: Sequence[Raw], score_mod: Mod | None, mask_mod: Mod | None,
                   sizes: Sequence[int]) -> tuple[Array, Array, Array]:
    """The output (B, H, L, V), and each query's log-sum-exp and largest score.

    `states` describes blocks of these `sizes`, and `mask_mod` decides within those that are partial.
    """
    shape, wide = tuple(map(int, (*query.shape[:3], key.shape[2]))), whole.wide_dtype(query.dtype)
    if 0 in shape:
        nothing = jnp.full(shape[:3], -np.inf, wide)
        return jnp.zeros((*shape[:3], value.shape[3]), query.dtype), nothing, nothing
    grid = _Grid(shape, min(blocks.ROWS, shape[_QUERY]))
    queries = query[None] if shape[_QUERY] == grid.rows else blocks.split(_filled_up(query))
    # The gradients of what all blocks read are summed in the dtype in which that enters the loop.
    shared = [key, value, *for_scores]
    widened = list(map(_widened, shared)) if len(queries) > 1 else shared

    def rows_of(place: int, keys: Array | None) -> Array:
        rows = widened[place] if keys is None else jnp.take(widened[place], keys, _QUERY, mode="clip")
        return jnp.broadcast_to(cast(rows, query.dtype), (shape[0], *rows.shape[1:]))

    def plain_scores(block: Array, keys: Array | None = None) -> Array:
        return _grouped_product(block, rows_of(0, keys), -1) * cast(scale, wide)

    def attend_to(index: Array, block: Array, state: Array | None, keys: Array | None) -> tuple[Array, Array, Array]:
        inside = None if keys is None else jnp.minimum(keys, shape[_KEY] - 1)
        scores, positions, allowed = plain_scores(block, inside), grid.positions(index, inside), None
        if mask_mod is not None and state is not None:
            state = jnp.take(state, positions[_KEY].array // sizes[1], _KEY, mode="clip")
            allowed = (state == FULL) | (state == PARTIAL) & mask_mod(positions, for_mask)
            allowed = allowed if keys is None else allowed & (keys == inside)
        if score_mod is not None:
            if allowed is not None:  # the function's slope may be infinite where it is masked
                scores = jnp.where(allowed, scores, lax.stop_gradient(scores))
            changed = score_mod([Varying(scores, (0, 1, 2, 3)), *positions],
                                [cast(item, like.dtype) for item, like in zip(widened[2:], for_scores)])
            scores = jnp.broadcast_to(cast(changed, wide), scores.shape)
        return _attended(scores if allowed is None else jnp.where(allowed, scores, -np.inf), rows_of(1, inside))

    def attend(index: Array, block: Array) -> tuple[Array, Array, Array]:
        if states is None:
            return attend_to(index, block, None, None)
        state = states[:, :, grid.queries(index) // sizes[0]]
        return _on_listed_keys(functools.partial(attend_to, index, block, state), state, sizes[1], shape[_KEY])

    if mask_mod is not None:
        _checked_mask(grid, mask_mod, for_mask, query.reshape(-1)[:1].sum())
    if score_mod is not None and score_mod.checks:
        _require_all(score_mod, grid.each_block(lambda index, *block: score_mod.failures(
            [Varying(plain_scores(*block), (0, 1, 2, 3)) if block else Varying(wide.type(0)), *grid.positions(index)],
            for_scores), *[queries] * score_mod.checks_depend_on(0)),
            query.reshape(-1)[:1].sum() if score_mod.checks_depend_on(1 + _QUERY, 1 + _KEY) else None)
    output, log_sum, peak = (blocks.joined(item, shape[_QUERY]) for item in grid.each_block(attend, queries))
    return output, log_sum[..., 0], peak[..., 0]
