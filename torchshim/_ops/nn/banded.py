"""Linear maps along one axis in which each output is a weighted sum of a few inputs."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._tensor.definitions import Array

_MOST_UNROLLED = 8


class Band(NamedTuple):
    """Output i is the sum of `weights[i, t] * input[places[i, t]]` over the taps t for which `used[i, t]` holds.

    A dense matrix would be simpler, but its zeros would spread one NaN or infinity over the whole axis.
    """

    size: int  # of the input
    places: np.ndarray
    weights: np.ndarray
    used: np.ndarray

    def transposed(self) -> Band:
        """The band of the transposed map."""
        sources = self.places[self.used]
        order = np.argsort(sources, kind="stable")
        counts = np.bincount(sources, minlength=self.size)
        used = np.arange(np.max(counts, initial=1)) < counts[:, None]
        places, weights = np.zeros(used.shape, np.intp), np.zeros(used.shape, self.weights.dtype)
        places[used], weights[used] = np.nonzero(self.used)[0][order], self.weights[self.used][order]
        return Band(len(self.places), places, weights, used)


def take(input: Array, places: Any, axis: int) -> Array:
    """Replace an axis by the elements at `places`, an array of any rank whose entries are all in range."""
    return input.at[(*[slice(None)] * axis, places)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _terms(input: Array, axis: int, band: Band, taps: Any) -> Array:
    places, weights, used = band.places[:, taps], band.weights[:, taps], band.used[:, taps]
    shape = (*(1,) * axis, *places.shape, *(1,) * (input.ndim - axis - 1))
    terms = take(input, places.astype(np.int32), axis)
    if (weights[used] != 1).any():
        terms = terms * weights.astype(input.dtype).reshape(shape)
    return terms if used.all() else jnp.where(used.reshape(shape), terms, np.zeros((), input.dtype))


def _sum_of_taps(input: Array, axis: int, band: Band) -> Array:
    count = band.places.shape[1]
    if not band.size or not band.places.size:
        return jnp.zeros((*input.shape[:axis], len(band.places), *input.shape[axis + 1:]), input.dtype)
    if count > _MOST_UNROLLED:
        return jnp.sum(_terms(input, axis, band, slice(None)), axis + 1, dtype=input.dtype)
    return functools.reduce(lax.add, [_terms(input, axis, band, tap) for tap in range(count)])


def apply_band(input: Array, axis: int, band: Band) -> Array:
    """Apply the map along an axis. Its gradient gathers too, since XLA's scatter is far slower on the CPU."""
    mapped = jax.custom_vjp(lambda array: _sum_of_taps(array, axis, band))
    mapped.defvjp(lambda array: (mapped(array), None), lambda _, grad: (apply_band(grad, axis, band.transposed()),))
    return mapped(input)
