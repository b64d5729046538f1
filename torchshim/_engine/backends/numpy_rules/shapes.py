"""Primitives that rearrange elements."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends.numpy_rules.registry import Site, rule

Function = Callable[..., Any]


def broadcast(x: Any, shape: tuple[int, ...]) -> Any:
    """`np.broadcast_to` for a shape that is known to fit, in a third of the time."""
    x = np.asarray(x)
    if not x.flags.c_contiguous or x.dtype.kind == "V" or not x.size:  # NumPy then gives no buffer
        return np.broadcast_to(x, shape)
    strides = [0] * len(shape)
    for axis in range(-x.ndim, 0):
        if x.shape[axis] > 1:
            strides[axis] = x.strides[axis]
    result = np.ndarray(shape, x.dtype, x, 0, strides)
    result.setflags(write=False)
    return result


@rule("broadcast_in_dim", ignores="shape sharding")
def _broadcast(site: Site, broadcast_dimensions: Sequence[int]) -> Function:
    shape = site.shape
    sizes = [1] * len(shape)
    for axis, size in zip(broadcast_dimensions, site.inputs[0].shape):
        sizes[axis] = size
    aligned = tuple(sizes)
    if aligned == shape:
        return lambda x: x.reshape(shape)
    if not broadcast_dimensions:
        dtype, strides = site.dtype, (0,) * len(shape)
        return lambda x: np.ndarray(shape, dtype, np.array(x).reshape(1).view(np.uint8), 0, strides)
    return lambda x: broadcast(x.reshape(aligned), shape)


@rule("reshape", "squeeze", ignores="sharding")
def _reshape(site: Site, dimensions: Any, new_sizes: Any = None) -> Function:
    shape = site.shape
    if new_sizes is not None and dimensions is not None:
        return lambda x: x.transpose(dimensions).reshape(shape)
    return lambda x: x.reshape(shape)


@rule("transpose")
def _transpose(_: Site, permutation: Sequence[int]) -> Function:
    return lambda x: x.transpose(permutation)


@rule("rev")
def _reverse(site: Site, dimensions: Sequence[int]) -> Function:
    index = tuple(slice(None, None, -1 if axis in dimensions else 1) for axis in range(len(site.shape)))
    return lambda x: x[index]


@rule("concatenate")
def _concatenate(_: Site, dimension: int) -> Function:
    return lambda *parts: np.concatenate(parts, dimension)


@rule("stack")
def _stack(site: Site, axis: int) -> Function:
    return lambda *parts: np.stack(parts, axis) if axis else np.array(parts, site.dtype)


@rule("unstack")
def _unstack(_: Site, axis: int) -> Function:
    return lambda x: list(np.moveaxis(x, axis, 0))


@rule("split")
def _split(_: Site, sizes: Sequence[int], axis: int) -> Function:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    pieces = [(*[slice(None)] * axis, slice(start, stop)) for start, stop in bounds]
    return lambda x: [x[piece] for piece in pieces]


@rule("tile")
def _tile(_: Site, reps: Sequence[int]) -> Function:
    return lambda x: np.tile(x, reps)


@rule("iota", ignores="dtype shape sharding")
def _iota(site: Site, dimension: int) -> Function:
    shape = site.shape
    aligned = [size if axis == dimension else 1 for axis, size in enumerate(shape)]
    return lambda: broadcast(np.arange(shape[dimension]).astype(site.dtype).reshape(aligned), shape)


def pad(array: Any, fill: Any, config: Sequence[Sequence[int]]) -> Any:
    """Pad each axis by (before, after, between). A negative amount crops."""
    if not any(map(any, config)):
        return array
    shape, target, crop = [], [], []
    for size, (before, after, between) in zip(array.shape, config):
        span = max(0, (size - 1) * (between + 1) + 1)
        shape.append(max(before, 0) + span + max(after, 0))
        target.append(slice(max(before, 0), max(before, 0) + span, between + 1))
        crop.append(slice(max(-before, 0), shape[-1] + min(after, 0)))
    result = np.full_like(array, fill, shape=shape)
    result[tuple(target)] = array
    return result[tuple(crop)]


@rule("pad")
def _pad(_: Site, padding_config: Sequence[Sequence[int]]) -> Function:
    return lambda x, fill: pad(x, fill, padding_config)


@rule("slice")
def _slice(_: Site, start_indices: Sequence[int], limit_indices: Sequence[int], strides: Any) -> Function:
    index = tuple(map(slice, start_indices, limit_indices, strides or [1] * len(start_indices)))
    return lambda x: x[index]


def _block(shape: Sequence[int], starts: Sequence[Any], sizes: Sequence[int]) -> tuple[slice, ...]:
    clamped = [min(max(int(start), 0), whole - size) for start, whole, size in zip(starts, shape, sizes)]
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes))


@rule("dynamic_slice")
def _dynamic_slice(_: Site, slice_sizes: Sequence[int]) -> Function:
    return lambda x, *starts: x[_block(x.shape, starts, slice_sizes)]


@rule("dynamic_update_slice")
def _dynamic_update_slice(_: Site) -> Function:
    def update(x: Any, block: Any, *starts: Any) -> Any:
        result = np.array(x)
        result[_block(x.shape, starts, block.shape)] = block
        return result

    return update
