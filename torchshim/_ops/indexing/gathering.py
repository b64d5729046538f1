"""Reading the elements that an index tensor names."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from torchshim._ops.indexing import subscripts
from torchshim._ops.reductions.axes import along, expect_index, require_in_range, with_axis
from torchshim._ops.shapes import reshaping, views
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Raw, broadcast_shapes
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor, wrap_dim


def check_fits(name: str, index: Array, role: str, tensor: Array, free_axis: int | None = None) -> None:
    """Raise unless an index has the rank of a tensor and is no larger, other than along `free_axis`."""
    if index.ndim != tensor.ndim:
        raise RuntimeError(f"{name}(): the index {list(index.shape)} and the {role} {list(tensor.shape)} differ in "
                           "their number of dimensions. Match them with unsqueeze() or expand().")
    for axis, (used, size) in enumerate(zip(index.shape, tensor.shape)):
        if used > size and axis != free_axis:
            raise RuntimeError(f"{name}(): along dimension {axis} the index {list(index.shape)} is larger than the "
                               f"{role} {list(tensor.shape)}. It may be at most as large.")


@op(TORCH, TENSOR, promote=None, exact_out=True, unsupported={"sparse_grad": "Gradients are all dense."})
def gather(input: Array, dim: int, index: Raw, *, sparse_grad: bool = False) -> Array:
    """For each element of `index`, the element of `input` at the same place but with that index along `dim`."""
    del sparse_grad
    array, axis = with_axis(input, dim)
    if not index.size:
        return jnp.zeros(index.shape, input.dtype)
    expect_index("gather", index)
    places = jnp.atleast_1d(index)
    check_fits("gather", places, "input", array, axis)
    used = lax.slice(array, (0,) * array.ndim, (*places.shape[:axis], array.shape[axis], *places.shape[axis + 1:]))
    return along(used, axis, require_in_range(places, array.shape[axis], axis, RuntimeError)).reshape(index.shape)


def index_vector(name: str, index: Array) -> Array:
    """An index of at most one dimension, as a vector."""
    if index.ndim > 1:
        raise IndexError(f"{name}() takes a 1D index, but got the shape {list(index.shape)}. Use flatten().")
    return index.reshape(-1)


@op(TORCH, TENSOR, promote=None, exact_out=True)
def index_select(input: Array, dim: int, index: Raw) -> Array:
    """The slices at some indices of a dimension."""
    array, axis = with_axis(input, dim)
    index = index_vector("index_select", index)
    expect_index("index_select", index)
    if not input.ndim and index.size != 1:
        raise RuntimeError(f"index_select(): a tensor without dimensions takes exactly one index, but got {index.size}")
    size = array.shape[axis]
    index = require_in_range(index, size, axis, RuntimeError if axis == 1 or not size else IndexError)
    result = jnp.take(array, index, axis, mode="clip")
    return result if input.ndim else result.reshape(())


@op(TORCH, TENSOR, promote=None, exact_out=True)
def take(input: Array, index: Raw) -> Array:
    """The elements at some indices of the flattened tensor, in the shape of `index`."""
    expect_index("take", index, narrow=False)
    return jnp.take(input.reshape(-1), require_in_range(index, input.size, 0, IndexError, True), mode="clip")


@op(TORCH, TENSOR, promote=None, exact_out=True)
def take_along_dim(input: Array, indices: Raw, dim: int | None = None) -> Array:
    """As `gather`, with the other dimensions broadcast and indices wrapped round. Without `dim`, both are flattened."""
    expect_index("take_along_dim", indices, narrow=False)
    if dim is None:
        return along(input.reshape(-1), 0, require_in_range(indices.reshape(-1), input.size, 0, RuntimeError))
    if input.ndim != indices.ndim:
        raise RuntimeError(f"take_along_dim(): the input {list(input.shape)} and the indices {list(indices.shape)} "
                           "differ in their number of dimensions. Match them with unsqueeze().")
    array, axis = jnp.atleast_1d(input), wrap_dim(dim, input.ndim)
    broadcast_shapes([(*item.shape[:axis], 1, *item.shape[axis + 1:]) for item in (input, indices)])
    size, places = array.shape[axis], jnp.atleast_1d(indices)
    result = along(array, axis, places % size if size else require_in_range(places, size, axis, RuntimeError))
    return result if input.ndim else result.reshape(())


@public(TORCH, TENSOR, exact_out=True)
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where the mask is true. The two broadcast."""
    if mask.dtype is not dtypes.bool_:
        raise RuntimeError(f"masked_select: expected BoolTensor for mask, but got {mask.dtype}. Use .bool() first.")
    input, mask = reshaping.broadcast_tensors(input, mask)
    return subscripts.getitem(views.reshape(input, -1), views.reshape(mask, -1))
