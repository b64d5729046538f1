"""The largest element of each window, and where it lies.

As in PyTorch the first of equal maxima wins, and the last NaN wins over everything.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.nn import geometry
from torchshim._ops.nn.banded import take
from torchshim._ops.nn.geometry import Axis
from torchshim._tensor.definitions import Array

_MOST_UNROLLED = 27


def _lowest(dtype: np.dtype) -> np.ndarray:
    return np.array(np.iinfo(dtype).min if dtype.kind in "iu" else -np.inf, dtype)


def winners(windows: Array, numbers: Any, axes: Sequence[int]) -> Array:
    """The entry of `numbers`, which rise within each window, at its maximum over `axes`. Those axes are kept."""
    windows = lax.stop_gradient(windows)
    ranks = jnp.where(windows == jnp.max(windows, axes, keepdims=True), numbers, np.iinfo(numbers.dtype).max)
    best = jnp.min(jnp.where(jnp.isnan(windows), -1 - numbers, ranks), axes, keepdims=True)
    return jnp.where(best < 0, -1 - best, best)


def read_planes(input: Array, indices: Array, count: int) -> Array:
    """The elements at `indices`, which count through the last `count` axes of the input."""
    lead = input.shape[:-count]
    flat = indices.reshape(*lead, math.prod(indices.shape[len(lead):]))
    planes = input.reshape(*lead, math.prod(input.shape[-count:]))
    return jnp.take_along_axis(planes, flat, -1, mode="promise_in_bounds").reshape(indices.shape)


def maxima_with_indices(input: Array, tables: Sequence[np.ndarray]) -> tuple[Array, Array]:
    """The maxima and their int64 indices in the plane. Each trailing axis has a (windows, taps) table of positions."""
    lead = input.ndim - len(tables)
    windows, numbers = input, np.zeros((1,) * lead, np.int64)
    for offset, (table, size) in enumerate(zip(tables, input.shape[lead:])):
        windows = take(windows, table, lead + 2 * offset)
        numbers = numbers[..., None, None] * size + jnp.asarray(table)
    taps = tuple(range(lead + 1, windows.ndim, 2))
    indices = jnp.squeeze(winners(windows, numbers, taps), taps)
    return read_planes(input, indices, len(tables)), indices


def inner_places(axis: Axis) -> np.ndarray:
    """The positions of each window, in which those in the padding repeat the nearest one inside."""
    places = axis.places()
    inside = (places >= 0) & (places < axis.size)
    if not inside.any(1).all():
        raise RuntimeError(f"max pooling with dilation {axis.dilation} and padding {axis.padding} has a window that "
                           f"lies wholly in the padding of a dimension of size {axis.size}")
    return np.clip(places, places.min(1, initial=axis.size, where=inside, keepdims=True),
                   places.max(1, initial=0, where=inside, keepdims=True))


def _taps(array: Array, axes: Sequence[Axis], fill: np.ndarray) -> Iterator[Array]:
    """For each place in the window, what every window holds there."""
    lead = array.shape[:array.ndim - len(axes)]
    padded = lax.pad(array, fill, [(0, 0, 0)] * len(lead) + [(axis.padding, axis.overhang, 0) for axis in axes])
    for place in itertools.product(*(range(axis.taps) for axis in axes)):
        starts = [tap * axis.dilation for tap, axis in zip(place, axes)]
        stops = [start + (axis.windows - 1) * axis.stride + 1 for start, axis in zip(starts, axes)]
        yield lax.slice(padded, [0] * len(lead) + starts, [*lead, *stops],
                        [1] * len(lead) + [axis.stride for axis in axes])


def _taps_by_phase(array: Array, axes: Sequence[Axis], fill: np.ndarray) -> Iterator[Array]:
    """As `_taps`, with no strided slice: its transpose tests at every element whether a window reaches there."""
    lead = array.ndim - len(axes)
    lengths = [axis.windows + (axis.taps - 1) * axis.dilation // axis.stride for axis in axes]
    sides = [(axis.padding, length * axis.stride - axis.size - axis.padding, 0) for axis, length in zip(axes, lengths)]
    phases: dict[tuple[int, ...], Array] = {(): lax.pad(array, fill, [(0, 0, 0)] * lead + sides)}
    for position, (axis, length) in enumerate(zip(axes, lengths), lead):
        for offsets, whole in list(phases.items()):
            before, after = whole.shape[:position], whole.shape[position + 1:]
            parts = lax.split(whole.reshape(*before, length, axis.stride, *after), [1] * axis.stride, position + 1)
            phases.update({(*offsets, offset): part.reshape(*before, length, *after)
                           for offset, part in enumerate(parts)})
            del phases[offsets]
    for place in itertools.product(*(range(axis.taps) for axis in axes)):
        starts, offsets = zip(*(divmod(tap * axis.dilation, axis.stride) for tap, axis in zip(place, axes)))
        yield lax.slice(phases[offsets], (*[0] * lead, *starts),
                        (*array.shape[:lead], *(start + axis.windows for start, axis in zip(starts, axes))))


def _winning_taps(input: Array, axes: Sequence[Axis]) -> Array:
    """The number of the tap that wins in each window. That is the first one inside the input, if all are -inf."""
    winner = jnp.zeros((1,) * (input.ndim - len(axes)), np.int32)
    for axis in axes:
        outside = lax.div(jnp.maximum(axis.dilation - 1 - axis.starts(), 0), np.int32(axis.dilation))
        winner = winner[..., None] * axis.taps + outside
    best = jnp.asarray(_lowest(input.dtype))
    for number, tap in enumerate(_taps(lax.stop_gradient(input), axes, _lowest(input.dtype))):
        better = (tap > best) | jnp.isnan(tap)
        winner, best = jnp.where(better, np.int32(number), winner), jnp.maximum(tap, best)
    return winner


def _at_winners(input: Array, other: Array, axes: Sequence[Axis]) -> Array:
    """The elements of `other` at the maxima of `input`. Small windows avoid a gather, whose gradient is a scatter."""
    zero = np.zeros((), other.dtype)
    if all(axis.tiled for axis in axes):
        windows, taps = geometry.tiles(input, axes)
        shape = [size if axis in taps else 1 for axis, size in enumerate(windows.shape)]
        numbers = np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        wins = winners(windows, numbers, taps) == numbers
        return jnp.sum(jnp.where(wins, geometry.tiles(other, axes)[0], zero), taps)
    if math.prod(axis.taps for axis in axes) > _MOST_UNROLLED:
        return read_planes(other, maxima_with_indices(input, [inner_places(axis) for axis in axes])[1], len(axes))
    # Without the barriers, the gradient would find the winner again for every element of its window.
    winner = lax.optimization_barrier(_winning_taps(input, axes))
    cut = _taps_by_phase if math.prod(axis.stride for axis in axes) <= _MOST_UNROLLED else _taps
    return lax.optimization_barrier(functools.reduce(lax.add, [
        jnp.where(winner == number, tap, zero) for number, tap in enumerate(cut(other, axes, zero))]))


def window_maxima(input: Array, axes: Sequence[Axis]) -> Array:
    """The maximum of each window. Where it lies is worked out only for the gradient."""

    @jax.custom_jvp
    def maxima(array: Array) -> Array:
        if all(axis.tiled for axis in axes):
            return jnp.max(*geometry.tiles(array, axes))
        return lax.reduce_window(array, _lowest(array.dtype), lax.max, **geometry.window_arguments(array.ndim, axes))

    maxima.defjvp(lambda primals, tangents: (maxima(*primals), _at_winners(primals[0], tangents[0], axes)))
    return maxima(input)
