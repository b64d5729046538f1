"""Reductions and look-ups along one axis of a traced array.

They bind primitives directly: their callers are traced again at every new shape, and `jax.numpy` traces far slower.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._tensor.definitions import Array


def size_as(size: Any, dtype: Any) -> Array:
    """A size, which may be a symbol, as a number of some dtype."""
    return np.dtype(dtype).type(size) if isinstance(size, int) else jnp.asarray(size).astype(dtype)


def row_sum(array: Array, axis: int) -> Array:
    """The sum along an axis, which stays with size 1."""
    return lax.expand_dims(lax.reduce_sum(array, (axis,)), (axis,))


def row_shift(array: Array, axis: int) -> Array:
    """The maximum along an axis, which stays with size 1. It only keeps `exp` finite, so it carries no gradient."""
    return lax.expand_dims(lax.reduce_max(lax.stop_gradient(array), (axis,)), (axis,))


def take_rows(table: Array, ids: Array) -> Array:
    """`table[ids]`, with ids clamped into the table: the caller checks them."""
    if not table.size or not ids.size:
        return lax.full((*ids.shape, *table.shape[1:]), 0, table.dtype)
    numbers = lax.GatherDimensionNumbers(tuple(range(ids.ndim, ids.ndim + table.ndim - 1)), (0,), (0,))
    return lax.gather(table, lax.expand_dims(ids, (ids.ndim,)), numbers, (1, *table.shape[1:]), mode="clip")


def take_along(array: Array, ids: Array, axis: int) -> Array:
    """One element of each row along `axis`. `ids` has the shape of the other axes, and is clamped."""
    if not array.size:
        return lax.full(ids.shape, 0, array.dtype)
    others = tuple(other for other in range(array.ndim) if other != axis)
    numbers = lax.GatherDimensionNumbers((), (axis,), (axis,), others, tuple(range(ids.ndim)))
    return lax.gather(array, lax.expand_dims(ids, (ids.ndim,)), numbers, (1,) * array.ndim, mode="clip")


def spread_along(values: Array, ids: Array, axis: int, size: int) -> Array:
    """The transpose of `take_along`: zeros, with each value at its id. A comparison fuses, where a scatter does not."""
    others = tuple(other for other in range(ids.ndim + 1) if other != axis)
    shape = (*ids.shape[:axis], size, *ids.shape[axis:])
    line = tuple(1 if other in others else size for other in range(len(shape)))
    hit = lax.eq(lax.broadcasted_iota(ids.dtype, line, axis), lax.expand_dims(ids, (axis,)))
    return lax.select(hit, lax.broadcast_in_dim(values, shape, others), lax.full(shape, 0, values.dtype))
