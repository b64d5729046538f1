"""Writing to the elements that an index tensor names."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._ops import creation, updates
from torchshim._ops.axes import expect_index, positions, require_in_range, with_axis
from torchshim._ops.gathering import check_fits
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor

_REDUCTIONS = {"sum": "sum", "prod": "prod", "mean": "mean", "amax": "amax", "amin": "amin", "max": "amax",
               "min": "amin"}


def _check_dtypes(name: str, input: Array, source: Array) -> None:
    if source.dtype != input.dtype:
        raise RuntimeError(f"{name}(): Expected self.dtype to be equal to the source's dtype, but got {input.dtype} "
                           f"and {source.dtype}. Convert one with .to(dtype).")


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
    check_fits("scatter", index, "self", array, axis)
    check_fits("scatter", index, "src", values)
    places = [positions(index.shape, other) for other in range(index.ndim)]
    places[axis] = require_in_range(index, array.shape[axis], axis, RuntimeError)
    values = lax.slice(values, (0,) * index.ndim, index.shape)
    return _combine(array, places, values, reduce, include_self).reshape(input.shape)


@public(TORCH, TENSOR, inplace=True)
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


@public(TORCH, TENSOR, inplace=True)
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with the elements of `src` added where `gather` with this index would read."""
    return _scatter(input, dim, index, src, reduce="sum")


@public(TORCH, TENSOR, inplace=True)
def scatter_reduce(input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *,
                   include_self: bool = True) -> Tensor:
    """As `scatter_add`, combining by "sum", "prod", "mean", "amax" or "amin", with or without the old elements."""
    return _scatter(input, dim, index, src, reduce=_reduction("scatter_reduce", reduce, _REDUCTIONS),
                    include_self=include_self)
