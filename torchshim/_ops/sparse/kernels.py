"""The loops over the entries of a sparse matrix, each of which handles a row of a dense one."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.indexing import updates
from torchshim._ops.nn.rows import take_rows
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel

_BLOCK = 1 << 22  # elements


def block_count(entries: int, width: int, rows: int) -> int:
    """In how many blocks to take the entries, so that their dense rows are never all held at once.

    A block may be as large as the result, which each block rewrites.
    """
    return max(-(-entries * width // max(_BLOCK, rows * width)), 1)


def _blocks(vector: Array, count: int, filling: int) -> Array:
    length = -(-vector.shape[0] // count)
    return jnp.pad(vector, (0, count * length - vector.shape[0]), constant_values=filling).reshape(count, length)


@kernel()
def sparse_product(values: Array, rows: Raw, columns: Raw, dense: Array, height: int, blocks: int) -> Array:
    """The product of a sparse matrix with `height` rows and a dense one."""

    def add(total: Array, block: tuple[Array, Array, Array]) -> tuple[Array, None]:
        terms = block[0][:, None] * take_rows(dense, block[2])
        return total.at[block[1]].add(terms, mode="drop"), None

    start = jnp.zeros((height, dense.shape[1]), dense.dtype)
    if not start.size or not values.size:
        return start
    if blocks == 1:
        return updates.add_at(start, [rows], values[:, None] * take_rows(dense, columns))
    return lax.scan(add, start, (_blocks(values, blocks, 0), _blocks(rows, blocks, height),
                                 _blocks(columns, blocks, 0)))[0]


@kernel()
def sampled_product(left: Array, right: Array, rows: Raw, columns: Raw, blocks: int) -> Array:
    """The elements of `left @ right.T` at some places."""

    def dots(block: tuple[Array, Array]) -> Array:
        return (take_rows(left, block[0]) * take_rows(right, block[1])).sum(1, dtype=left.dtype)

    if blocks == 1:
        return dots((rows, columns))
    return lax.map(dots, (_blocks(rows, blocks, 0), _blocks(columns, blocks, 0))).reshape(-1)[:rows.shape[0]]


@kernel()
def extreme_product(values: Array, rows: Raw, columns: Raw, dense: Array, height: int, largest: bool) -> Array:
    """As `sparse_product`, with the largest or least term for each sum. Only its first occurrence gets a gradient."""
    terms = values[:, None] * take_rows(dense, columns)
    count, shape = terms.shape[0], (height, terms.shape[1])
    if not terms.size:
        return jnp.zeros(shape, terms.dtype)
    fixed = lax.stop_gradient(terms if largest else -terms)
    missing = jnp.isnan(fixed)
    tops = jnp.full(shape, -np.inf, terms.dtype).at[rows].max(jnp.where(missing, np.inf, fixed))
    # A NaN goes before any number.
    ranks = lax.broadcasted_iota(np.int64, terms.shape, 0) + jnp.where(missing, 0, count)
    firsts = jnp.full(shape, 2 * count, np.int64).at[rows].min(
        jnp.where(missing | (fixed == take_rows(tops, rows)), ranks, 2 * count))
    return jnp.take_along_axis(jnp.pad(terms, ((0, 1), (0, 0))), jnp.where(firsts < count, firsts, firsts - count), 0)
