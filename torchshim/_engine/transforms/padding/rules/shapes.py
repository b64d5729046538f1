"""Primitives that treat each element by itself, or move elements to places that follow from the shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.backends.numpy_rules import POINTWISE
from torchshim._engine.transforms.padding.rules.registry import Site, expect_fixed, rule
from torchshim._engine.transforms.padding.sizes import (Dims, expect, masked, reshaped, resized, room, rooms, taken,
                                                        total, true, varies, with_axis)

# They sum a series until every element has converged, which a huge number in the padding never would.
ITERATING = frozenset({"igamma", "igammac"})


def harmless(array: Any, dims: Dims) -> Any:
    """An operand for those."""
    return masked(array, dims, range(len(dims)), 1)


@rule(*POINTWISE, "threefry2x32")
def _pointwise(site: Site, *operands: Any) -> Sequence[Any]:
    expect(all(dim in (1, whole) for dims in site.inputs for dim, whole in zip(dims, site.outputs[0])))
    return site.bind(*operands)


@rule(*ITERATING)
def _iterating(site: Site, *operands: Any) -> Sequence[Any]:
    return _pointwise(site, *map(harmless, operands, site.inputs))


@rule("transpose", "squeeze", "stack", "optimization_barrier", "stop_gradient", "copy")
def _unchanged(site: Site, *operands: Any) -> Sequence[Any]:
    return site.bind(*operands)


@rule("unstack")
def _unstack(site: Site, array: Any) -> Sequence[Any]:
    expect_fixed(site.inputs[0], [site.params["axis"]])
    return site.bind(array)


@rule("fft")
def _fourier(site: Site, array: Any) -> Sequence[Any]:
    expect_fixed(site.inputs[0], range(-len(site.params["fft_lengths"]), 0))
    return site.bind(array)


@rule("tile")
def _tile(site: Site, array: Any) -> Sequence[Any]:
    dims = site.inputs[0]
    for axis, count in enumerate(site.params["reps"]):
        if count != 1:
            repeated = (*dims[:axis], count, *dims[axis:])
            dims = with_axis(dims, axis, site.outputs[0][axis])
            array = reshaped(jnp.broadcast_to(jnp.expand_dims(array, axis), rooms(repeated)), repeated, dims)
    return [array]


@rule("iota", implied="shape sharding")
def _iota(site: Site) -> Sequence[Any]:
    return [lax.broadcasted_iota(site.params["dtype"], rooms(site.outputs[0]), site.params["dimension"])]


@rule("broadcast_in_dim", implied="shape sharding")
def _broadcast(site: Site, array: Any) -> Sequence[Any]:
    axes, dims = site.params["broadcast_dimensions"], site.outputs[0]
    expect(all(dim in (1, dims[axis]) for dim, axis in zip(site.inputs[0], axes)))
    return [lax.broadcast_in_dim(array, rooms(dims), axes)]


@rule("reshape", implied="new_sizes sharding")
def _reshape(site: Site, array: Any) -> Sequence[Any]:
    order = site.params["dimensions"] or range(array.ndim)
    return [reshaped(lax.transpose(array, order), [site.inputs[0][axis] for axis in order], site.outputs[0])]


@rule("rev")
def _reverse(site: Site, array: Any) -> Sequence[Any]:
    dims, axes = site.inputs[0], site.params["dimensions"]
    starts = [room(dim) - true(dim) if axis in axes and varies(dim) else 0 for axis, dim in enumerate(dims)]
    return [taken(site.bind(array)[0], starts, dims)]


@rule("slice", sized="start_indices", implied="limit_indices")
def _slice(site: Site, array: Any) -> Sequence[Any]:
    return [taken(array, site.params["start_indices"], site.outputs[0], site.params["strides"])]


@rule("split", implied="sizes")
def _split(site: Site, array: Any) -> Sequence[Any]:
    axis = site.params["axis"]
    lengths = [dims[axis] for dims in site.outputs]
    return [taken(array, with_axis((0,) * array.ndim, axis, total(lengths[:place])), dims)
            for place, dims in enumerate(site.outputs)]


@rule("concatenate")
def _concatenate(site: Site, *parts: Any) -> Sequence[Any]:
    """Each part is written over the padding of the one before."""
    axis, shape = site.params["dimension"], rooms(site.outputs[0])
    lengths = [dims[axis] for dims in site.inputs]
    count = next((place + 1 for place, length in enumerate(lengths) if varies(length)), len(parts))
    spare = max((room(length) for length in lengths[count:] if varies(length)), default=0)
    result = resized(lax.concatenate(parts[:count], axis), with_axis(shape, axis, shape[axis] + spare))
    for place in range(count, len(parts)):
        result = lax.dynamic_update_slice_in_dim(result, parts[place], total(lengths[:place]), axis,
                                                 allow_negative_indices=False)
    return [resized(result, shape)]


@rule("pad", sized="padding_config")
def _pad(site: Site, array: Any, fill: Any) -> Sequence[Any]:
    (dims, _), (whole,), config = site.inputs, site.outputs, site.params["padding_config"]
    expect(not any(varies(gap) for _, _, gap in config))
    array = masked(array, dims, [axis for axis, sides in enumerate(config) if sides != (0, 0, 0)], fill)
    sides, starts = [], []
    for size, length, (low, _, gap) in zip(array.shape, rooms(whole), config):
        spread = size + max(size - 1, 0) * gap
        sides.append((length, length, gap) if varies(low) else (low, max(length - spread - low, 0), gap))
        starts.append(length - true(low) if varies(low) else 0)
    return [taken(lax.pad(array, fill, sides), starts, rooms(whole))]
