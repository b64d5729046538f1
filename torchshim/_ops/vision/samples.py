"""Loops over the samples that regions take from an image, on traced arrays.

How many samples a region has depends on its size, and all of them together may be hundreds of times the result. So
they are taken a few at a time, and the work follows their true number.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.indexing import updates
from torchshim._tensor.definitions import Array

_ELEMENTS_AT_ONCE, _MOST_AT_ONCE = 1 << 17, 1024
# The interpreter copies the table whenever it adds to it, so that each addition should be a fair part of it.
_PARTS_OF_A_TABLE = 2


class Sampling(NamedTuple):
    """Where K regions, each of P x Q bins, read a table whose rows are pixels and whose last row stands for none.

    Each bin of a region has `counts` samples. `taps(regions, numbers)` gives, for T samples, the rows and the weights
    that each reads in each bin, as (taps, T, P, Q). The sum of a bin is divided by `divisor`, which is (K, P, Q).
    """

    counts: Array
    taps: Callable[[Array, Array], tuple[Array, Array]]
    divisor: Array


def _at_once(elements_each: int) -> int:
    return max(1, min(_MOST_AT_ONCE, _ELEMENTS_AT_ONCE // elements_each))


def fold(table: Array, sampling: Sampling, start: Any, step: Callable[[Any, Array, Array, Array], Any]) -> Any:
    """For each bin and channel, as (K, P, Q, C), what `step(state, values, rows, weights)` makes of its samples.

    `start` is a tuple of scalars.
    """
    total, *bins = sampling.divisor.shape
    shape = (min(total, _at_once(int(np.prod(bins)) * table.shape[1])), *bins, table.shape[1])

    def group(regions: Array) -> Any:
        counts = sampling.counts[regions]

        def take(number: Array, state: Any) -> Any:
            rows, weights = sampling.taps(regions, jnp.full_like(counts, number))
            rows = jnp.where((number < counts)[:, None, None], rows, len(table) - 1)
            for row, weight in zip(rows, weights):
                state = step(state, updates.read(table, [row]), row[..., None], weight[..., None])
            return state

        return lax.fori_loop(0, counts.max(), take, tuple(jnp.full(shape, item) for item in start))

    order = jnp.argsort(sampling.counts)  # a group takes as long as its largest region
    groups = lax.map(group, jnp.pad(order, (0, -total % shape[0])).reshape(-1, shape[0]))
    return jax.tree.map(lambda item: updates.read(item.reshape(-1, *shape[1:]), [jnp.argsort(order)]), groups)


def averages(table: Array, sampling: Sampling) -> Array:
    """The weighted mean of each bin, as (K, P, Q, C)."""
    (sums,) = fold(table, sampling, (table.dtype.type(0),),
                   lambda state, values, _, weights: (state[0] + values * weights,))
    return sums / sampling.divisor[..., None]


def spread(grad: Array, rows_in_all: int, sampling: Sampling) -> Array:
    """The adjoint of `averages`: the gradient of a table."""
    total, *bins, channels = grad.shape
    ends = jnp.cumsum(sampling.counts)
    taps = len(jax.eval_shape(sampling.taps, ends[:1], ends[:1])[0])
    each = taps * int(np.prod(bins))
    length = max(_at_once(each * channels), min(rows_in_all // (_PARTS_OF_A_TABLE * each), 4 * total))

    def add(step: Array, table: Array) -> Array:
        items = step * length + jnp.arange(length)
        regions = jnp.minimum(jnp.searchsorted(ends, items, side="right"), total - 1)
        rows, weights = sampling.taps(regions, items - (ends - sampling.counts)[regions])
        rows = jnp.where((items < ends[-1])[:, None, None], rows, rows_in_all - 1)
        parts = updates.read(grad, [regions]) * (weights / sampling.divisor[regions])[..., None]
        return updates.add_at(table, [rows], parts)

    return lax.fori_loop(0, -(-ends[-1] // length), add, jnp.zeros((rows_in_all, channels), grad.dtype))
