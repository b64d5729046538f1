"""Writing to the elements that an index tensor names."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops import creation
from torchshim._ops.indexing import slice_writes, updates
from torchshim._ops.indexing.gathering import check_fits, index_vector
from torchshim._ops.reductions.axes import expect_index, positions, require_in_range, with_axis
from torchshim._ops.shapes import views
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Raw, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.storage import writing
from torchshim._tensor.strides import like_input
from torchshim._tensor.tensor import Tensor

_REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "amax": "amax", "amin": "amin", "max": "amax",
               "min": "amin"}


def _in_place_too(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Publish the in-place method of a function that changes only the slices at `index` along `dim`."""

    @functools.wraps(function)
    def in_place(input: Tensor, dim: int, index: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        with writing:
            if slice_writes.at_indices(input, dim, index, [*args, *kwargs.values()],
                                       lambda part, local: function(part, dim, local, *args, **kwargs)):
                return input
            return primitives.update(function, input, dim, index, *args, **kwargs)

    in_place.__doc__ = f"The in-place form of `{function.__name__}`."
    public(TENSOR, name=f"{function.__name__}_")(in_place)
    return function


def _check_dtypes(name: str, input: Array, source: Array) -> None:
    if source.dtype != input.dtype:
        raise RuntimeError(f"{name}() cannot write a {source.dtype} source into a {input.dtype} tensor. "
                           "Convert one with .to(dtype).")


def _combine(array: Array, places: updates.Places, values: Array, reduce: str | None, include_self: bool) -> Array:
    if reduce is None:
        return updates.overwrite(array, places, values)
    return updates.reduce_at(array, places, values, reduce, include_self)


def _reduction(name: str, reduce: str, known: dict[str, str]) -> str:
    if reduce not in known:
        raise RuntimeError(f"{name}(): reduce argument must be one of {', '.join(known)}, but got {reduce!r}")
    return known[reduce]


@kernel(None)
def _scatter(input: Array, dim: int, index: Raw, src: Array, *, reduce: str | None = None, include_self: bool = True,
             uniform: bool = False) -> Array:
    """With `uniform`, `src` is 0-d and stands for every value."""
    array, axis = with_axis(input, dim)
    _check_dtypes("scatter", input, src)
    if not index.size:
        return input
    expect_index("scatter", index)
    index = jnp.atleast_1d(index)
    values = jnp.broadcast_to(src, index.shape) if uniform else jnp.atleast_1d(src)
    check_fits("scatter", index, "input", array, axis)
    check_fits("scatter", index, "src", values)
    places = [positions(index.shape, other) for other in range(index.ndim)]
    places[axis] = require_in_range(index, array.shape[axis], axis, RuntimeError)
    values = lax.slice(values, (0,) * index.ndim, index.shape)
    return _combine(array, places, values, reduce, include_self).reshape(input.shape)


@_in_place_too
@public(TORCH, TENSOR, exact_out=True)
def scatter(input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None,
            reduce: str | None = None) -> Tensor:
    """A copy with a number, or the elements of `src`, written where `gather` with this index would read."""
    if (src is None) == (value is None):
        raise TypeError("scatter() needs either a tensor `src` or a number `value`")
    if reduce is not None:
        reduce = _reduction("scatter", reduce, {"add": "sum", "multiply": "prod"})
    if isinstance(src, Tensor):
        return _scatter(input, dim, index, src, reduce=reduce)
    number = creation.scalar_like(input, value if src is None else src)
    return _scatter(input, dim, index, number, reduce=reduce, uniform=True)


@_in_place_too
@public(TORCH, TENSOR, exact_out=True, autocast="widest")
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with the elements of `src` added where `gather` with this index would read."""
    return _scatter(input, dim, index, src, reduce="sum")


@_in_place_too
@public(TORCH, TENSOR, exact_out=True)
def scatter_reduce(input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *,
                   include_self: bool = True) -> Tensor:
    """As `scatter_add`, combining by "sum", "prod", "mean", "amax" or "amin", with or without the old elements."""
    return _scatter(input, dim, index, src, reduce=_reduction("scatter_reduce", reduce, _REDUCTIONS),
                    include_self=include_self)


def _slices(name: str, input: Array, dim: int, index: Array, source: Array,
            error: type[Exception]) -> tuple[Array, updates.Places, Array]:
    """The array, places and values of an op that updates whole slices. `error` is for an index out of range."""
    array, axis = with_axis(input, dim)
    index, values, copying = index_vector(name, index), jnp.atleast_1d(source), name == "index_copy"
    expect_index(name, index, narrow=not copying)
    _check_dtypes(name, input, source)
    wanted = (*array.shape[:axis], index.size, *array.shape[axis + 1:])
    if values.shape != wanted or source.ndim != input.ndim and not copying:
        miscounted = values.ndim != array.ndim or values.shape[axis] != index.size
        raise (IndexError if copying and miscounted else RuntimeError)(
            f"{name}(): with {index.size} indices into dimension {axis} of shape {list(input.shape)}, the source must "
            f"have shape {list(wanted[:input.ndim])}, but has {list(source.shape)}")
    return array, [*[None] * axis, require_in_range(index, array.shape[axis], axis, error)], values


@_in_place_too
@op(TORCH, TENSOR, promote=None, exact_out=True, autocast="widest")
def index_copy(input: Array, dim: int, index: Raw, source: Array) -> Array:
    """A copy with the slices of `source` written at some indices of a dimension."""
    return updates.overwrite(*_slices("index_copy", input, dim, index, source, IndexError)).reshape(input.shape)


@_in_place_too
@op(TORCH, TENSOR, promote=None, exact_out=True)
def index_add(input: Array, dim: int, index: Raw, source: Array, *, alpha: Scalar = 1) -> Array:
    """A copy with the slices of `source`, times `alpha`, added at some indices of a dimension."""
    error = RuntimeError if input.ndim > 1 else IndexError
    array, places, values = _slices("index_add", input, dim, index, source, error)
    return updates.add_at(array, places, values * cast(alpha, values.dtype)).reshape(input.shape)


@_in_place_too
@op(TORCH, TENSOR, promote=None, exact_out=True)
def index_reduce(input: Array, dim: int, index: Raw, source: Array, reduce: str, *, include_self: bool = True) -> Array:
    """As `index_add`, combining by "prod", "mean", "amax" or "amin", with or without the old elements."""
    reduce = _reduction("index_reduce", reduce, {name: name for name in ("prod", "mean", "amax", "amin")})
    slices = _slices("index_reduce", input, dim, index, source, IndexError)
    return updates.reduce_at(*slices, reduce, include_self).reshape(input.shape)


@kernel(None, strides=like_input)
def _index_fill(input: Array, dim: int, index: Raw, value: Array) -> Array:
    array, axis = with_axis(input, dim)
    expect_index("index_fill", index, IndexError, narrow=False)
    if index.ndim > 1 or value.ndim:
        raise RuntimeError(f"index_fill(): the index must be a vector or a scalar and the value 0-dimensional, but "
                           f"their shapes are {list(index.shape)} and {list(value.shape)}")
    if value.dtype.kind == "c" and input.dtype.kind != "c":
        raise RuntimeError(f"index_fill(): a complex value cannot be written to a tensor of {input.dtype}")
    size = array.shape[axis]
    index = require_in_range(index.reshape(-1), size, axis, IndexError, True)
    chosen = updates.overwrite(jnp.zeros(size, bool), [index], jnp.ones(index.shape, bool))
    chosen = chosen.reshape(size, *[1] * (array.ndim - axis - 1))
    return jnp.where(chosen, cast(value, input.dtype), array).reshape(input.shape)


@_in_place_too
@public(TORCH, TENSOR)
def index_fill(input: Tensor, dim: int, index: Tensor, value: Any) -> Tensor:
    """A copy with one value throughout the slices at some indices of a dimension."""
    return _index_fill(input, dim, index, value if isinstance(value, Tensor) else creation.scalar_like(input, value))


@op(TORCH, TENSOR, promote=None, strides=like_input)
def put(input: Array, index: Raw, source: Array, accumulate: bool = False) -> Array:
    """A copy with the elements of `source` written at, or added to, some indices of the flattened tensor."""
    expect_index("put", index, narrow=False)
    _check_dtypes("put", input, source)
    if index.size != source.size:
        raise IndexError(f"put() needs one value for each index, but got {source.size} values and {index.size} indices")
    places = [require_in_range(index.reshape(-1), input.size, 0, IndexError, True)]
    update = updates.add_at if accumulate else updates.overwrite
    return update(input.reshape(-1), places, source.reshape(-1)).reshape(input.shape)


@public(TENSOR)
def put_(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    """The in-place form of `put`."""
    with writing:
        if input._layout.contiguous and slice_writes.at_indices(
                views.view(input, input.numel()), 0, index, [source],
                lambda part, local: put(part, local, source, accumulate)):
            return input
        return primitives.update(put, input, index, source, accumulate)


@op(TORCH, TENSOR, promote=None, inplace=True)
def masked_scatter(input: Array, mask: Raw, source: Array) -> Array:
    """A copy with the elements of `source`, in order, where the mask is true."""
    _check_dtypes("masked_scatter", input, source)
    if mask.dtype != bool:
        raise RuntimeError(f"masked_scatter needs a bool mask, but got {mask.dtype}. Use .bool() first.")
    mask = jnp.broadcast_to(mask, broadcast_shapes([input.shape, mask.shape]))
    count = jnp.sum(mask)
    require(count <= source.size, RuntimeError,
            f"masked_scatter: the mask selects {{}} elements, but the source has only {source.size}", count)
    if not source.size:
        return jnp.broadcast_to(input, mask.shape)
    taken = jnp.take(source.reshape(-1), jnp.cumsum(mask, dtype=jnp.int64) - 1, mode="clip")
    return jnp.where(mask, taken.reshape(mask.shape), input)
