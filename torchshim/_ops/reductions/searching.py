"""Finding where elements are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import expect_tensor, integers
from torchshim._ops.reductions.axes import along, refuse_complex
from torchshim._ops.shapes import joining, views
from torchshim._tensor.definitions import Array, Operand, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor, alias, host_array, wrap_host

_FEW_CANDIDATES = 64  # up to here, comparing with each is faster than a search


@public(TORCH, TENSOR)
def argwhere(input: Tensor) -> Tensor:
    """Where the tensor is not zero: the positions, one row each."""
    contents = host_array(expect_tensor("nonzero", input), "nonzero sets a shape")
    columns = wrap_host(np.ascontiguousarray(np.argwhere(contents != 0).T, np.int64), input._layout.spec.device)
    return alias(views.t(columns))


@public(TORCH, TENSOR)
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """Where the tensor is not zero: one row for each position, or with `as_tuple` one tensor per dimension."""
    if not as_tuple:
        return argwhere(input)
    return joining.unbind(argwhere(input if input.ndim else views.unsqueeze(input, 0)), 1)


@op(TORCH, TENSOR, promote=None)
def nonzero_static(input: Array, *, size: int, fill_value: Scalar = -1) -> Array:
    """The first `size` rows of `nonzero`, padded with `fill_value`. Its shape is known without reading a value."""
    if size < 0:
        raise RuntimeError(f"nonzero_static cannot return {size} rows. Pass a size of 0 or more.")
    if not input.ndim or not input.size or not size:
        return jnp.full((size, input.ndim), fill_value, jnp.int64)
    counts = jnp.cumsum(cast(input, bool), dtype=jnp.int64)
    flat = bisect(counts, jnp.arange(size), True)
    rows = jnp.stack(_unravelled(flat, input.shape), 1)
    return jnp.where((flat < input.size)[:, None], rows, cast(fill_value, rows.dtype))


def _unravelled(flat: Array, shape: Shape) -> list[Array]:
    return [flat // math.prod(shape[axis + 1:]) % size for axis, size in enumerate(shape)]


@kernel(None)
def _unravel_index(indices: Raw, shape: Shape) -> Sequence[Array]:
    if 0 in shape and indices.size:
        raise RuntimeError(f"unravel_index: a tensor of shape {list(shape)} has no element to index")
    return _unravelled(indices.astype(jnp.int64), shape)


@public(TORCH)
def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """Flat indices into a tensor of some shape as one index per dimension. Those out of range wrap round."""
    if indices.dtype._numpy.kind not in "iu":
        raise TypeError(f"unravel_index takes integers, but got {indices.dtype}. Use .long().")
    sizes = integers((shape,))
    if min(sizes, default=0) < 0:
        raise ValueError(f"the shape {sizes} has a negative size; each size must be 0 or more")
    return _unravel_index(indices, sizes) if sizes else ()


def bisect(rows: Array, values: Array, right: bool) -> Array:
    """Binary search along the last axis. A comparison with NaN leads to the right, as in PyTorch."""
    size = rows.shape[-1]

    def halve(_: Any, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) >> 1
        probe = along(rows, -1, middle)
        left = (probe > values if right else probe >= values) | (low == high)
        return jnp.where(left, low, middle + 1), jnp.where(left, middle, high)

    bounds = jnp.zeros(values.shape, jnp.int64), jnp.full(values.shape, size, jnp.int64)
    return lax.fori_loop(0, size.bit_length(), halve, bounds)[0] if size and values.size else bounds[0]


@kernel(EXACT)
def _searchsorted(rows: Array, values: Operand, sorter: Raw | None, out_int32: bool, right: bool) -> Array:
    refuse_complex("searchsorted", rows, NotImplementedError)
    if not rows.ndim or rows.ndim > 1 and (not values.ndim or rows.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(f"searchsorted(): the boundaries {list(rows.shape)} do not fit the values "
                           f"{list(values.shape)}. Pass one vector, or a row of boundaries for each row of values.")
    rows, values = lax.stop_gradient((rows, values))
    if sorter is not None:
        if sorter.shape != rows.shape or sorter.dtype != jnp.int64:
            raise RuntimeError(f"searchsorted(): sorter must be int64 of the boundaries' shape {list(rows.shape)}, but "
                               f"is {sorter.dtype} of shape {list(sorter.shape)}")
        require((sorter >= 0) & (sorter < rows.shape[-1]), RuntimeError, "searchsorted(): sorter index {} out of range",
                sorter)
        rows = along(rows, -1, sorter)
    found = bisect(rows, values if rows.ndim > 1 else values.reshape(-1), right)
    return found.reshape(values.shape).astype(jnp.int32 if out_int32 else jnp.int64)


@public(TORCH)
def searchsorted(sorted_sequence: Tensor, input: Any, *, out_int32: bool = False, right: bool = False,
                 side: str | None = None, sorter: Tensor | None = None) -> Tensor:
    """Where each value would go in the sorted last dimension: before its equals, or on the right after them."""
    if side not in (None, "left", "right") or side == "left" and right:
        raise RuntimeError(f"searchsorted(): side must be 'left' or 'right' and agree with `right`, but got "
                           f"side={side!r} and right={right}")
    return _searchsorted(sorted_sequence, input, sorter, out_int32, right or side == "right")


@public(TORCH)
def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False) -> Tensor:
    """The bucket of each value: `searchsorted` in a vector of boundaries."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize takes a vector of boundaries, but got a {boundaries.ndim}D tensor. "
                           "searchsorted takes batches.")
    return _searchsorted(boundaries, input, None, out_int32, right)


@kernel(EXACT)
def _isin(elements: Operand, candidates: Operand, invert: bool) -> Array:
    method = "compare_all" if candidates.size <= _FEW_CANDIDATES else "binary_search"
    return jnp.isin(*lax.stop_gradient((elements, candidates)), invert=invert, method=method)


@public(TORCH, ignored={"assume_unique": "It only allows a shortcut; the result is right with or without duplicates."})
def isin(elements: Any, test_elements: Any, *, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each element is among `test_elements`."""
    del assume_unique
    for item in (elements, test_elements):
        if isinstance(item, Tensor) and item.dtype._numpy.kind in "bc":
            raise RuntimeError(f"isin() takes real numbers, but got {item.dtype}")
    return _isin(elements, test_elements, invert)
