"""Views: new sizes and strides on the same storage. Nothing here computes, or traces."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

from torchshim._catalog.records import common
from torchshim._engine.ir.values import Shape, spec_of
from torchshim._ops.arguments import integers, wrap_dims
from torchshim._tensor import dtypes, layouts, memory, primitives
from torchshim._tensor.aliasing import Place, Regather, count_write, edge_of, make_view, place_of, view_at
from torchshim._tensor.layouts import Layout, layout_in_format, layout_of
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.publish import TENSOR, TORCH, attribute, export, public
from torchshim._tensor.tensor import Tensor, alias, wrap_dim

common(TORCH, "Results have the strides of PyTorch's on the CPU. The exceptions are contiguous results of `fft`, "
       "`stft`, `kron`, `quantile`, `unique`, `unravel_index`, `einsum` of three or more operands, and "
       "`linalg`'s `ldl_*`, `lstsq`, `matrix_power` and `tensorinv`; `ldexp`; and small 3D convolutions. There `view` "
       "may raise, or `reshape` copy, on one side only.")

_geometry = functools.lru_cache(maxsize=512)


@_geometry
def _resolved(size: int, shape: Shape) -> Shape:
    """`shape` with its -1 worked out."""
    if shape.count(-1) > 1 or min(shape, default=0) < -1:
        raise RuntimeError(f"invalid shape {list(shape)}: one size may be -1, and the others are 0 or more")
    known = math.prod(item for item in shape if item != -1)
    if -1 in shape and not known and not size:
        raise RuntimeError(f"any size would do for the -1 in {list(shape)}, since the tensor is empty. "
                           "Write the size out.")
    result = tuple(size // (known or 1) if item == -1 else item for item in shape)
    if math.prod(result) != size:
        raise RuntimeError(f"{size} elements cannot be arranged in the shape {list(shape)}")
    return result


@_geometry
def _reshaped(layout: Layout, shape: Shape) -> Any:
    """The place of a reshaped view, or None where the strides allow none."""
    if layout.contiguous:
        return layout.with_geometry(shape, layouts.strides_in_order(shape, range(len(shape)))), 0
    runs: list[list[int]] = []  # [count, stride] of each stretch with even steps, innermost first
    for size, stride in reversed(list(zip(layout.shape, layout.strides))):
        if size > 1 and runs and runs[-1][0] * runs[-1][1] == stride:
            runs[-1][0] *= size
        elif size > 1:
            runs.append([size, stride])
    strides, (left, step) = [], runs.pop(0)
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, step = runs.pop(0)
        if left % size:
            return None
        strides.append(step)
        left, step = left // size, step * size
    return layout.with_geometry(shape, strides[::-1]), 0


@public(TENSOR)
def view(input: Tensor, *shape: Any, size: Any = None, dtype: Any = None) -> Tensor:
    """The same elements in another shape, or the same bytes as another dtype."""
    if dtype is not None or shape and isinstance(shape[0], dtypes.dtype):
        return _view_bytes(input, dtypes.as_dtype(dtype or shape[0]))
    wanted = _resolved(input._layout.spec.size, integers(shape, size))
    if not input._layout.contiguous and _reshaped(input._layout, wanted) is None:
        raise RuntimeError(f"a tensor of shape {list(input.shape)} and strides {list(input._layout.strides)} cannot be "
                           f"viewed as {list(wanted)} without a copy. Use .reshape() instead.")
    return make_view(input, "View", _reshaped, wanted)


def _view_bytes(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    layout, old, new = input._layout, input.dtype.itemsize, dtype.itemsize
    if layout.sign and dtype is not layout.dtype:
        raise RuntimeError(f"cannot view the bytes of a {layout.sign} view as {dtype}; clone() it first")
    shape, strides = list(layout.shape), list(layout.strides)
    if old != new:
        counts = (shape[-1], input._offset, *strides[:-1]) if shape else ()
        if not shape or strides[-1] != 1 or any(count * old % new for count in counts):
            raise RuntimeError(f"cannot view {input.dtype} as {dtype}: the last dimension must have stride 1, and it, "
                               f"the other strides and the offset must come to whole elements of {new} bytes")
        shape[-1], strides[:-1] = shape[-1] * old // new, [stride * old // new for stride in strides[:-1]]
    result = alias(input)
    spec = spec_of(tuple(shape), dtype._numpy, layout.spec.device)
    result._layout = layout_of(spec, tuple(strides)).with_sign(layout.sign)
    result._offset = input._offset * old // new
    memory.fit(result._storage, result._layout, result._offset)
    return result


def view_in_storage(input: Tensor, layout: Layout, offset: int, name: str) -> Tensor:
    """A view given by its place in the storage, as `as_strided` and the parts of a complex tensor are."""
    result = view_at(input, layout, offset)
    if result._edge is not None and mode.grad:
        source = input if input._layout.dense or input._view is None else input._view.base
        result._edge = (Regather(edge_of(source), (layout, offset), place_of(source), name), 0)
    return result


@public(TORCH, TENSOR)
def reshape(input: Tensor, *sizes: Any, shape: Any = None) -> Tensor:
    """The same elements in another shape: a view where the strides allow it, else a copy."""
    wanted = _resolved(input._layout.spec.size, integers(sizes, shape))
    if not input._layout.contiguous and _reshaped(input._layout, wanted) is None:
        input = contiguous(input)
    return make_view(input, "View", _reshaped, wanted)


@public(TENSOR)
def view_as(input: Tensor, other: Tensor) -> Tensor:
    """A view in the shape of `other`."""
    return view(input, other.shape)


@public(TENSOR)
def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor in the shape of `other`."""
    return reshape(input, other.shape)


@public(TORCH, TENSOR)
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the dimensions from `start_dim` to `end_dim` into one."""
    shape = input._layout.shape
    start, end = wrap_dim(start_dim, len(shape)), wrap_dim(end_dim, len(shape))
    if start > end:
        raise RuntimeError(f"flatten() got start_dim={start} and end_dim={end}. Give the earlier one first.")
    if shape and start == end:
        return input
    return reshape(input, (*shape[:start], math.prod(shape[start:end + 1]), *shape[end + 1:]))


@public(TORCH, TENSOR)
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    shape, dim = input._layout.shape, wrap_dim(dim, input.ndim)
    if not sizes or not shape:
        raise RuntimeError("unflatten needs a dimension to split, and one or more sizes to split it into")
    return view(input, (*shape[:dim], *_resolved(shape[dim], integers((sizes,))), *shape[dim + 1:]))


@_geometry
def _picked(layout: Layout, axes: Shape) -> Place:
    return layout.with_geometry(map(layout.shape.__getitem__, axes), map(layout.strides.__getitem__, axes)), 0


@_geometry
def _permutation(axes: Shape) -> Shape:
    return wrap_dims(axes, len(axes))


@public(TORCH, TENSOR)
def permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    """A view with the dimensions in another order."""
    axes = integers(order, dims)
    if len(axes) != len(input._layout.shape):
        raise RuntimeError(f"permute: the tensor has {input.ndim} dimensions, but {list(axes)} has {len(axes)}")
    return make_view(input, "Permute", _picked, _permutation(axes))


@_geometry
def _swapped(layout: Layout, first: int, second: int) -> Place:
    rank = len(layout.shape)
    swap = {wrap_dim(first, rank): wrap_dim(second, rank), wrap_dim(second, rank): wrap_dim(first, rank)}
    return _picked(layout, tuple(swap.get(axis, axis) for axis in range(rank)))


@public(TORCH, TENSOR, aliases=("swapdims",))
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    return make_view(input, "Transpose", _swapped, operator.index(dim0), operator.index(dim1))


@public(TORCH, TENSOR)
def t(input: Tensor) -> Tensor:
    """The transpose of a matrix. A vector or a scalar stays as it is."""
    if input.ndim > 2:
        raise RuntimeError(f"t() transposes one matrix, but this tensor is {input.ndim}D. Use .mT or transpose().")
    return make_view(input, "T", _swapped, 0, -1)


def _reversed_dims(input: Tensor) -> Tensor:
    """A view with all dimensions in reverse order."""
    return permute(input, range(input.ndim)[::-1])


def _matrix_transpose(input: Tensor) -> Tensor:
    """A view with the last two dimensions swapped."""
    if input.ndim == 1:
        raise RuntimeError(".mT swaps the last two dimensions, but this tensor has one. Use unsqueeze() first.")
    return transpose(input, -2, -1) if input.ndim else input


attribute(_reversed_dims, name="T")
attribute(_matrix_transpose, name="mT")


@public(TORCH, TENSOR)
def squeeze(input: Tensor, *dims: Any, dim: Any = None) -> Tensor:
    """A view without the dimensions of size one, or without those of them that are named."""
    shape = input._layout.shape
    named = wrap_dims(integers(dims, dim), len(shape)) if dims or dim is not None else range(len(shape))
    kept = tuple(axis for axis, size in enumerate(shape) if size != 1 or axis not in named)
    return make_view(input, "Squeeze", _picked, kept)


@_geometry
def _unsqueezed(layout: Layout, dim: int) -> Place:
    shape, strides, dim = layout.shape, layout.strides, wrap_dim(dim, len(layout.shape) + 1)
    stride = shape[dim] * strides[dim] if dim < len(shape) else 1
    return layout.with_geometry((*shape[:dim], 1, *shape[dim:]), (*strides[:dim], stride, *strides[dim:])), 0


@public(TORCH, TENSOR)
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size one."""
    return make_view(input, "Unsqueeze", _unsqueezed, operator.index(dim))


@_geometry
def _expanded(layout: Layout, sizes: Shape) -> Place:
    extra = len(sizes) - len(layout.shape)
    if extra < 0 or min(sizes[:extra], default=0) < 0:
        raise RuntimeError(f"cannot expand a tensor of shape {list(layout.shape)} to {list(sizes)}: give a size for "
                           "every dimension, and no -1 for a new one")
    shape, strides = list(sizes), [0] * len(sizes)
    for axis in reversed(range(len(sizes))):
        size, stride = (layout.shape[axis - extra], layout.strides[axis - extra]) if axis >= extra else (
            1, shape[axis + 1] * strides[axis + 1] if layout.shape else 0)
        if sizes[axis] in (-1, size):
            shape[axis], strides[axis] = size, stride
        elif size != 1 or sizes[axis] < 0:
            raise RuntimeError(f"cannot expand {list(layout.shape)} to {list(sizes)}: dimension {axis} would go from "
                               f"{size} to {sizes[axis]}, and only a size of 1 can grow. Use repeat() to tile.")
    return layout.with_geometry(shape, strides), 0


@public(TENSOR)
def expand(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """A view in which dimensions of size one repeat. -1 keeps a size."""
    return make_view(input, "Expand", _expanded, integers(sizes, size))


@public(TENSOR)
def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """A view expanded to the shape of `other`."""
    return expand(input, other.shape)


@_geometry
def _without(layout: Layout, dim: int) -> Layout:
    return _picked(layout, tuple(axis for axis in range(len(layout.shape)) if axis != dim))[0]


def _selected(layout: Layout, dim: int, index: int) -> Place:
    return _without(layout, dim), index * layout.strides[dim]


@public(TORCH, TENSOR)
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at one index of a dimension, which is dropped."""
    shape, index = input._layout.shape, operator.index(index)
    if not shape:
        raise IndexError("a tensor without dimensions cannot be indexed. Read its value with item().")
    if dim.__class__ is not int or not 0 <= dim < len(shape):
        dim = wrap_dim(dim, len(shape))
    if not -shape[dim] <= index < shape[dim]:
        raise IndexError(f"dimension {dim} has size {shape[dim]}, so index {index} is out of bounds")
    return make_view(input, "Select", _selected, dim, index % shape[dim])


@_geometry
def _shortened(layout: Layout, dim: int, length: int) -> Layout:
    return layout.with_geometry((*layout.shape[:dim], length, *layout.shape[dim + 1:]), layout.strides)


def _narrowed(layout: Layout, dim: int, start: int, length: int) -> Place:
    return _shortened(layout, dim, length), start * layout.strides[dim]


@public(TORCH, TENSOR)
def narrow(input: Tensor, dim: int, start: Any, length: int) -> Tensor:
    """The view of `length` indices of a dimension, from `start`."""
    if not input.ndim:
        raise RuntimeError("narrow() needs a dimension to narrow, but this tensor has none. Use reshape(1).")
    if isinstance(start, Tensor) and (start.ndim or start.dtype._numpy.kind not in "iu"):
        raise RuntimeError(f"narrow(): start must be a 0-dim integral Tensor, not {start.dtype}{list(start.shape)}")
    dim, start, length = wrap_dim(dim, input.ndim), operator.index(start), operator.index(length)
    size = input._layout.shape[dim]
    if not -size <= start <= size:
        raise IndexError(f"narrow(): in a dimension of size {size}, start lies from {-size} to {size}, but is {start}")
    start += size * (start < 0)
    if not 0 <= length <= size - start:
        raise RuntimeError(f"narrow(): start ({start}) + length ({length}) must lie within the size ({size})")
    return make_view(input, "Slice", _narrowed, dim, start, length)


def pieces(input: Tensor, dim: int, sizes: Shape) -> list[Tensor]:
    """Consecutive views along a dimension, which the caller has checked and puts on the tape."""
    layout, offset, found = input._layout, input._offset, []
    for size in sizes:
        found.append(view_at(input, _shortened(layout, dim, size), offset))
        offset += size * layout.strides[dim]
    return found


def _diagonal(layout: Layout, offset: int, first: int, second: int) -> Place:
    shape, strides = layout.shape, layout.strides
    length = max(0, min(shape[first] + min(offset, 0), shape[second] - max(offset, 0)))
    rest = [axis for axis in range(len(shape)) if axis not in (first, second)]
    result = layout.with_geometry([*(shape[axis] for axis in rest), length],
                                  [*(strides[axis] for axis in rest), strides[first] + strides[second]])
    return result, length and (offset * strides[second] if offset >= 0 else -offset * strides[first])


@public(TORCH, TENSOR)
def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two dimensions, as the last dimension."""
    first, second = wrap_dim(dim1, input.ndim), wrap_dim(dim2, input.ndim)
    if first == second:
        raise RuntimeError("a diagonal runs along two different dimensions, "
                           f"but dim1={dim1} and dim2={dim2} are the same one")
    return make_view(input, "Diagonal", _diagonal, operator.index(offset), first, second)


def _unfolded(layout: Layout, dim: int, size: int, step: int) -> Place:
    if not layout.shape:
        return layout.with_geometry([size], [1]), 0
    shape, strides = list(layout.shape), list(layout.strides)
    shape[dim], strides[dim] = (shape[dim] - size) // step + 1, strides[dim] * step
    return layout.with_geometry([*shape, size], [*strides, layout.strides[dim]]), 0


@public(TENSOR)
def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """A view of the windows of `size` elements, `step` apart, along a dimension."""
    dim = wrap_dim(dimension, input.ndim)
    available = input.shape[dim] if input.ndim else 1
    if not 0 <= size <= available or step <= 0:
        raise RuntimeError(f"unfold: size ({size}) must lie in [0, {available}], and step ({step}) must be positive")
    return make_view(input, "Unfold", _unfolded, dim, operator.index(size), operator.index(step))


@public(TORCH, TENSOR)
def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """Any view of the tensor's storage."""
    shape, strides = integers((size,)), integers((stride,))
    offset = input._offset if storage_offset is None else operator.index(storage_offset)
    if len(shape) != len(strides) or min((*shape, *strides, offset)) < 0:
        raise RuntimeError(f"as_strided needs as many strides as sizes, and none negative, but got sizes "
                           f"{list(shape)}, strides {list(strides)} and offset {offset}")
    layout = input._layout.with_geometry(shape, strides)
    if layout.span:
        input._storage.check_bounds(layout, offset)
    return view_in_storage(input, layout, offset, "AsStrided")


def publish_in_place(function: Any, name: str, *namespaces: str) -> None:
    """Publish `name_`, which turns the tensor itself into the view."""

    @functools.wraps(function)
    def reshape_in_place(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        leaf = edge_of(input) is not None and input._edge[0] is input._leaf  # type: ignore[index]
        if leaf and mode.grad:
            raise RuntimeError("autograd cannot follow an in-place change to a leaf that requires grad. "
                               "Do it under torch.no_grad(), or on a clone().")
        with grad_enabled(True):  # the history must come to describe the new shape, whatever the mode
            result = function(input, *args, **kwargs)
        input._layout, input._offset = result._layout, result._offset
        count_write(input)
        if leaf:
            input._leaf.layouts = (input._layout,)
        else:
            input._edge = result._edge
        return input

    reshape_in_place.__doc__ = f"The in-place form of `{name}`."
    public(TENSOR, *namespaces, name=f"{name}_")(reshape_in_place)


for _name, _function in {"squeeze": squeeze, "unsqueeze": unsqueeze, "transpose": transpose, "swapdims": transpose,
                         "t": t}.items():
    publish_in_place(_function, _name)
publish_in_place(as_strided, "as_strided", TORCH)


@public(TENSOR)
def is_contiguous(input: Tensor, memory_format: layouts.memory_format = layouts.contiguous_format) -> bool:
    """Whether the elements lie densely, in the order of the given format."""
    layout = input._layout
    if memory_format in (layouts.contiguous_format, layouts.preserve_format):
        return layout.contiguous
    rank = 4 if memory_format is layouts.channels_last else 5
    return len(layout.shape) == rank and layout.dense and (
        layout.order == layout_in_format(layout.spec, memory_format, layout).order)


@public(TENSOR)
def contiguous(input: Tensor, memory_format: layouts.memory_format = layouts.contiguous_format) -> Tensor:
    """The tensor itself if it is contiguous in the given format, else a copy that is."""
    if input._layout.contiguous if memory_format is layouts.contiguous_format else is_contiguous(input, memory_format):
        return input
    return clone(input, memory_format=memory_format)


@public(TORCH, TENSOR)
def clone(input: Tensor, *, memory_format: layouts.memory_format | None = None) -> Tensor:
    """A copy with its own storage."""
    return primitives.copy_as(input, layout_in_format(input._layout.spec, memory_format, input._layout))


for _item in (layouts.strided, layouts.contiguous_format, layouts.preserve_format, layouts.channels_last,
              layouts.channels_last_3d):
    export(TORCH, _item._name, _item)
export(TORCH, "legacy_contiguous_format", layouts.contiguous_format)
