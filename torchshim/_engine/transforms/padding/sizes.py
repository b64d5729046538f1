"""Traced arrays whose true sizes are known only when the program runs.

Along every axis the true elements come first. What follows them may be anything, NaN included: whoever would mix it
into a true element masks it first.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir import padded
from torchshim._engine.ir.values import Shape


class NoRule(Exception):
    """This cannot be computed on padded arrays."""


def expect(condition: Any) -> None:
    """Give up on padding unless a condition holds."""
    if not condition:
        raise NoRule


class Size:
    """An integer that is an input of the program. Two are known to be equal only if they are the same object.

    One that is the length of an axis has a `capacity`, and is at least 1.
    """

    def __init__(self, given: Any, capacity: int) -> None:
        self.given, self.capacity = given, capacity


Dim = int | Size
Dims = Sequence[Dim]


def varies(dim: Any) -> bool:
    """Whether an integer is unknown until the program runs."""
    return not isinstance(dim, (int, np.integer))


def room(dim: Dim) -> int:
    """The length of the padded axis."""
    return dim.capacity if isinstance(dim, Size) else dim


def rooms(dims: Dims) -> Shape:
    """The shape of the padded array."""
    return tuple(map(room, dims))


def true(dim: Any, dtype: Any = np.int32) -> Any:
    """An integer as a scalar to compute with. Axes are shorter than 2**31; offsets and strides need not be."""
    return lax.convert_element_type(dim.given if isinstance(dim, Size) else dim, dtype) if varies(dim) else (
        np.dtype(dtype).type(dim))


def total(dims: Dims) -> Any:
    """A sum of sizes; an int if none of them varies."""
    return sum(map(true, dims[1:]), true(dims[0])) if any(map(varies, dims)) else sum(dims)  # type: ignore[arg-type]


def valid(dims: Dims, axes: Iterable[int]) -> Any:
    """The mask of the places that are true along these axes; None if all are."""
    mask = None
    for axis in axes:
        if varies(dims[axis]):
            line = lax.lt(lax.broadcasted_iota(np.int32, rooms(dims), axis), true(dims[axis]))
            mask = line if mask is None else lax.bitwise_and(mask, line)
    return mask


def masked(array: Any, dims: Dims, axes: Iterable[int], fill: Any) -> Any:
    """The array with `fill` in the padding of some axes."""
    mask = valid(dims, axes)
    return array if mask is None else lax.select(mask, array, lax.full(array.shape, fill, array.dtype))


def resized(array: Any, shape: Sequence[int]) -> Any:
    """The array cut off, or filled up, at the end of each axis."""
    corner = tuple(map(min, array.shape, shape))
    if corner != array.shape:
        array = lax.slice(array, (0,) * array.ndim, corner)
    if corner == tuple(shape):
        return array
    return lax.pad(array, padded.filler(array.dtype), [(0, new - old, 0) for old, new in zip(corner, shape)])


def with_axis(shape: Sequence[Any], axis: int, size: Any) -> tuple[Any, ...]:
    """A shape with one entry replaced."""
    return (*shape[:axis], size, *shape[axis + 1:])


def _reach(shape: Shape, starts: Sequence[Any], counts: Dims, spans: Sequence[int]) -> Shape:
    """A shape in which a block fits with its padding. XLA would otherwise move it, true elements and all."""
    return tuple(size + span if varies(start) and varies(count) else max(size, span + (0 if varies(start) else start))
                 for size, start, count, span in zip(shape, starts, counts, spans))


def _spans(counts: Dims, steps: Sequence[int]) -> list[int]:
    return [max(0, (room(count) - 1) * step + 1) for count, step in zip(counts, steps)]


def taken(array: Any, starts: Sequence[Any], counts: Dims, steps: Sequence[int] | None = None) -> Any:
    """A strided block whose true elements lie within those of the array."""
    steps = steps or (1,) * array.ndim
    for axis, step in enumerate(steps):
        if varies(step):
            places = true(starts[axis]) + lax.iota(np.int32, room(counts[axis])) * true(step)
            array = jnp.take(array, places, axis, mode="clip")
            starts, steps = with_axis(starts, axis, 0), with_axis(steps, axis, 1)
    spans = _spans(counts, steps)
    array = resized(array, _reach(array.shape, starts, counts, spans))
    if any(map(varies, starts)):
        array = lax.dynamic_slice(array, list(map(true, starts)), spans, allow_negative_indices=False)
        starts = (0,) * array.ndim
    if array.shape == rooms(counts):
        return array
    return lax.slice(array, starts, [start + span for start, span in zip(starts, spans)], steps)


def placed(base: Any, dims: Dims, block: Any, starts: Sequence[Any], counts: Dims,
           steps: Sequence[int] | None = None) -> Any:
    """The base with a strided block written into it: the reverse of `taken`."""
    steps = steps or (1,) * base.ndim
    if any(map(varies, steps)):
        return _placed_by_gathering(base, block, starts, counts, steps)
    spans = _spans(counts, steps)
    grown = resized(base, _reach(base.shape, starts, counts, spans))
    mask = valid(counts, [axis for axis, count in enumerate(counts) if count is not dims[axis]])
    places = list(map(true, starts))
    if block.shape != tuple(spans):
        gaps = [(0, 0, step - 1) for step in steps]
        mask = lax.pad(jnp.ones(block.shape, bool) if mask is None else mask, False, gaps)
        block = lax.pad(block, np.zeros((), block.dtype), gaps)
    if mask is not None:
        block = lax.select(mask, block, lax.dynamic_slice(grown, places, spans, allow_negative_indices=False))
    return resized(lax.dynamic_update_slice(grown, block, places, allow_negative_indices=False), base.shape)


def _placed_by_gathering(base: Any, block: Any, starts: Sequence[Any], counts: Dims, steps: Dims) -> Any:
    """Each place of the base looks up the element of the block that falls on it, if one does."""
    covered: Any = np.True_
    for axis, (start, count, step) in enumerate(zip(starts, counts, steps)):
        places, rests = jnp.divmod(lax.iota(np.int32, base.shape[axis]) - true(start), true(step))
        covered &= lax.broadcast_in_dim((places >= 0) & (places < true(count)) & (rests == 0), base.shape, [axis])
        block = jnp.take(block, places, axis, mode="clip")
    return lax.select(covered, block, base)


def _fixed_tail(dims: list[Dim]) -> int:
    """Remove the axes after the last one that varies, and give their size."""
    size = 1
    while not varies(dims[-1]):
        size *= room(dims.pop())
    return size


def reshaped(array: Any, old: Dims, new: Dims) -> Any:
    """A reshape. Where a padded axis is merged into the one before it, or split from it, the rows must move."""
    source, target = ([dim for dim in dims if dim != 1] for dims in (old, new))
    if _runs(source) == _runs(target):
        return lax.reshape(array, rooms(new))
    outer = inner = 1
    while source and target and source[0] == target[0]:
        outer *= room(source.pop(0))
        target.pop(0)
    while source and target and source[-1] == target[-1]:
        inner *= room(source.pop())
        target.pop()
    expect(any(map(varies, source)) and any(map(varies, target)))
    tails = _fixed_tail(source), _fixed_tail(target)
    row = math.gcd(*tails)
    source, target = ([*dims, tail // row] for dims, tail in zip((source, target), tails))
    have, want = math.prod(rooms(source)), math.prod(rooms(target))
    expect(max(have, want) < 1 << 31)
    rows = lax.reshape(array, (outer, have, row * inner))
    if not any(map(varies, (*source[1:], *target[1:]))):
        return lax.reshape(resized(rows, (outer, want, row * inner)), rooms(new))
    places = _renumbered(_renumbered(lax.iota(np.int32, want), rooms(target), target), source, rooms(source))
    numbers = lax.GatherDimensionNumbers((0, 2), (1,), (1,))
    return lax.reshape(lax.gather(rows, places[:, None], numbers, (outer, 1, row * inner), mode="clip"), rooms(new))


def _runs(dims: Dims) -> list[Dim]:
    """The sizes, with each run of fixed ones as their product."""
    runs: list[Dim] = []
    for dim in dims:
        runs.append(room(runs.pop()) * room(dim) if runs and not varies(runs[-1]) and not varies(dim) else dim)
    return runs


def _renumbered(places: Any, old: Dims, new: Dims) -> Any:
    """From row-major places in an array of one shape, to those of the same indices in an array of another."""
    if not any(map(varies, (*old[1:], *new[1:]))):
        return places
    result, stride = 0, true(1)
    for before, after in zip(old[:0:-1], new[:0:-1]):
        if before != 1:
            result = result + lax.rem(places, true(before)) * stride
            places, stride = lax.div(places, true(before)), stride * true(after)
    return result + places * stride
