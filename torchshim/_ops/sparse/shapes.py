"""Transposing, selecting from and joining sparse tensors. Each result is a copy, but for a compressed transpose."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchshim._ops import creation
from torchshim._ops.arguments import integers, wrap_dims
from torchshim._ops.shapes import joining
from torchshim._ops.sparse import patterns
from torchshim._ops.sparse.entries import REASON, bare, entries_of, is_sparse, pattern_of, rule, stored
from torchshim._ops.sparse.patterns import COO
from torchshim._ops.sparse.tape import Reads, assembled, derived, reduced, rows_of, values_of, zero_rows
from torchshim._ops.sparse.writes import in_place
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor, alias, host_array, wrap_dim


@rule("permute")
def _permute(input: Tensor, *order: Any, dims: Any = None) -> Tensor:
    axes, pattern = wrap_dims(integers(order, dims), input.ndim), pattern_of(input)
    rank = len(pattern.sizes)
    if len(axes) != input.ndim or sorted(axes[:rank]) != list(range(rank)):
        raise RuntimeError(f"a permutation must name each dimension once, and keep the {rank} sparse ones first, but "
                           f"got {list(axes)}")
    values = stored(input) if pattern.layout is COO else entries_of(input).values
    if axes[:rank] == (*range(rank - 2), rank - 1, rank - 2):
        pattern = pattern.transposed
    elif axes[:rank] != tuple(range(rank)):
        if pattern.layout is not COO:
            raise NotImplementedError(f"the batch dimensions of a {pattern.layout} tensor keep their places. Use "
                                      "to_sparse_coo() first.")
        pattern = pattern.coo([pattern.sizes[axis] for axis in axes[:rank]], pattern.coordinates[list(axes[:rank])])
    values, back = values.permute(0, *(axis - rank + 1 for axis in axes[rank:])), np.argsort(axes).tolist()
    return derived(bare(pattern, values), "Permute", (input, lambda grad: grad.permute(back)),
                   reads=Reads.AS_ITS_INPUTS)


@rule("transpose swapaxes swapdims")
def _transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    order, first, second = list(range(input.ndim)), wrap_dim(dim0, input.ndim), wrap_dim(dim1, input.ndim)
    if first != second:
        order[first], order[second] = second, first
    return _permute(input, order)


@rule("t")
def _t(input: Tensor) -> Tensor:
    if input.ndim > 2:
        raise RuntimeError(f"t() takes at most two dimensions, but got the shape {list(input.shape)}")
    return _transpose(input, 0, -1)


rule("Tensor.T")(lambda input: _permute(input, list(reversed(range(input.ndim)))))
rule("Tensor.mT")(lambda input: _transpose(input, -2, -1))
rule("Tensor.H")(lambda input: _t(input).conj())
rule("Tensor.mH adjoint")(lambda input: _transpose(input, -2, -1).conj())
in_place("t_", _t)
in_place("transpose_ swapaxes_ swapdims_", _transpose)


def _coo(name: str, input: Tensor) -> patterns.Pattern:
    if not is_sparse(input) or input.layout is not COO:
        raise (NotImplementedError if name == "index_select" else RuntimeError)(
            f"among sparse tensors {name}() takes only those of torch.sparse_coo, but got {input.layout}. Convert it "
            "with to_sparse_coo().")
    return pattern_of(input)


@rule("unsqueeze")
def _unsqueeze(input: Tensor, dim: int) -> Tensor:
    pattern, axis = _coo("unsqueeze", input), wrap_dim(dim, input.ndim + 1)
    values = stored(input)
    if axis > len(pattern.sizes):
        values = values.unsqueeze(axis - len(pattern.sizes) + 1)
    else:
        pattern = pattern.coo((*pattern.sizes[:axis], 1, *pattern.sizes[axis:]),
                              np.insert(pattern.coordinates, axis, 0, 0))
    return derived(bare(pattern, values), "Unsqueeze", (input, lambda grad: grad.select(axis, 0)),
                   reads=Reads.AS_ITS_INPUTS)


@rule("select select_copy")
def _select(input: Tensor, dim: int, index: int) -> Tensor:
    size, axis, index = input.size(dim), wrap_dim(dim, input.ndim), operator.index(index)
    if not -size <= index < size:
        raise IndexError(f"index {index} is out of range for dimension {axis}, whose size is {size}")
    pattern, values = pattern_of(input), values_of(input)
    rank = len(pattern.sizes)
    if axis >= rank:
        return assembled(pattern, values.select(axis - rank + 1, index), "Select")
    chosen = np.flatnonzero(pattern.coordinates[axis] == index % size)
    values = rows_of(values, pattern, chosen)
    if rank == 1:
        place = pattern.tensor(np.array([index % size]))
        return reduced(input, "Select", alias(values).sum(0, dtype=values.dtype),
                       lambda grad: zero_rows(grad[None], size).index_copy(0, place, grad[None]))
    sizes = (*pattern.sizes[:axis], *pattern.sizes[axis + 1:])
    coordinates = np.delete(pattern.coordinates[:, chosen], axis, 0)
    if pattern.layout is not COO and axis < rank - 2:
        return assembled(patterns.Pattern(pattern.form, sizes, coordinates), values, "Select")
    return assembled(pattern.coo(sizes, coordinates, pattern.layout is not COO), values, "Select")


@rule("unbind")
def _unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(_select(input, dim, index) for index in range(input.size(dim)))


rule("__iter__")(lambda input: (_select(input, 0, index) for index in range(len(input))))


@rule("__getitem__")
def _getitem(input: Tensor, index: Any) -> Tensor:
    items = index if isinstance(index, tuple) else (index,)
    if not is_sparse(input) or not all(
            item is None or item is ... or isinstance(item, slice) and item == slice(None)
            or isinstance(item, (int, np.integer)) and not isinstance(item, bool)
            or isinstance(item, Tensor) and not item.ndim and item.dtype is dtypes.int64 for item in items):
        raise NotImplementedError("the subscript of a sparse tensor takes integers, None, `...` and `:`, and a sparse "
                                  "tensor is no subscript itself. Use index_select() or narrow_copy().")
    spare, dim = input.ndim - sum(item is not None and item is not ... for item in items), 0
    if spare < 0:
        raise IndexError(f"the subscript is too long for a tensor with {input.ndim} dimensions")
    for item in items:
        if item is ...:
            dim, spare = dim + spare, 0
        elif item is None or isinstance(item, slice):
            input, dim = input.unsqueeze(dim) if item is None else input, dim + 1
        else:
            input = input.select(dim, int(item))
    return input


@rule("index_select")
def _index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    pattern, size, axis = _coo("index_select", input), input.size(dim), wrap_dim(dim, input.ndim)
    if index.ndim != 1 or index.dtype not in (dtypes.int64, dtypes.int32):
        raise IndexError(f"index_select() takes a vector of integers, but got {index.dtype}{list(index.shape)}")
    wanted = host_array(index, REASON)
    if wanted.size and not -size <= wanted.min() <= wanted.max() < size:
        raise IndexError(f"the indices from {wanted.min()} to {wanted.max()} do not all lie in dimension {axis}, "
                         f"whose size is {size}")
    wanted, rank = wanted.astype(np.int64) % (size or 1), len(pattern.sizes)
    if axis >= rank:
        return assembled(pattern, values_of(input).index_select(axis - rank + 1, pattern.tensor(wanted)), "IndexSelect")
    places, chosen = patterns.matches(wanted, pattern.coordinates[axis])
    coordinates = pattern.coordinates[:, chosen]
    coordinates[axis] = places
    result = pattern.coo((*pattern.sizes[:axis], len(wanted), *pattern.sizes[axis + 1:]), coordinates)
    return assembled(result, rows_of(values_of(input), pattern, chosen), "IndexSelect")


@rule("narrow_copy")
def _narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    pattern, size, axis = _coo("narrow_copy", input), input.size(dim), wrap_dim(dim, input.ndim)
    if min(start, length) < 0 or start + length > size:
        raise RuntimeError(f"{length} elements from {start} on do not lie in a dimension of size {size}")
    rank = len(pattern.sizes)
    if axis >= rank:
        return assembled(pattern, values_of(input).narrow(axis - rank + 1, start, length), "NarrowCopy")
    chosen = np.flatnonzero((pattern.coordinates[axis] >= start) & (pattern.coordinates[axis] < start + length))
    coordinates = pattern.coordinates[:, chosen]
    coordinates[axis] -= start
    result = pattern.coo((*pattern.sizes[:axis], length, *pattern.sizes[axis + 1:]), coordinates, pattern.coalesced)
    return assembled(result, rows_of(values_of(input), pattern, chosen), "NarrowCopy")


def _padded(values: Tensor, axis: int, before: int, total: int) -> Tensor:
    ends = [creation.zeros((*values.shape[:axis], count, *values.shape[axis + 1:]), dtype=values.dtype,
                           device=values.device) for count in (before, total - before - values.shape[axis])]
    return joining.cat([ends[0], values, ends[1]], axis)


@rule("cat concat concatenate")
def _cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    parts, first = [_coo("cat", item) for item in tensors], tensors[0]
    axis, rank = wrap_dim(dim, first.ndim), len(parts[0].sizes)
    if not first.ndim or len({(len(part.sizes), item.ndim, item.shape[:axis], item.shape[axis + 1:])
                              for item, part in zip(tensors, parts)}) > 1:
        raise RuntimeError(f"cat() needs the same sparse dimensions, and equal sizes but along dimension {axis}, but "
                           f"got {[list(item.shape) for item in tensors]}")
    *starts, total = np.cumsum([0, *(item.shape[axis] for item in tensors)]).tolist()
    coordinates, sizes = np.concatenate([part.coordinates for part in parts], 1), list(parts[0].sizes)
    values = list(map(stored, tensors))
    if axis < rank:
        coordinates[axis] += np.repeat(starts, [part.count for part in parts])
        sizes[axis] = total
    else:
        values = [_padded(item, axis - rank + 1, start, total) for item, start in zip(values, starts)]

    def share(start: int, length: int) -> Any:
        return lambda grad: grad.narrow_copy(axis, start, length)

    return derived(bare(parts[0].coo(sizes, coordinates), joining.cat(values)), "Cat",
                   *((item, share(start, item.shape[axis])) for item, start in zip(tensors, starts)),
                   reads=Reads.AS_ITS_INPUTS)


@rule("stack")
def _stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    return _cat([_unsqueeze(item, dim) for item in tensors], dim)


@rule("vstack row_stack")
def _vstack(tensors: Sequence[Tensor]) -> Tensor:
    return _cat([_getitem(item, (None,) * (2 - item.ndim)) for item in tensors])


@rule("hstack")
def _hstack(tensors: Sequence[Tensor]) -> Tensor:
    return _cat([_getitem(item, (None,) * (1 - item.ndim)) for item in tensors], int(tensors[0].ndim > 1))
