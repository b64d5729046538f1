"""The kernels of expert layers, on rows that are sorted into groups. No shape depends on the groups' sizes.

Each group is padded to whole blocks of rows, and a loop takes one block at a time. However the rows are divided, that
wastes less than a block per group. `lax.ragged_dot` would multiply every row by every group's matrix on the CPU.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel

_TALLEST_BLOCK = 512


class _Blocks(NamedTuple):
    owners: Array  # the group of each block
    rows: Array  # [blocks, height]: the row in each place
    filled: Array  # [blocks, height]: which places are not padding
    places: Array  # for each row, its place among those of all blocks

    def of(self, matrix: Array) -> Array:
        """A matrix as [blocks, height, columns]."""
        return jnp.where(self.filled[..., None], _take(matrix, self.rows), 0)


def _take(array: Array, index: Array) -> Array:
    return jnp.take(array, index, 0, mode="clip")


def _group_at(positions: Array, ends: Array) -> Array:
    return jnp.sum(positions[:, None] >= ends[:-1], 1)


def _blocks(counts: Array, length: int) -> _Blocks:
    groups = counts.size
    height = min(_TALLEST_BLOCK, 1 << max(0, (length // (4 * groups)).bit_length() - 1))
    numbers, positions = jnp.arange(min(length, (length + groups * (height - 1)) // height)), jnp.arange(length)
    spans = (counts + height - 1) // height
    row_ends, block_ends = jnp.cumsum(counts), jnp.cumsum(spans)
    padding_before = (block_ends - spans) * height - (row_ends - counts)
    owners = _group_at(numbers, block_ends)
    rows = (numbers * height - _take(padding_before, owners))[:, None] + jnp.arange(height)
    return _Blocks(owners, rows, rows < _take(row_ends, owners)[:, None],
                   positions + _take(padding_before, _group_at(positions, row_ends)))


def _contract(left: Array, right: Array, axes: tuple[int, int]) -> Array:
    return lax.dot_general(left, right, (((axes[0],), (axes[1],)), ((), ())),
                           preferred_element_type=jnp.promote_types(left.dtype, jnp.float32))


@kernel(None)
def valid_choices(choices: Raw, experts: int) -> Array:
    """A gate's choices as int64, after a check."""
    choices = choices.astype(jnp.int64)
    require((choices >= -1) & (choices < experts), IndexError,
            f"the gate chose expert {{}}, but the experts go from 0 to {experts - 1}, and -1 drops a choice", choices)
    return choices


@kernel(None)
def group_of_each(counts: Raw, length: int) -> Array:
    """The group of each of `length` rows."""
    require(counts >= 0, ValueError, "an expert cannot have {} tokens", counts)
    require(counts.sum() == length, ValueError, f"the experts' token counts add up to {{}}, but there are {length} "
            "tokens", counts.sum())
    return _group_at(jnp.arange(length), jnp.cumsum(counts))


@kernel(None)
def product(rows: Array, matrices: Array, counts: Raw, axis: int) -> Array:
    """Each row times its group's matrix, whose dimension `axis` is summed over."""
    width = matrices.shape[2 - axis]
    if not rows.shape[0]:
        return jnp.zeros((0, width), rows.dtype)
    blocks = _blocks(counts, rows.shape[0])

    def multiply(pair: tuple[Array, Array]) -> Array:
        matrix = lax.dynamic_index_in_dim(matrices, pair[0], keepdims=False)
        return _contract(pair[1], matrix, (1, axis)).astype(rows.dtype)

    return _take(lax.map(multiply, (blocks.owners, blocks.of(rows))).reshape(blocks.rows.size, width), blocks.places)


@kernel(None)
def outer_sums(left: Array, right: Array, counts: Raw) -> Array:
    """For each group, the sum of the outer products of its rows in two matrices."""
    sums = jnp.zeros((counts.size, left.shape[1], right.shape[1]), jnp.promote_types(left.dtype, jnp.float32))

    def add(total: Array, items: tuple[Array, Array, Array]) -> tuple[Array, None]:
        before = lax.dynamic_index_in_dim(total, items[0], keepdims=False)
        return lax.dynamic_update_index_in_dim(total, before + _contract(*items[1:], (0, 0)), items[0], 0), None

    if left.shape[0]:
        blocks = _blocks(counts, left.shape[0])
        sums = lax.scan(add, sums, (blocks.owners, blocks.of(left), blocks.of(right)))[0]
    return sums.astype(left.dtype)
