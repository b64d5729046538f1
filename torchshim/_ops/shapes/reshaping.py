"""Views that are composed of the basic ones in `views`."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from torchshim._ops.arguments import expect_tensor, integers, new_shape, wrap_dims
from torchshim._ops.pointwise import complex_numbers
from torchshim._ops.shapes import views
from torchshim._tensor import definitions
from torchshim._tensor.layouts import Size
from torchshim._tensor.publish import TENSOR, TORCH, attribute, public
from torchshim._tensor.tensor import Tensor


@public(TORCH, TENSOR, aliases=("moveaxis",))
def movedim(input: Tensor, source: Any, destination: Any) -> Tensor:
    """A view with some dimensions moved to new places. The others keep their order."""
    moved, places = wrap_dims(source, input.ndim), wrap_dims(destination, input.ndim)
    if len(moved) != len(places):
        raise RuntimeError(f"movedim: source {list(moved)} and destination {list(places)} differ in length")
    given, others = dict(zip(places, moved)), (axis for axis in range(input.ndim) if axis not in moved)
    return views.permute(input, [given[place] if place in given else next(others) for place in range(input.ndim)])


@public(TORCH, TENSOR)
def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """A view with two dimensions swapped."""
    return views.transpose(input, axis0, axis1)


views.publish_in_place(swapaxes, "swapaxes")


@public(TORCH, TENSOR)
def adjoint(input: Tensor) -> Tensor:
    """The conjugate, with the last two dimensions swapped."""
    if input.ndim == 1:
        raise RuntimeError("the adjoint swaps the last two dimensions, but this tensor has one. Use conj().")
    swapped = views.transpose(input, -2, -1) if input.ndim else input
    return complex_numbers.conj(swapped)


def _hermitian(input: Tensor) -> Tensor:
    """The conjugate transpose of a matrix."""
    if input.ndim > 2:
        raise RuntimeError(f".H takes one matrix, but this tensor is {input.ndim}D. Use .mH for a batch.")
    return adjoint(input)


attribute(_hermitian, name="H")
attribute(adjoint, name="mH")


@public(TORCH, TENSOR)
def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector: a view if they lie so already."""
    return views.view(views.contiguous(input), -1)


@public(TENSOR)
def resize(self: Tensor, *sizes: Any) -> Tensor:
    """The old spelling of `contiguous().view(...)`. The number of elements stays."""
    warnings.warn("resize() is deprecated: use reshape(), or resize_() to change the number of elements", stacklevel=3)
    return views.view(views.contiguous(self), new_shape(sizes))


@public(TENSOR)
def resize_as(self: Tensor, tensor: Tensor) -> Tensor:
    """`resize` to the shape of another tensor."""
    return resize(self, tensor.shape)


@public(TORCH, TENSOR)
def broadcast_to(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """A view in which dimensions of size one repeat to fill a shape."""
    return views.expand(input, *sizes, size=size)


@public(TORCH)
def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that all of these broadcast to."""
    if not all(isinstance(shape, (int, tuple, list)) for shape in shapes):
        raise RuntimeError(f"Input shapes should be ints, or tuples or lists of ints, but got {shapes!r}")
    sizes = [integers((shape,)) for shape in shapes]
    if any(size < 0 for shape in sizes for size in shape):
        raise ValueError(f"the shapes {sizes} hold a negative size; each size must be 0 or more")
    return Size(definitions.broadcast_shapes(sizes))


@public(TORCH)
def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, expanded to one shape."""
    shape = definitions.broadcast_shapes([expect_tensor("broadcast_tensors", item)._layout.shape for item in tensors])
    return tuple(views.expand(item, shape) for item in tensors)


def with_rank(input: Tensor, rank: int) -> Tensor:
    """The tensor with dimensions of size one added up to a rank: the first two in front, and a third behind."""
    while expect_tensor(f"atleast_{rank}d", input).ndim < rank:
        input = views.unsqueeze(input, 0 if input.ndim < 2 else 2)
    return input


def _at_least(rank: int, given: Sequence[Any]) -> Any:
    if len(given) == 1 and isinstance(given[0], Tensor):
        return with_rank(given[0], rank)
    return tuple(with_rank(item, rank) for item in (given[0] if len(given) == 1 else given))


@public(TORCH)
def atleast_1d(*tensors: Any) -> Any:
    """Each tensor, with a scalar as a vector."""
    return _at_least(1, tensors)


@public(TORCH)
def atleast_2d(*tensors: Any) -> Any:
    """Each tensor, with a scalar or a vector as a matrix of one row."""
    return _at_least(2, tensors)


@public(TORCH)
def atleast_3d(*tensors: Any) -> Any:
    """Each tensor, with a vector in the shape (1, n, 1) and a matrix in the shape (m, n, 1)."""
    return _at_least(3, tensors)
