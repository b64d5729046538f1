"""Joining tensors, and cutting them into views."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.values import Spec
from torchshim._ops.arguments import integers
from torchshim._ops.shapes import views
from torchshim._tensor.definitions import Array
from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.storage import filled
from torchshim._tensor.strides import Arguments, as_images, has_channels_last, in_order, with_axis
from torchshim._tensor.tensor import Tensor, wrap, wrap_dim


def _joined_strides(spec: Spec, arguments: Arguments) -> Layout:
    return as_images(spec, len(spec.shape) > 3 and all(map(has_channels_last, arguments["tensors"])))


def _stacked_strides(spec: Spec, arguments: Arguments) -> Layout:
    """As a view of the tensors joined along the axis that follows the new one."""
    rank, tensors = len(spec.shape) - 1, arguments["tensors"]
    axis = wrap_dim(arguments["dim"], rank + 1)
    if axis == rank:
        return _joined_strides(spec, {"tensors": (with_axis(item, axis) for item in tensors)})
    order = (0, *range(2, rank), 1) if all(map(has_channels_last, tensors)) else range(rank)
    return in_order(spec, [new for old in order for new in ((old, old + 1) if old == axis else (old + (old > axis),))])


@op(TORCH, promote=EXACT, aliases=("concat", "concatenate"), autocast="widest", strides=_joined_strides)
def cat(tensors: Sequence[Array], dim: int = 0) -> Array:
    """Join tensors along a dimension. Tensors of shape (0,) are passed over."""
    if not tensors:
        raise ValueError("cat got no tensors to join. Pass at least one.")
    if any(not item.ndim for item in tensors):
        raise RuntimeError("a zero-dimensional tensor cannot be concatenated; use stack")
    parts = [item for item in tensors if item.shape != (0,)]
    if not parts:
        return tensors[0]
    axis, first = wrap_dim(dim, parts[0].ndim), parts[0].shape
    for item in parts:
        if item.ndim != len(first) or item.shape[:axis] + item.shape[axis + 1:] != first[:axis] + first[axis + 1:]:
            raise RuntimeError(f"cannot join {list(first)} and {list(item.shape)} along dimension {axis}: "
                               "all their other sizes have to be equal")
    return lax.concatenate(parts, axis)


@op(TORCH, promote=EXACT, autocast="widest", strides=_stacked_strides)
def stack(tensors: Sequence[Array], dim: int = 0) -> Array:
    """Join tensors of one shape along a new dimension."""
    if not tensors:
        raise RuntimeError("stack got no tensors to join. Pass at least one.")
    for position, item in enumerate(tensors):
        if item.shape != tensors[0].shape:
            raise RuntimeError(f"stack joins tensors of one shape, but tensor 0 is {list(tensors[0].shape)} and tensor "
                               f"{position} is {list(item.shape)}. Pad them, or use cat.")
    return jnp.stack(tensors, wrap_dim(dim, tensors[0].ndim + 1))


class _Rejoin(Node):
    """The backward of a split: one concatenation, where a node per piece would add up as many padded copies."""

    __slots__ = ("join", "dim")

    def __init__(self, edge: Edge | None, pieces: Sequence[Tensor], join: Any, dim: int) -> None:
        super().__init__((edge,), [piece._layout for piece in pieces])
        self.join, self.dim = join, dim

    def name(self) -> str:
        return "SplitBackward0" if self.join is cat else "UnbindBackward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (self.join([wrap(filled(layout.spec, 0, False)) if grad is None else grad
                           for grad, layout in zip(grads, self.layouts)], self.dim),)


def _with_one_node(input: Tensor, pieces: Sequence[Tensor], join: Any, dim: int) -> tuple[Tensor, ...]:
    if pieces and mode.grad and input._edge is not None:
        node = _Rejoin(input._edge, pieces, join, dim)
        for position, piece in enumerate(pieces):
            piece._edge = (node, position)
    return tuple(pieces)


@public(TORCH, TENSOR)
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces with the given sizes."""
    sizes = integers((split_sizes,))
    if not input.ndim or sum(sizes) != input.size(dim) or min(sizes, default=0) < 0:
        raise RuntimeError(f"split expects non-negative sizes that sum exactly to the size of dimension {dim}, but got "
                           f"{list(sizes)} for a tensor of shape {list(input.shape)}")
    starts = itertools.accumulate(sizes, initial=0)
    return _with_one_node(input, [views.narrow(input, dim, *piece) for piece in zip(starts, sizes)], cat, dim)


@public(TORCH)
def split(tensor: Tensor, split_size_or_sections: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces, of one size (the last may be smaller) or of the given sizes."""
    if isinstance(split_size_or_sections, (list, tuple)):
        return split_with_sizes(tensor, split_size_or_sections, dim)
    size = operator.index(split_size_or_sections)
    if not tensor.ndim or size < 0 or not size and tensor.size(dim):
        raise RuntimeError(f"cannot split a tensor of shape {list(tensor.shape)} into pieces of size {size}")
    whole, rest = divmod(tensor.size(dim), size or 1)
    return split_with_sizes(tensor, [size] * whole + [rest] * bool(rest or not whole), dim)


@public(TENSOR, name="split")
def _split_method(self: Tensor, split_size: Any, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces, of one size (the last may be smaller) or of the given sizes."""
    return split(self, split_size, dim)


@public(TORCH, TENSOR)
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of at most `chunks` pieces of equal size; the last may be smaller."""
    if not input.ndim or chunks <= 0:
        raise RuntimeError(f"chunk expects a tensor with a dimension and a positive number of chunks, got {chunks}")
    return split(input, -(-input.size(dim) // chunks) or [0] * chunks, dim)


@public(TORCH, TENSOR)
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The view at each index of a dimension."""
    return _with_one_node(input, [views.select(input, dim, index) for index in range(input.size(dim))], stack, dim)
