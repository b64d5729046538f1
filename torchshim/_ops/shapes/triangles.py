"""The triangles and diagonals of matrices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops import creation
from torchshim._ops.arguments import new_shape
from torchshim._ops.reductions.axes import positions, wide
from torchshim._ops.reductions.totals import total_dtype
from torchshim._ops.shapes import views
from torchshim._tensor import dtypes, layouts, primitives
from torchshim._tensor.definitions import Array, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor, wrap_dim


def _triangle(name: str, input: Array, diagonal: Array, keep: Any) -> Array:
    if input.ndim < 2:
        raise RuntimeError(f"{name} takes a matrix or a batch of them, but got the shape {list(input.shape)}")
    if diagonal.dtype.kind not in "iu":
        raise TypeError(f"{name}(): argument 'diagonal' must be an integer")
    distance = positions(input.shape[-2:], 1) - positions(input.shape[-2:], 0)
    return jnp.where(keep(distance, diagonal), input, jnp.zeros((), input.dtype))


@op(TORCH, TENSOR, promote=None, inplace=True)
def tril(input: Array, diagonal: Scalar = 0) -> Array:
    """A copy with zeros above a diagonal of the last two dimensions."""
    return _triangle("tril", input, diagonal, jnp.less_equal)


@op(TORCH, TENSOR, promote=None, inplace=True)
def triu(input: Array, diagonal: Scalar = 0) -> Array:
    """A copy with zeros below a diagonal of the last two dimensions."""
    return _triangle("triu", input, diagonal, jnp.greater_equal)


def _triangle_indices(find: Any, row: int, col: int, offset: int, requires_grad: bool = False,
                      **options: Any) -> Tensor:
    row, col = new_shape((row, col))
    indices = np.stack(find(row, offset, col))
    layout = creation.new_layout(indices.shape, dtypes.int64, **options)
    if layout.spec.dtype.kind not in "iu":
        raise NotImplementedError(f"{find.__name__} is not implemented for {layout.dtype}; use an integer dtype")
    return creation.from_host(layout, lambda: indices, requires_grad)


@public(TORCH)
def tril_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `tril` keeps in a matrix of this size."""
    return _triangle_indices(np.tril_indices, row, col, offset, **options)


@public(TORCH)
def triu_indices(row: int, col: int, offset: int = 0, **options: Any) -> Tensor:
    """The rows and the columns of the elements that `triu` keeps in a matrix of this size."""
    return _triangle_indices(np.triu_indices, row, col, offset, **options)


@op(TORCH, TENSOR, promote=None, autocast="float32")
def trace(input: Array) -> Array:
    """The sum of a matrix's diagonal. Integers add up as int64."""
    if input.ndim != 2:
        raise RuntimeError(f"trace takes one matrix, but got the shape {list(input.shape)}. "
                           "Use diagonal() for a batch.")
    if input.dtype == bool:
        raise NotImplementedError("trace is not implemented for torch.bool. Use .long() first.")
    places = jnp.arange(min(input.shape))
    return jnp.sum(wide(input[places, places])).astype(total_dtype(input, None))


@op(TORCH, TENSOR, promote=None)
def diag_embed(input: Array, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Array:
    """Square matrices in two dimensions, with the last dimension of `input` on a diagonal and zeros elsewhere."""
    first, second = wrap_dim(dim1, input.ndim + 1), wrap_dim(dim2, input.ndim + 1)
    if first == second:
        raise RuntimeError("a diagonal runs along two different dimensions, "
                           f"but dim1={dim1} and dim2={dim2} are the same one")
    zero, side = jnp.zeros((), input.dtype), input.shape[-1] + abs(offset)
    columns = lax.pad(input, zero, [*[(0, 0, 0)] * (input.ndim - 1), (max(offset, 0), max(-offset, 0), 0)])
    matrices = jnp.where(jnp.eye(side, side, offset, bool), columns[..., None, :], zero)
    return jnp.moveaxis(matrices, (-2, -1), (first, second))


@public(TORCH, TENSOR)
def diag(input: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of a matrix's diagonal."""
    if input.ndim not in (1, 2):
        raise RuntimeError(f"diag takes a vector or a matrix, but got a {input.ndim}D tensor. "
                           "Use diag_embed or diagonal for a batch.")
    if input.ndim == 1:
        return diag_embed(input, diagonal)
    return views.clone(views.diagonal(input, diagonal), memory_format=layouts.contiguous_format)


@public(TORCH, TENSOR)
def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all the elements of `input` on a diagonal."""
    return diag_embed(views.flatten(input), offset)


@kernel(EXACT)
def _block_diag(blocks: Sequence[Array]) -> Array:
    if any(item.ndim > 2 for item in blocks):
        raise RuntimeError("block_diag takes numbers, vectors and matrices, "
                           f"but got the shapes {[list(item.shape) for item in blocks]}")
    matrices = [jnp.atleast_2d(item) for item in blocks]
    rows, before, width = [], 0, sum(item.shape[1] for item in matrices)
    for item in matrices:
        rows.append(lax.pad(item, jnp.zeros((), item.dtype), [(0, 0, 0), (before, width - before - item.shape[1], 0)]))
        before += item.shape[1]
    return lax.concatenate(rows, 0)


@public(TORCH)
def block_diag(*tensors: Tensor) -> Tensor:
    """The matrix with these matrices, rows or scalars along its diagonal, and zeros elsewhere."""
    return _block_diag(tensors) if tensors else creation.zeros(1, 0)


@kernel(None)
def _fill_diagonal(input: Array, value: Array, wrap: bool) -> Array:
    if input.ndim < 2 or input.ndim > 2 and len(set(input.shape)) > 1:
        raise RuntimeError(f"fill_diagonal_ needs a matrix, or more dimensions of equal length, but got shape "
                           f"{list(input.shape)}")
    rows = positions(input.shape, 0)
    rows = rows % (input.shape[1] + 1) if wrap else rows
    chosen = rows == positions(input.shape, 1)
    for axis in range(2, input.ndim):
        chosen &= rows == positions(input.shape, axis)
    return jnp.where(chosen, value, input)


@public(TENSOR)
def fill_diagonal_(input: Tensor, fill_value: Any, wrap: bool = False) -> Tensor:
    """Set the main diagonal. With `wrap`, that of a tall matrix starts again after one row's gap."""
    return primitives.update(_fill_diagonal, input, creation.scalar_like(input, fill_value), wrap)
