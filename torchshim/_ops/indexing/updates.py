"""Updating an array at a NumPy-style subscript, with PyTorch's gradients. Everything here takes traced arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import is_inexact
from torchshim._engine.transforms.conventions import convention
from torchshim._ops.reductions.axes import refuse_complex, wide
from torchshim._tensor.definitions import Array, broadcast_shapes

# An index array for each leading axis, or None to take the axis whole. The indices are in range and not negative.
Places = Sequence[Any]

_SCATTERS = {"set": lax.scatter, "add": lax.scatter_add, "multiply": lax.scatter_mul, "min": lax.scatter_min,
             "max": lax.scatter_max}


class _Selection(NamedTuple):
    """Some places in XLA's terms. JAX's own indexing is slow to trace, and has other primitives for symbolic sizes."""

    vectors: Array
    axes: tuple[int, ...]  # those that are indexed
    whole: tuple[int, ...]  # where the others lie in `shape`
    shape: tuple[int, ...]


def _selection(array: Array, places: Places) -> _Selection:
    """As in NumPy, the axes of the indices take the place of the indexed ones if those are adjacent, or come first."""
    axes = tuple(axis for axis, item in enumerate(places) if item is not None)
    batch = broadcast_shapes([places[axis].shape for axis in axes])
    dtype = jnp.int32 if all(array.shape[axis] < 1 << 31 for axis in axes) else jnp.int64
    columns = [lax.broadcast_in_dim(lax.convert_element_type(places[axis], dtype), (*batch, 1),
                                    range(len(batch) - places[axis].ndim, len(batch))) for axis in axes]
    rest = [size for axis, size in enumerate(array.shape) if axis not in axes]
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    whole = (*range(first), *range(first + len(batch), len(rest) + len(batch)))
    return _Selection(lax.concatenate(columns, len(batch)), axes, whole, (*rest[:first], *batch, *rest[first:]))


def read(array: Array, places: Places) -> Array:
    """The elements at some places."""
    vectors, axes, whole, shape = _selection(array, places)
    if 0 in shape or not array.size:
        return lax.full(shape, 0, array.dtype)
    sizes = [1 if axis in axes else size for axis, size in enumerate(array.shape)]
    return lax.gather(array, vectors, lax.GatherDimensionNumbers(whole, axes, axes), sizes, mode="promise_in_bounds")


def _update(array: Array, places: Places, how: str, values: Any) -> Array:
    vectors, axes, whole, shape = _selection(array, places)
    if 0 in shape or not array.size:
        return array
    return _SCATTERS[how](array, vectors, jnp.broadcast_to(jnp.asarray(values, array.dtype), shape),
                          lax.ScatterDimensionNumbers(whole, axes, axes))


@jax.custom_vjp
@convention
def overwrite(array: Array, places: Places, values: Array) -> Array:
    """Assignment. As in PyTorch, values at a repeated place all get a gradient, not only the one that stays."""
    return _update(array, places, "set", values)


overwrite.defvjp(lambda array, places, values: (overwrite(array, places, values), places),
                 lambda places, grad: (_update(grad, places, "set", 0), None, read(grad, places)))


def add_at(array: Array, places: Places, values: Array) -> Array:
    """Addition, once for each time that a place is named."""
    if array.dtype == bool:
        return _update(array, places, "max", values)
    return _update(wide(array), places, "add", wide(values)).astype(array.dtype)


@jax.custom_jvp
def _multiply_by_nonzero(array: Array, places: Places, values: Array) -> Array:
    return _update(array, places, "multiply", values)


@_multiply_by_nonzero.defjvp
def _multiply_by_nonzero_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    array, places, values = primals
    factor = _multiply_by_nonzero(jnp.ones_like(array), places, values)
    result = _multiply_by_nonzero(array, places, values)
    return result, factor * tangents[0] + result * add_at(jnp.zeros_like(array), places, tangents[2] / values)


def multiply_at(array: Array, places: Places, values: Array) -> Array:
    """Multiplication, once for each time that a place is named."""
    if not is_inexact(array.dtype):
        return _update(array, places, "min" if array.dtype == bool else "multiply", values)
    # The factors that are zero are kept apart, as polynomials that have the product's first two derivatives.
    zero, blank = values == 0, jnp.zeros_like(wide(array))
    zeros = wide(jnp.where(zero, values, 0))
    count, total, squares = (add_at(blank, places, item) for item in (zero.astype(blank.dtype), zeros, zeros * zeros))
    factor = jnp.where(count == 0, 1, jnp.where(count == 1, total, (count == 2) * (total * total - squares) / 2))
    return (_multiply_by_nonzero(wide(array), places, wide(jnp.where(zero, 1, values))) * factor).astype(array.dtype)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _extreme_at(how: str, include_self: bool, array: Array, places: Places, values: Array) -> Array:
    return _update(array if include_self else _update(array, places, "set", values), places, how, values)


@_extreme_at.defjvp
def _extreme_at_jvp(how: str, include_self: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Ties share the gradient. PyTorch counts an old element among them even when it took no part."""
    array, places, values = primals
    result = _extreme_at(how, include_self, array, places, values)
    kept, won = (array == result).astype(array.dtype), (values == read(result, places)).astype(array.dtype)
    count = add_at(kept, places, won)
    kept = kept if include_self else _update(kept, places, "set", 0)
    return result, add_at(tangents[0] * kept, places, tangents[2] * won) / count


def reduce_at(array: Array, places: Places, values: Array, reduce: str, include_self: bool) -> Array:
    """Combine values with the elements at their places, by "sum", "prod", "mean", "amax" or "amin"."""
    if reduce in ("amax", "amin"):
        refuse_complex(reduce, array, NotImplementedError)
        return _extreme_at(reduce[1:], include_self, array, places, values)
    if not include_self:
        array = overwrite(array, places, jnp.full_like(values, reduce == "prod"))
    if reduce != "mean":
        return (add_at if reduce == "sum" else multiply_at)(array, places, values)
    if array.dtype == bool:
        raise NotImplementedError("the mean of bool tensors is not implemented. Use .float() first.")
    total = add_at(wide(array), places, wide(values))
    count = lax.max(_update(jnp.full(array.shape, include_self, jnp.int64), places, "add", 1), 1)
    return (total / count.astype(total.dtype) if is_inexact(array.dtype) else total // count).astype(array.dtype)
