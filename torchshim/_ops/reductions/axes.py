"""What the ops that work along an axis share. Everything here takes traced arrays."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import Dims, reduced_axes
from torchshim._tensor.definitions import Array
from torchshim._tensor.tensor import wrap_dim


def wide(input: Array) -> Array:
    """16-bit floats as float32, and anything else as it is."""
    return input.astype(jnp.float32) if is_floating(input.dtype) and input.dtype.itemsize < 4 else input


def with_axis(input: Array, dim: int) -> tuple[Array, int]:
    """The array and the index of a dimension. A 0-d array stands for a vector of one element."""
    return input if input.ndim else input.reshape(1), wrap_dim(dim, input.ndim)


def with_filled_axis(name: str, input: Array, dim: int) -> tuple[Array, int]:
    """As `with_axis`, for an op that picks an element and so needs one."""
    array, axis = with_axis(input, dim)
    if not array.shape[axis]:
        raise IndexError(f"{name}() has no result over dim {axis}, which is empty")
    return array, axis


def refuse_complex(name: str, input: Array, error: type[Exception] = RuntimeError) -> None:
    """Raise if the elements have no order."""
    if input.dtype.kind == "c":
        raise error(f"{name}(): does not support complex input, which has no order. Use abs() or .real first.")


def filled_axes(name: str, input: Array, dim: Dims) -> tuple[int, ...]:
    """The axes of a reduction that needs real numbers, and at least one of them."""
    refuse_complex(name, input, NotImplementedError)
    if dim in (None, ()) and not input.size:
        raise RuntimeError(f"{name}() has no result for a tensor without elements. Pass a dim that is not empty.")
    axes = reduced_axes(dim, input.ndim)
    for axis in axes:
        with_filled_axis(name, input, axis)
    return axes


def positions(shape: tuple[int, ...], axis: int) -> Array:
    """Each element's index along an axis."""
    return lax.broadcasted_iota(jnp.int64, shape, axis)


def along(input: Array, axis: int, index: Array) -> Array:
    """The elements at indices along an axis. The indices are known to be in range."""
    return jnp.take_along_axis(input, index, axis, mode="clip", wrap_negative_indices=False)


def picked(input: Array, axis: int, index: Array, keepdim: bool) -> tuple[Array, Array]:
    """The (values, indices) of a reduction that picks one element. `index` has size one along the axis."""
    values = along(jnp.atleast_1d(input), axis, index)
    return (values, index) if keepdim and input.ndim else (values.squeeze(axis), index.squeeze(axis))


def require_in_range(index: Array, size: int, axis: int, error: type[Exception], negative: bool = False) -> Any:
    """Check indices into an axis, and return them counted from its start."""
    index = index.astype(jnp.int64)
    if index.size:
        if not size:
            raise error(f"dimension {axis} is empty, so every index is out of bounds")
        require((index >= -size * negative) & (index < size), error,
                f"dimension {axis} has size {size}, so index {{}} is out of bounds", index)
    return jnp.where(index < 0, index + size, index) if negative else index


def expect_index(name: str, index: Array, error: type[Exception] = RuntimeError, narrow: bool = True) -> None:
    """Raise unless the dtype is int64, or int32 where `narrow` allows it."""
    if index.dtype != jnp.int64 and not (narrow and index.dtype == jnp.int32):
        raise error(f"{name}(): Expected dtype {'int32 or ' * narrow}int64 for index, but got {index.dtype}. Use "
                    ".long() first.")
