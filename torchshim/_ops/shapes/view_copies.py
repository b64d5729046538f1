"""The forms of views that share no memory: `*_copy` reads a view, and `*_scatter` writes one into a copy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._ops.indexing import subscripts
from torchshim._ops.pointwise import complex_numbers
from torchshim._ops.shapes import joining, views
from torchshim._tensor import layouts, primitives
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, alias, wrap_dim


def _slice(input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Tensor:
    if step <= 0:
        raise RuntimeError(f"slice step must be positive, but is {step}")
    return subscripts.getitem(input, (*[slice(None)] * wrap_dim(dim, input.ndim), slice(start, end, step)))


def _split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    return joining.split(input, split_size, dim)


def _view_any_order(input: Tensor, *shape: Any, size: Any = None, dtype: Any = None) -> Tensor:
    return views.view(views.contiguous(input), *shape, size=size, dtype=dtype)


def _alias(input: Tensor) -> Tensor:
    return input


def _detach(input: Tensor) -> Tensor:
    return alias(input)


def _copied(input: Tensor) -> Tensor:
    return views.clone(input, memory_format=layouts.contiguous_format)


def _publish_copy(name: str, view: Callable[..., Any]) -> None:
    def copy(*args: Any, **kwargs: Any) -> Any:
        result = view(*args, **kwargs)
        return _copied(result) if isinstance(result, Tensor) else tuple(map(_copied, result))

    copy.__doc__ = f"As `{name}`, giving a contiguous copy in place of each view."
    copy.__signature__ = inspect.signature(view)  # type: ignore[attr-defined]
    public(TORCH, name=f"{name}_copy")(copy)


for _view in (views.as_strided, views.diagonal, views.expand, views.permute, views.select, views.squeeze, views.t,
              views.transpose, views.unfold, views.unsqueeze, joining.split_with_sizes, joining.unbind,
              complex_numbers.view_as_real, complex_numbers.view_as_complex, _alias, _detach, _slice, _split):
    _publish_copy(_view.__name__.lstrip("_"), _view)
_publish_copy("view", _view_any_order)


@public(TORCH, TENSOR)
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """As `narrow`, giving a contiguous copy."""
    if dim >= input.ndim:
        raise RuntimeError(f"narrow_copy(): a tensor of shape {list(input.shape)} has no dimension {dim}")
    return _copied(views.narrow(input, dim, start, length))


def _write(name: str, part: Tensor, src: Tensor) -> None:
    if src.shape != part.shape:
        raise RuntimeError(f"{name}: expected src to have the shape of the part that it replaces, {list(part.shape)}, "
                           f"but got {list(src.shape)}")
    primitives.copy_into(part, src)


@public(TORCH, TENSOR)
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` at one index of a dimension."""
    result = views.clone(input)
    _write("select_scatter", views.select(result, dim, index), src)
    return result


@public(TORCH, TENSOR)
def slice_scatter(input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None,
                  step: int = 1) -> Tensor:
    """A copy with `src` at a slice of a dimension."""
    result = views.clone(input)
    _write("slice_scatter", _slice(result, dim, start, end, step), src)
    return result


@public(TORCH, TENSOR)
def slice_inverse(input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None,
                  step: int = 1) -> Tensor:
    """From a slice of `src`, the view of its storage that `src` is."""
    if _slice(alias(src), dim, start, end, step).shape != input.shape:
        raise RuntimeError(f"slice_inverse: that slice of {list(src.shape)} is not of the shape {list(input.shape)}")
    return views.as_strided(input, src.shape, src.stride(), src._offset)


@public(TORCH, TENSOR)
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    result = views.clone(input)
    _write("diagonal_scatter", views.diagonal(result, offset, dim1, dim2), src)
    return result


@public(TORCH, TENSOR, differences="The gradient of `input` is zero where `src` replaced it and passes elsewhere, as "
        "the derivative is. PyTorch's is the other way round.")
def as_strided_scatter(input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int],
                       storage_offset: int | None = None) -> Tensor:
    """A copy, of the whole storage, with `src` at the places of an `as_strided` view."""
    if input._layout.repeats:
        input = views.clone(input)
    count = input._storage.layout.spec.nbytes // input.dtype.itemsize
    storage = views.clone(views.as_strided(input, (count,), (1,), 0))
    offset = input._offset if storage_offset is None else storage_offset
    _write("as_strided_scatter", views.as_strided(storage, size, stride, offset), src)
    return views.as_strided(storage, input.shape, input.stride(), input._offset)
