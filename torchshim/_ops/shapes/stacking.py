"""The joins and splits that NumPy names, on top of those in `joining`."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from torchshim._ops.arguments import integers
from torchshim._ops.shapes import joining, views
from torchshim._ops.shapes.reshaping import with_rank
from torchshim._tensor import dtypes
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, host_array


def _parts(name: str, tensors: Sequence[Tensor], rank: int) -> list[Tensor]:
    if not isinstance(tensors, (list, tuple)):
        raise TypeError(f"{name}(): argument 'tensors' must be a sequence of Tensors, not {type(tensors).__name__}")
    if not tensors:
        raise RuntimeError(f"{name} got no tensors to join. Pass at least one.")
    return [with_rank(item, rank) for item in tensors]


@public(TORCH)
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second dimension, or vectors along their only one."""
    parts = _parts("hstack", tensors, 1)
    return joining.cat(parts, int(parts[0].ndim > 1))


@public(TORCH, aliases=("row_stack",))
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the first dimension, with vectors as rows."""
    return joining.cat(_parts("vstack", tensors, 2), 0)


@public(TORCH)
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the third dimension, after `atleast_3d`."""
    return joining.cat(_parts("dstack", tensors, 3), 2)


@public(TORCH)
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """Join along the second dimension, with vectors as columns."""
    parts = _parts("column_stack", tensors, 1)
    return joining.cat([views.unsqueeze(item, 1) if item.ndim == 1 else item for item in parts], 1)


@public(TORCH, TENSOR)
def tensor_split(input: Tensor, indices_or_sections: Any = None, dim: int = 0, *, sections: int | None = None,
                 indices: Sequence[int] | None = None,
                 tensor_indices_or_sections: Tensor | None = None) -> tuple[Tensor, ...]:
    """Views of a number of pieces whose sizes differ by at most one, or of the pieces between some indices."""
    given = [item for item in (indices_or_sections, sections, indices, tensor_indices_or_sections) if item is not None]
    if len(given) != 1:
        raise TypeError("tensor_split() needs either a number of sections or the indices to split at")
    cuts: Any = given[0]
    if not input.ndim:
        raise RuntimeError("tensor_split cannot split a tensor without dimensions. Use reshape(1).")
    if isinstance(cuts, Tensor):
        if cuts.ndim > 1 or cuts.dtype is not dtypes.int64:
            raise RuntimeError(f"tensor_split expected an int64 scalar or vector, but got {cuts.dtype} of shape "
                               f"{list(cuts.shape)}")
        cuts = host_array(cuts, "tensor_split sets a shape").tolist()
    size = input.size(dim)
    if isinstance(cuts, Sequence):
        spans = [range(size)[start:stop] for start, stop in itertools.pairwise((0, *integers((cuts,)), size))]
        if sum(map(len, spans)) == size:
            return joining.split_with_sizes(input, list(map(len, spans)), dim)
        return tuple(views.narrow(input, dim, span.start, len(span)) for span in spans)
    count = operator.index(cuts)
    if count <= 0:
        raise RuntimeError(f"cannot split into {count} sections. Ask for 1 or more.")
    return joining.split_with_sizes(input, [size // count + (place < size % count) for place in range(count)], dim)


def _publish_split(name: str, rank: int, axis: int, where: str) -> None:
    def split(input: Tensor, indices_or_sections: Any = None, *, sections: int | None = None,
              indices: Sequence[int] | None = None) -> tuple[Tensor, ...]:
        if input.ndim < rank:
            raise RuntimeError(f"{name} splits tensors of {rank} or more dimensions, but got a {input.ndim}D one")
        dim = min(axis, input.ndim - 1)
        count = indices_or_sections if sections is None else sections
        if hasattr(count, "__index__") and (not count or input.size(dim) % operator.index(count)):
            raise RuntimeError(f"{name} cannot split dimension {dim}, of size {input.size(dim)}, into {count} equal "
                               "pieces. tensor_split allows unequal ones.")
        return tensor_split(input, indices_or_sections, dim, sections=sections, indices=indices)

    split.__doc__ = f"`tensor_split` along {where}. A number of pieces must divide the size."
    public(TORCH, TENSOR, name=name)(split)


_publish_split("hsplit", 1, 1, "the second dimension, or a vector's only one")
_publish_split("vsplit", 2, 0, "the first dimension")
_publish_split("dsplit", 3, 2, "the third dimension")


@public(TORCH, TENSOR)
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """The same as `split`, whose pieces may always be written to here."""
    return joining.split(input, operator.index(split_size), dim)


@public(TORCH, TENSOR)
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """The same as `split_with_sizes`, whose pieces may always be written to here."""
    return joining.split_with_sizes(input, split_sizes, dim)


@public(TORCH, TENSOR)
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """The same as `chunk`, whose pieces may always be written to here."""
    return joining.chunk(input, chunks, dim)
