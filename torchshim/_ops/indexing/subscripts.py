"""`tensor[index]`, for reading and for writing."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from torchshim._engine.ir.values import Spec
from torchshim._ops import creation
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.indexing import slice_writes, updates
from torchshim._ops.reductions.axes import require_in_range
from torchshim._ops.shapes import joining, views
from torchshim._tensor import dtypes, mapping, primitives
from torchshim._tensor.aliasing import Place, make_view
from torchshim._tensor.definitions import Array, Operand, Raw, broadcast_shapes
from torchshim._tensor.dispatch import as_number, kernel
from torchshim._tensor.layouts import Layout, contiguous_layout, layout_following
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.storage import writing
from torchshim._tensor.strides import Arguments, like_input
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_MASKS = (dtypes.bool_, dtypes.uint8)
_with_geometry = functools.lru_cache(maxsize=512)(Layout.with_geometry)


def _basic(layout: Layout, steps: Sequence[Any]) -> Place:
    """Apply integers, slices, None and at most one ellipsis. Dimensions beyond the last step stay whole."""
    sizes, old = layout.shape, layout.strides
    shape: list[int] = []
    strides: list[int] = []
    distance = axis = 0
    for step in steps:
        if step is None:
            shape.append(1)
            strides.append(sizes[axis] * old[axis] if axis < len(sizes) else 1)
            continue
        if step is ...:
            end = axis + len(sizes) - (len(steps) - 1 - steps.count(None))
            shape += sizes[axis:end]
            strides += old[axis:end]
            axis = end
            continue
        size, stride = sizes[axis], old[axis]
        if step.__class__ is int:
            if not -size <= step < size:
                raise IndexError(f"dimension {axis} has size {size}, so index {step} is out of bounds")
            distance += step % size * stride
        else:
            start, stop, jump = step.indices(size)
            if jump < 0:
                raise ValueError("a slice of a tensor needs a positive step. Use flip() to reverse a dimension.")
            shape.append((stop - start + jump - 1) // jump if stop > start else 0)
            strides.append(stride * jump)
            distance += start * stride
        axis += 1
    return _with_geometry(layout, (*shape, *sizes[axis:]), (*strides, *old[axis:])), distance


def _check_index_dtype(index: Tensor) -> None:
    if index.dtype not in (dtypes.int64, dtypes.int32, *_MASKS):
        raise IndexError(f"a {index.dtype} tensor cannot be an index. "
                         "Use int64 or int32 for positions, and bool or uint8 for a mask.")


def _entry(item: Any) -> Any:
    """One entry of an index as an int, a bool, a slice, None, an ellipsis or a tensor with dimensions."""
    if item is None or item is ... or item.__class__ in (int, slice, bool):
        return item
    if isinstance(item, (list, tuple, range, np.ndarray)):
        item = creation.tensor(item, device="cpu")
        if item.dtype not in _MASKS and (item.dtype._numpy.kind in "iu" or not item.numel()):
            item = primitives.cast(item, dtypes.int64)
    if isinstance(item, Tensor):
        if item.ndim or item.dtype._numpy.kind not in "iu":
            _check_index_dtype(item)
        return item if item.ndim else (bool if item.dtype in _MASKS else int)(host_array(item, "a 0-d index was read"))
    if isinstance(item, np.bool_):
        return bool(item)
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(f"a tensor cannot be indexed by {type(item).__name__}. "
                     "Use ints, slices, `...`, None, or tensors or lists of integers or bools.")


def _is_mapped_position(item: Any) -> bool:
    """Whether an entry is a 0-d index that differs between the examples of a mapped call, and so cannot be read."""
    return isinstance(item, Tensor) and not item.ndim and item.dtype in (dtypes.int64, dtypes.int32) and bool(
        mapping.levels_of(item))


def _parse(input: Tensor, index: Any) -> tuple[Tensor, dict[int, Tensor]]:
    """The view that the basic entries select, and the index tensor or mask that starts at each of its dimensions."""
    if index.__class__ is list and len(index) < 32 and any(
            item is None or item is ... or isinstance(item, (Tensor, slice, list, tuple, np.ndarray))
            for item in index):
        index = tuple(index)  # as PyTorch still reads a short list of sequences
    given = index if isinstance(index, tuple) else (index,)
    entries = [item if _is_mapped_position(item) else _entry(item) for item in given]
    if any(isinstance(item, Tensor) and item.ndim or item.__class__ is bool for item in entries):
        entries = list(map(_entry, entries))  # beside an index with dimensions, a 0-d one must select as an int does
    widths = [0 if item is None or item is ... or item.__class__ is bool
              else item.ndim if isinstance(item, Tensor) and item.dtype in _MASKS else 1 for item in entries]
    spare = len(input._layout.shape) - sum(widths)
    if spare < 0:
        raise IndexError(f"the subscript indexes more dimensions than the {input.ndim} that the tensor has")
    steps: list[Any] = []
    new: list[Any]
    advanced, dim = {}, 0
    for item, width in zip(entries, widths):
        if item is ...:
            width, spare, new = spare, 0, [slice(None)] * spare
        elif item.__class__ is bool:
            advanced[dim], width, new = wrap_host(np.zeros(int(item), np.int64)), 1, [None]
        elif isinstance(item, Tensor):
            advanced[dim], new = item, [slice(None)] * width
        else:
            width, new = int(item.__class__ is not int), [item]
        steps += new
        dim += width
    if advanced and all(step == slice(None) for step in steps):
        return input, advanced
    return make_view(input, "Slice", _basic, steps), advanced


def _check_mask(view: Tensor, dim: int, mask: Tensor) -> None:
    if mask.shape != view.shape[dim:dim + mask.ndim]:
        raise IndexError(f"a mask of shape {list(mask.shape)} does not fit a tensor of shape {list(view.shape)} from "
                         f"dimension {dim} on. Their sizes must be equal there.")


def _positions(view: Tensor, advanced: dict[int, Tensor]) -> tuple[list[Tensor], tuple[int, ...]]:
    """Integer index tensors on the view's device, and the dimension of each."""
    found: dict[int, Tensor] = {}
    device = view._layout.spec.device
    for dim, item in advanced.items():
        if item.dtype in _MASKS:
            _check_mask(view, dim, item)
            rows = np.nonzero(host_array(item, "a mask sets a shape"))
            found.update(enumerate((wrap_host(np.ascontiguousarray(row), device) for row in rows), dim))
        else:
            found[dim] = primitives.move(item, device)
    return list(found.values()), tuple(found)


def _places(input: Array, indices: Sequence[Array], dims: Sequence[int]) -> updates.Places:
    """The places that index tensors name, after the checks."""
    try:
        shape = broadcast_shapes([index.shape for index in indices])
    except RuntimeError:
        raise IndexError("the index tensors do not broadcast to one shape: they have "
                         + ", ".join(str(list(index.shape)) for index in indices)) from None
    places: list[Any] = [None] * input.ndim
    for dim, index in zip(dims, indices):
        used = jnp.broadcast_to(index, shape) if 0 in shape else index
        places[dim] = require_in_range(used, input.shape[dim], dim, IndexError, True)
    return places


def _indexed_strides(spec: Spec, arguments: Arguments) -> Layout:
    """As an elementwise result of the input, which has no stride along the indices' axes, and of the indices."""
    input, indices, dims = arguments["input"], arguments["indices"], arguments["dims"]
    if input.contiguous and all(index.contiguous for index in indices):
        return contiguous_layout(spec)
    rest = [axis for axis in range(len(input.shape)) if axis not in dims]
    first, count = dims[0] if dims[-1] - dims[0] < len(dims) else 0, len(spec.shape) - len(rest)
    strides, after = [input.strides[axis] for axis in rest], len(rest) - first
    return layout_following(spec, [
        input.with_geometry(spec.shape, (*strides[:first], *[0] * count, *strides[first:])),
        *(index.with_geometry(index.shape + (1,) * after, index.strides + (1,) * after) for index in indices)])


@kernel(EXACT, strides=_indexed_strides)
def _index(input: Array, indices: Sequence[Raw], dims: Sequence[int]) -> Array:
    return updates.read(input, _places(input, indices, dims))


@kernel(EXACT, strides=like_input)
def _index_put(input: Array, indices: Sequence[Raw], values: Operand, dims: Sequence[int], accumulate: bool) -> Array:
    places = _places(input, indices, dims)
    shape = updates.read(input, places).shape
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = values[0]
    if values.ndim > len(shape) or any(size not in (1, whole) for size, whole in zip(values.shape[::-1], shape[::-1])):
        raise RuntimeError(f"values of shape {list(values.shape)} do not broadcast to {list(shape)}, "
                           "the shape that the subscript selects")
    return (updates.add_at if accumulate else updates.overwrite)(input, places, jnp.broadcast_to(values, shape))


@kernel(EXACT, elementwise=True, strides=like_input)
def _masked_fill(input: Array, mask: Raw, value: Operand) -> Array:
    return jnp.where(mask, value, input)


@public(TENSOR, name="__getitem__")
def getitem(input: Tensor, index: Any) -> Tensor:
    """A view for integers, slices, None and an ellipsis; a copy once a tensor, a list or a mask takes part."""
    if index.__class__ is int:
        return views.select(input, 0, index)
    steps = index if index.__class__ is tuple else (index,)
    spare, ellipses = len(input._layout.shape), 0
    for step in steps:
        if step.__class__ is slice or step.__class__ is int:
            spare -= 1
        elif step is ...:
            ellipses += 1
        elif step is not None:
            break
    else:
        if spare >= 0 and ellipses <= 1:
            return make_view(input, "Slice", _basic, steps)
    if index.__class__ is Tensor and index._layout.dtype is dtypes.int64 and index._layout.shape and spare:
        return _index(input, [primitives.move(index, input._layout.spec.device)], (0,))
    view, advanced = _parse(input, index)
    return _index(view, *_positions(view, advanced)) if advanced else view


def _fills(advanced: dict[int, Tensor], values: Tensor, accumulate: bool) -> bool:
    """Whether one value is written under one mask, which needs no read of the mask."""
    return len(advanced) == 1 and [*advanced.values()][0].dtype in _MASKS and values.numel() == 1 and not accumulate


def _put(view: Tensor, advanced: dict[int, Tensor], values: Tensor, accumulate: bool) -> Tensor:
    if _fills(advanced, values, accumulate):
        ((dim, mask),) = advanced.items()
        _check_mask(view, dim, mask)
        mask = views.reshape(mask, (*mask.shape, *[1] * (view.ndim - dim - mask.ndim)))
        return _masked_fill(view, primitives.move(mask, view._layout.spec.device),
                            primitives.cast(views.reshape(values, ()), view.dtype))
    if values.dtype is not view.dtype:
        raise RuntimeError(f"an indexed write cannot put {values.dtype} values into a {view.dtype} tensor. "
                           f"Convert them with .to({view.dtype}).")
    indices, dims = _positions(view, advanced)
    return _index_put(view, indices, values, dims, accumulate)


def _put_in_place(view: Tensor, advanced: dict[int, Tensor], values: Tensor, accumulate: bool) -> None:
    if _fills(advanced, values, accumulate):
        ((dim, index),) = advanced.items()
        _check_mask(view, dim, index)
        write: Any = slice_writes.under_mask
    else:
        indices, dims = _positions(view, advanced)
        advanced, dim = dict(zip(dims, indices)), max(dims, key=view._layout.shape.__getitem__)
        write = slice_writes.at_indices
    with writing:
        if not write(view, dim, advanced[dim], [values, *advanced.values()],
                     lambda part, local: _put(part, {**advanced, dim: local}, values, accumulate)):
            primitives.update(_put, view, advanced, values, accumulate)


@public(TENSOR, name="__setitem__")
def setitem(input: Tensor, index: Any, value: Any) -> None:
    """Write a number, or a tensor that broadcasts, into the elements that `index` selects."""
    view, advanced = _parse(input, index)
    if not isinstance(value, Tensor):
        if as_number(value) is None:
            raise TypeError(f"can't assign a {type(value).__name__} to a tensor; convert it with torch.as_tensor()")
        value = creation.scalar_like(input, value)
    if advanced:
        values = primitives.move(value, view._layout.spec.device) if value.ndim else value
        _put_in_place(view, advanced, values, False)
    elif not value.ndim:
        creation.fill_(view, value)
    else:
        while value.ndim > view.ndim and value.shape[0] == 1:
            value = views.select(value, 0, 0)
        primitives.copy_into(view, value if value.shape == view.shape else views.expand(value, view.shape))


def _listed(input: Tensor, indices: Sequence[Tensor]) -> tuple[Tensor, dict[int, Tensor]]:
    """As `_parse`, for the index tensors of `index_put`."""
    if not indices:
        raise RuntimeError("index_put needs at least one index tensor")
    view, advanced, dim = input, {}, 0
    for item in indices:
        _check_index_dtype(expect_tensor("index_put", item))
        if item.dtype in _MASKS and not item.ndim and dim <= view.ndim:  # it selects from a new dimension
            view, item = views.unsqueeze(view, dim), views.unsqueeze(item, 0)
        advanced[dim] = item
        dim += item.ndim if item.dtype in _MASKS else 1
    if dim > view.ndim or len(indices) > input.ndim:
        raise IndexError(f"the subscript indexes more dimensions than the {input.ndim} that the tensor has")
    return view, advanced


@public(TORCH, TENSOR, autocast="widest")
def index_put(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy with `values` written at, or added to, the places that the index tensors give."""
    view, advanced = _listed(input, indices)
    result = _put(view, advanced, expect_tensor("index_put", values), accumulate)
    return result if view is input else views.reshape(result, input.shape)


@public(TORCH, TENSOR)
def index_put_(input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """The in-place form of `index_put`."""
    _put_in_place(*_listed(input, indices), expect_tensor("index_put", values), accumulate)
    return input


@public(TENSOR, name="__delitem__")
def _delete(input: Tensor, index: Any) -> None:
    """Raises, since a tensor cannot shrink."""
    raise TypeError(f"{type(input).__name__} does not support deleting items ({index!r}); select those to keep")


@public(TENSOR, name="__iter__")
def _iterate(input: Tensor) -> Iterator[Tensor]:
    """The views along the first dimension."""
    if not input.ndim:
        raise TypeError("a tensor without dimensions has no rows to iterate over. Use item(), or reshape(1).")
    return iter(joining.unbind(input))
