"""Primitives that take their places from arrays. XLA would confine those to the padded sizes, not the true ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.transforms.padding.rules.registry import Site, expect_fixed, rule
from torchshim._engine.transforms.padding.sizes import (Dims, Size, expect, masked, placed, resized, room, rooms,
                                                        taken, true, varies)


def _clamped(starts: Sequence[Any], dims: Dims, counts: Dims) -> list[Any]:
    return [0 if dim == count else jnp.clip(start, 0, (true(dim) - true(count)).astype(start.dtype))
            for start, dim, count in zip(map(_signed, starts), dims, counts)]


def _signed(index: Any) -> Any:
    expect(index.dtype != np.uint64)
    return index if index.dtype in (np.int32, np.int64) else index.astype(np.int64)


@rule("dynamic_slice", implied="slice_sizes")
def _dynamic_slice(site: Site, array: Any, *starts: Any) -> Sequence[Any]:
    return [taken(array, _clamped(starts, site.inputs[0], site.outputs[0]), site.outputs[0])]


@rule("dynamic_update_slice")
def _dynamic_update_slice(site: Site, array: Any, block: Any, *starts: Any) -> Sequence[Any]:
    dims, counts = site.inputs[:2]
    return [placed(array, dims, block, _clamped(starts, dims, counts), counts)]


def _confined(indices: Any, mode: Any, limits: Sequence[tuple[Any, Any]]) -> Any:
    """Index vectors as XLA treats them within the true sizes. `limits` has (size, window) for each component."""
    indices = _signed(indices)
    last = jnp.stack([true(size) - true(window) for size, window in limits]).astype(indices.dtype)
    last = lax.expand_dims(last, range(indices.ndim - 1))
    if mode == lax.GatherScatterMode.FILL_OR_DROP:
        return jnp.where(indices > last, -1, indices)
    return jnp.clip(indices, 0, last)


@rule("gather", sized="slice_sizes", implied="indices_are_sorted unique_indices")
def _gather(site: Site, array: Any, indices: Any) -> Sequence[Any]:
    dims, sizes, mapped = site.inputs[0], site.params["slice_sizes"], site.params["dimension_numbers"].start_index_map
    expect_fixed(sizes, mapped)
    expect(all(room(size) or not isinstance(size, Size) for size in sizes))
    if any(varies(dims[axis]) for axis in mapped):
        indices = _confined(indices, site.params["mode"], [(dims[axis], sizes[axis]) for axis in mapped])
    return site.bind(resized(array, list(map(max, array.shape, rooms(sizes)))), indices, slice_sizes=rooms(sizes),
                     indices_are_sorted=False, unique_indices=False)


_SCATTERS: dict[str, Callable[..., Any]] = {
    "scatter": lax.scatter, "scatter-add": lax.scatter_add, "scatter-sub": lax.scatter_sub,
    "scatter-mul": lax.scatter_mul, "scatter-min": lax.scatter_min, "scatter-max": lax.scatter_max}


@rule(*_SCATTERS, implied="indices_are_sorted unique_indices update_jaxpr update_consts")
def _scatter(site: Site, array: Any, indices: Any, updates: Any) -> Sequence[Any]:
    """The updates that are padding get an index outside the array, and are dropped."""
    dims, index_dims, update_dims = site.inputs
    numbers = site.params["dimension_numbers"]
    mapped, gone = numbers.scatter_dims_to_operand_dims, (*numbers.inserted_window_dims, *numbers.operand_batching_dims)
    windows = dict(zip((axis for axis in range(len(dims)) if axis not in gone),
                       (update_dims[axis] for axis in numbers.update_window_dims)))
    expect(mapped and all(not varies(size) or size is dims[axis] and axis not in mapped
                          for axis, size in windows.items()))
    mode = site.params["mode"]
    mode = mode if mode == lax.GatherScatterMode.CLIP else lax.GatherScatterMode.FILL_OR_DROP
    indices = _confined(indices, mode, [(dims[axis], windows.get(axis, 1)) for axis in mapped])
    indices = masked(indices, index_dims, range(indices.ndim - 1), -1)
    return [_SCATTERS[site.primitive.name](array, indices, updates, numbers, mode="drop")]
