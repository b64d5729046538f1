"""Copies with the elements reversed, rotated or repeated."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import integers, wrap_dims
from torchshim._ops.indexing.gathering import index_select
from torchshim._ops.shapes import views
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.layouts import contiguous_format
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.strides import either, like_image, like_input, row_major
from torchshim._tensor.tensor import Tensor, host_array, wrap_dim, wrap_host


@kernel(None, strides=like_input)
def _flip(input: Array, dims: Shape) -> Array:
    axes = wrap_dims(dims, input.ndim)
    return lax.rev(input, axes) if input.ndim else input


@public(TORCH, TENSOR)
def flip(input: Tensor, *axes: Any, dims: Any = None) -> Tensor:
    """A copy with some dimensions reversed."""
    if not axes and dims is None:
        raise TypeError("flip() needs the dimensions to reverse")
    return _flip(input, integers(axes, dims))


def _flip_leading(name: str, input: Tensor, axis: int) -> Tensor:
    if input.ndim <= axis:
        raise RuntimeError(f"{name}: Input must be >= {axis + 1}-d, but has shape {list(input.shape)}")
    return _flip(input, (axis,))


@public(TORCH, TENSOR)
def flipud(input: Tensor) -> Tensor:
    """A copy with the first dimension reversed."""
    return _flip_leading("flipud", input, 0)


@public(TORCH, TENSOR)
def fliplr(input: Tensor) -> Tensor:
    """A copy with the second dimension reversed."""
    return _flip_leading("fliplr", input, 1)


@public(TORCH, TENSOR)
def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by `k` right angles, from the first of two dimensions towards the second."""
    if len(dims) != 2 or input.ndim < 2:
        raise RuntimeError(f"rot90 expects two dims and a tensor with at least two, but got dims {list(dims)} and "
                           f"shape {list(input.shape)}")
    (first, second), turns = wrap_dims(dims, input.ndim), operator.index(k) % 4
    if not turns:
        return views.clone(input, memory_format=contiguous_format)
    flipped = _flip(input, [(second,), (first, second), (first,)][turns - 1])
    return views.transpose(flipped, first, second) if turns % 2 else flipped


@kernel(None, strides=either(lambda given: given["axis"] is None, row_major, like_image))
def _roll(input: Array, start: Scalar, axis: int | None) -> Array:
    """`start` is the index that comes to stand first. No axis means the flattened array."""
    array, axis = (input.reshape(-1), 0) if axis is None else (input, axis)
    twice = lax.concatenate([array, array], axis)
    return lax.dynamic_slice_in_dim(twice, start, array.shape[axis], axis).reshape(input.shape)


@public(TORCH, TENSOR)
def roll(input: Tensor, shifts: Any, dims: Any = None) -> Tensor:
    """A copy shifted along some dimensions, or as if flat. What leaves at one end comes in at the other."""
    shifts, dims = integers((shifts,)), () if dims is None else integers((dims,))
    if len(shifts) != (len(dims) or 1):
        raise RuntimeError(f"shifts and dimensions must align, but got shifts {list(shifts)} and dims {list(dims)}")
    if not input.numel():
        return views.clone(input)
    if not dims:
        return _roll(input, -shifts[0] % input.numel(), None)
    for shift, dim in zip(shifts, dims):
        input = _roll(input, -shift % input.size(dim), wrap_dim(dim, input.ndim))
    return input


@kernel(None)
def _repeat(input: Array, repeats: Shape) -> Array:
    if len(repeats) < input.ndim or min(repeats, default=0) < 0:
        raise RuntimeError(f"repeat needs a count that is not negative for every dimension, but got {list(repeats)} "
                           f"for a tensor of shape {list(input.shape)}")
    sizes = (1,) * (len(repeats) - input.ndim) + input.shape
    copies = jnp.broadcast_to(input.reshape([item for size in sizes for item in (1, size)]),
                              [item for pair in zip(repeats, sizes) for item in pair])
    return copies.reshape([count * size for count, size in zip(repeats, sizes)])


@public(TENSOR)
def repeat(input: Tensor, *counts: Any, repeats: Any = None) -> Tensor:
    """Copies of the tensor side by side, so many along each dimension. Extra counts add leading dimensions."""
    return _repeat(input, integers(counts, repeats))


@public(TORCH, TENSOR)
def tile(input: Tensor, *counts: Any, dims: Any = None) -> Tensor:
    """As `repeat`, where counts that are missing at the front are one."""
    repeats = integers(counts, dims)
    return _repeat(input, (1,) * (input.ndim - len(repeats)) + repeats)


@kernel(None)
def _repeat_each(input: Array, count: int, axis: int) -> Array:
    before, size, after = input.shape[:axis], input.shape[axis], input.shape[axis + 1:]
    copies = jnp.broadcast_to(jnp.expand_dims(input, axis + 1), (*before, size, count, *after))
    return copies.reshape(*before, size * count, *after)


_NEGATIVE_REPEATS = "repeat_interleave: repeats can not be negative, but one is {}"


@kernel(None)
def _repeated_indices(repeats: Raw, total: int) -> Array:
    require(repeats >= 0, RuntimeError, _NEGATIVE_REPEATS, repeats)
    require(jnp.sum(repeats) == total, RuntimeError,
            f"repeat_interleave: output_size is {total}, but the repeats add up to {{}}", jnp.sum(repeats))
    ends = jnp.zeros(total, repeats.dtype).at[jnp.cumsum(repeats)].add(1, mode="drop")
    return jnp.cumsum(ends, dtype=repeats.dtype)


def _interleaved_indices(repeats: Tensor, output_size: int | None) -> Tensor:
    """Each index of `repeats`, as many times as it says. A known size saves reading the counts."""
    if repeats.ndim != 1:
        raise RuntimeError(f"repeat_interleave: repeats must be a vector, but has shape {list(repeats.shape)}")
    if repeats.dtype._numpy not in (np.int32, np.int64):
        raise NotImplementedError(f"repeat_interleave: repeats must be int32 or int64, not {repeats.dtype}")
    if output_size is not None:
        return _repeated_indices(repeats, output_size)
    counts = host_array(repeats, "repeat_interleave without output_size sets a shape")
    if counts.min(initial=0) < 0:
        raise RuntimeError(_NEGATIVE_REPEATS.format(counts.min()))
    return wrap_host(np.repeat(np.arange(len(counts), dtype=counts.dtype), counts), repeats._layout.spec.device)


@public(TORCH, TENSOR)
def repeat_interleave(input: Tensor, repeats: Any = None, dim: int | None = None, *,
                      output_size: int | None = None) -> Tensor:
    """Each slice of a dimension, or each element, several times in a row. Counts alone repeat their own indices."""
    if repeats is None:
        return _interleaved_indices(input, output_size)
    if dim is None:
        input, dim = views.flatten(input), 0
    size = input.size(dim)
    if isinstance(repeats, Tensor) and (repeats.shape not in ((), (1,)) or repeats.dtype.is_floating_point):
        if repeats.shape != (size,):
            raise RuntimeError(f"repeats must hold one count, or one for each of the {size} indices along dim, but has "
                               f"shape {list(repeats.shape)}")
        return index_select(input, dim, _interleaved_indices(repeats, output_size))
    count = operator.index(repeats)
    if count < 0:
        raise RuntimeError(_NEGATIVE_REPEATS.format(count))
    if output_size not in (None, size * count):
        raise RuntimeError(f"repeat_interleave: output_size is {output_size}, but the repeats add up to {size * count}")
    return _repeat_each(input, count, wrap_dim(dim, input.ndim))
