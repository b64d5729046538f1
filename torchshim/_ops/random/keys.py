"""From a key to random words and to the simplest draws, inside a kernel. Each is Threefry of its own position."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.random import threefry2x32_p

from torchshim._engine.ir.values import Shape
from torchshim._tensor.definitions import Array

_ROW = 1 << 31  # the positions of a larger array go on in the second word of the counter
_PART = 1 << 8  # and its higher bits tell the parts of one draw apart


class Key(NamedTuple):
    """The randomness of one call: independent arrays of one shape, numbered by `part`, which may be traced."""

    high: Array
    low: Array
    shape: Shape

    def _block(self, part: Any) -> list[Array]:
        # The primitive, since `jax.random` obeys the user's settings of JAX, and counts in 64 bits where it may.
        size = math.prod(self.shape)
        grid = (-(-size // _ROW), min(size, _ROW))
        rows, columns = (lax.broadcasted_iota(np.uint32, grid, axis) for axis in (0, 1))
        rows += part * _PART  # both words hold it: the CPU's lowering fails where `vmap` batches only one
        # pylint: disable-next=missing-kwoa  # it takes another primitive's `bind` for this one's
        block = threefry2x32_p.bind(self.high, self.low, columns + rows, rows)
        return [item.reshape(-1)[:size].reshape(self.shape) for item in block]

    def words(self, itemsize: int, part: Any = 0) -> list[Array]:
        """Two arrays of unsigned integers of 4 or 8 bytes."""
        first = self._block(2 * part)
        return first if itemsize == 4 else [high.astype(np.uint64) << 32 | low.astype(np.uint64)
                                            for high, low in zip(first, self._block(2 * part + 1))]

    def units(self, dtype: np.dtype, part: Any = 0) -> list[Array]:
        """Two float32 or float64 arrays of draws from the open interval (0, 1). They are finest near 0."""
        step, most = 2.0 ** (-8 * dtype.itemsize), 1 - np.finfo(dtype).epsneg
        return [jnp.minimum((item.astype(dtype) + 0.5) * step, most) for item in self.words(dtype.itemsize, part)]

    def normal(self, dtype: np.dtype, part: Any = 0) -> Array:
        """Standard normal draws, by Box and Muller's method."""
        radius, turn = self.units(dtype, part)
        return lax.sqrt(-2 * lax.log(radius)) * lax.cos(2 * math.pi * turn)

    def exponential(self, dtype: np.dtype, part: Any = 0) -> Array:
        """Positive draws of rate 1. Each half is measured from its own end, so that both tails are fine."""
        unit, side = self.units(dtype, part)
        return lax.neg(jnp.where(side < 0.5, lax.log1p(-0.5 * unit), lax.log(0.5 * unit)))

    def below(self, span: Array) -> Array:
        """Unsigned integers below `span`, where 0 stands for their whole range: a fraction of two words times it."""
        high, low = self.words(span.dtype.itemsize)
        middle = high * span
        carry = (middle + _upper_product(low, span) < middle).astype(span.dtype)
        return jnp.where(span == 0, high, _upper_product(high, span) + carry)

    def first_accepted(self, dtype: np.dtype, propose: Callable[[Array], tuple[Array, Array]]) -> Array:
        """Rejection sampling. `propose(attempt)`, for attempts from 1, gives candidates and which of them to refuse."""

        def again(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            attempt, found, waiting = state
            candidates, refused = propose(attempt)
            return attempt + 1, jnp.where(waiting, candidates, found), waiting & refused

        start = np.uint32(1), jnp.zeros(self.shape, dtype), jnp.ones(self.shape, bool)
        return lax.while_loop(lambda state: state[2].any(), again, start)[1]


def _upper_product(left: Array, right: Array) -> Array:
    """The upper word of a product of unsigned words."""
    half = 4 * left.dtype.itemsize
    mask = left.dtype.type((1 << half) - 1)
    inner = (left >> half) * (right & mask) + ((left & mask) * (right & mask) >> half)
    outer = (left & mask) * (right >> half) + (inner & mask)
    return (left >> half) * (right >> half) + (inner >> half) + (outer >> half)
