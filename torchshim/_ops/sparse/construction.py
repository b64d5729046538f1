"""Making sparse tensors from indices and values."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchshim import _deferred
from torchshim._engine.ir.values import Shape
from torchshim._ops import creation
from torchshim._ops.arguments import new_shape
from torchshim._ops.sparse import patterns
from torchshim._ops.sparse.entries import REASON, SPARSE, bare, entries_of, is_sparse, pattern_of, rule
from torchshim._ops.sparse.patterns import BLOCKED, COO, CSC, CSR, INDEX_NAMES, Form, Pattern
from torchshim._ops.sparse.tape import assembled, rows_of, stored
from torchshim._tensor import devices, dtypes, layouts
from torchshim._tensor.layouts import Layout
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_CHECKED = "Indices are read on the host, and one out of range always raises."


class Invariants:
    """Whether a constructor also checks that indices are in order, unless it is told."""

    checked = False


def known_layout(layout: Any) -> layouts.layout:
    """A sparse layout of single elements."""
    if layout not in INDEX_NAMES:
        raise (NotImplementedError if isinstance(layout, layouts.layout) else TypeError)(
            f"this takes the layout torch.sparse_coo, torch.sparse_csr or torch.sparse_csc, not {layout!r}")
    return layout


def without_entries(layout: layouts.layout, dense: Layout, sparse_dim: int | None = None) -> Tensor:
    """A sparse tensor of zeros, with the shape, dtype and device of a dense layout."""
    shape, rank = dense.shape, len(dense.shape) if sparse_dim is None else sparse_dim
    if known_layout(layout) is not COO and rank < 2:
        raise RuntimeError(f"a {layout} tensor has at least two dimensions, but got the size {list(shape)}")
    return bare(Pattern.empty(Form(layout, dense.spec.device), shape[:rank]),
                creation.zeros((0, *shape[rank:]), dtype=dense.dtype, device=dense.spec.device))


def zeros(shape: Shape, like: Tensor | None, requires_grad: bool, layout: Any, **options: Any) -> Tensor:
    """What a factory of zeros makes for a sparse layout."""
    empty = creation.new_layout((), like=like, **options)
    rank = len(pattern_of(like).sizes) if like is not None and is_sparse(like) and like.shape == shape else None
    return creation.finish(without_entries(layout, empty.with_geometry(shape, [0] * len(shape)), rank), requires_grad)


def _like(input: Tensor, shape: Shape, layout: Any, requires_grad: bool, options: dict[str, Any]) -> Tensor:
    if options.pop("memory_format", None) not in (None, layouts.preserve_format):
        raise RuntimeError("a sparse tensor has no strides, so it takes no memory format")
    if layout is layouts.strided:
        options.update(dtype=options.get("dtype") or input.dtype, device=devices.resolve(
            options.get("device"), input._layout.spec.device))
        return creation.zeros(shape, requires_grad=requires_grad, **options)
    return zeros(shape, input, requires_grad, layout or input.layout, **options)


@rule("zeros_like")
def zeros_like(input: Tensor, *, layout: Any = None, requires_grad: bool = False, **options: Any) -> Tensor:
    """A tensor without entries."""
    return _like(input, input._layout.shape, layout, requires_grad, options)


@rule("new_zeros new_empty")
def _new_zeros(input: Tensor, *sizes: Any, size: Any = None, layout: Any = None, requires_grad: bool = False,
               **options: Any) -> Tensor:
    return _like(input, new_shape(sizes, size), layout, requires_grad, options)


@rule("empty_like")
def _empty_like(input: Tensor, *, requires_grad: bool = False, **options: Any) -> Tensor:
    """A compressed layout keeps its pattern."""
    result, old = zeros_like(input, **options), pattern_of(input)
    if old.layout is not COO and result.layout is old.layout and not (result.is_meta or input.is_meta):
        result = bare(Pattern(old.form._replace(device=result._layout.spec.device), old.sizes, old.coordinates),
                      creation.zeros(stored(input).shape, dtype=result.dtype, device=result.device))
    return creation.finish(result, requires_grad)


def _dense(data: Any, dtype: Any, device: Any) -> Tensor:
    return data.to(device=device, dtype=dtype) if isinstance(data, Tensor) else creation.as_tensor(data, dtype, device)


def _host_indices(tensor: Tensor) -> np.ndarray:
    if tensor.is_meta:
        raise RuntimeError("indices on the meta device have no values, so they give no sparse tensor. Pass only a "
                           "size, or move the finished tensor there.")
    return host_array(tensor, REASON)


def _finished(form: Form, shape: Shape, indices: Sequence[Tensor], values: Tensor, coalesced: bool,
              checked: bool | None) -> Tensor:
    """`values` has one row for each entry."""
    rank = len(shape) - (values.ndim - 1)
    pattern = patterns.from_indices(form, shape[:rank], list(map(_host_indices, indices)), coalesced)
    if Invariants.checked if checked is None else checked:
        pattern.check_order()
    result = assembled(pattern, values, "SparseCooTensorWithDimsAndTensors" if form.layout is COO
                       else "SparseCompressedTensor")
    entries_of(result).show(indices)
    return result


@public(TORCH, differences=_CHECKED)
def sparse_coo_tensor(indices: Any = None, values: Any = None, size: Sequence[int] | None = None, *, dtype: Any = None,
                      device: Any = None, pin_memory: bool = False, requires_grad: bool = False,
                      check_invariants: bool | None = None, is_coalesced: bool | None = None) -> Tensor:
    """A tensor with `values[k]` at the place `indices[:, k]`, on the memory of both. Values at one place add up."""
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("sparse_coo_tensor() takes indices with values, or only a size")
        return zeros(new_shape((indices if size is None else size,)), None, requires_grad, COO, dtype=dtype,
                     device=device, pin_memory=pin_memory)
    values = _dense(values, dtype, device)
    indices = _dense(indices, dtypes.int64, values.device)
    values = values if values.ndim else values.unsqueeze(0)
    if indices.ndim != 2 or indices.shape[1] != len(values):
        raise RuntimeError(f"the indices need a row for each sparse dimension and a column for each of the "
                           f"{len(values)} values, but have the shape {list(indices.shape)}")
    if size is None:
        size = (*(_host_indices(indices).max(1, initial=-1) + 1).tolist(), *values.shape[1:])
    shape = new_shape((size,))
    if len(shape) < len(indices) or shape[len(indices):] != values.shape[1:]:
        raise RuntimeError(f"the size {list(shape)} must have {len(indices)} sparse dimensions, one for each row of "
                           f"the indices, and then the shape of one value, {list(values.shape[1:])}")
    form = Form(COO, values._layout.spec.device)
    return creation.finish(_finished(form, shape, [indices], values, bool(is_coalesced), check_invariants),
                           requires_grad)


@public(TORCH, differences=_CHECKED)
def sparse_compressed_tensor(compressed_indices: Any, plain_indices: Any, values: Any,
                             size: Sequence[int] | None = None, *, dtype: Any = None, layout: Any = None,
                             device: Any = None, pin_memory: bool = False, requires_grad: bool = False,
                             check_invariants: bool | None = None) -> Tensor:
    """A tensor in a compressed `layout`. Row or column k has the entries from `compressed_indices[k]` to the next."""
    del pin_memory
    if layout in BLOCKED:
        return creation.finish(_deferred.module("_ops.sparse.blocks").from_parts(
            (compressed_indices, plain_indices), _dense(values, dtype, device), size, layout, check_invariants),
                               requires_grad)
    if layout in (None, COO, layouts.strided):
        raise RuntimeError(f"sparse_compressed_tensor() needs a compressed layout, but got {layout}")
    names, values = INDEX_NAMES[known_layout(layout)], _dense(values, dtype, device)
    pointers, plain = (_dense(item, None if hasattr(item, "dtype") else dtypes.int64, values.device)
                       for item in (compressed_indices, plain_indices))
    if pointers.dtype is not plain.dtype or plain.dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(f"{' and '.join(names)} must both be int64 or both int32, but are {pointers.dtype} and "
                           f"{plain.dtype}")
    if not plain.ndim or pointers.ndim != plain.ndim or values.shape[:plain.ndim] != plain.shape:
        raise RuntimeError(f"the values must start with the shape of {names[1]}, and {names[0]} have as many "
                           f"dimensions as those, but the shapes are {list(values.shape)}, {list(plain.shape)} and "
                           f"{list(pointers.shape)}")
    inner = values.shape[plain.ndim:]
    if size is None:
        matrix = (pointers.shape[-1] - 1, int(_host_indices(plain).max(initial=-1)) + 1)
        size = (*plain.shape[:-1], *(matrix if layout is CSR else matrix[::-1]), *inner)
    shape = new_shape((size,))
    if len(shape) != values.ndim + 1 or shape[plain.ndim + 1:] != inner:
        raise RuntimeError(f"the size {list(shape)} must have the batch dimensions {list(plain.shape[:-1])}, then "
                           f"rows and columns, and then the shape of one value, {list(inner)}")
    form = Form(layout, values._layout.spec.device, plain.dtype._numpy)
    rows = values if plain.ndim == 1 else values.reshape(math.prod(plain.shape), *inner)
    return creation.finish(_finished(form, shape, [pointers, plain], rows, True, check_invariants), requires_grad)


def _own_layout(layout: layouts.layout, options: dict[str, Any]) -> dict[str, Any]:
    if options.get("layout") not in (None, layout):
        raise RuntimeError(f"this constructor makes {layout} tensors, but was given layout={options['layout']}")
    return {**options, "layout": layout}


@public(TORCH, differences=_CHECKED)
def sparse_csr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None,
                      **options: Any) -> Tensor:
    """`sparse_compressed_tensor` with compressed rows."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **_own_layout(CSR, options))


@public(TORCH, differences=_CHECKED)
def sparse_csc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None,
                      **options: Any) -> Tensor:
    """`sparse_compressed_tensor` with compressed columns."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **_own_layout(CSC, options))


@public(TORCH, differences=_CHECKED)
def sparse_bsr_tensor(crow_indices: Any, col_indices: Any, values: Any, size: Sequence[int] | None = None,
                      **options: Any) -> Tensor:
    """`sparse_compressed_tensor` with compressed rows of blocks. Each value is a matrix."""
    return sparse_compressed_tensor(crow_indices, col_indices, values, size, **_own_layout(layouts.sparse_bsr, options))


@public(TORCH, differences=_CHECKED)
def sparse_bsc_tensor(ccol_indices: Any, row_indices: Any, values: Any, size: Sequence[int] | None = None,
                      **options: Any) -> Tensor:
    """`sparse_compressed_tensor` with compressed columns of blocks. Each value is a matrix."""
    return sparse_compressed_tensor(ccol_indices, row_indices, values, size, **_own_layout(layouts.sparse_bsc, options))


def old_constructor(args: Sequence[Any], dtype: dtypes.dtype, device: Any) -> Tensor:
    """A COO tensor from sizes, or from indices, values and perhaps a size. Nothing is converted."""
    if not args or not isinstance(args[0], Tensor):
        return zeros(new_shape(args or (0,)), None, False, COO, dtype=dtype, device=device)
    if len(args) not in (2, 3) or not isinstance(args[1], Tensor) or (args[0].dtype, args[1].dtype) != (
            dtypes.int64, dtype) or args[1].device.type != devices.device(device).type:
        raise RuntimeError(f"this constructor takes int64 indices, {dtype} values on {device} and a size. Use "
                           "torch.sparse_coo_tensor(), which converts its arguments.")
    return sparse_coo_tensor(*args)


@rule("new")
def _new(input: Tensor, *args: Any, device: Any = None) -> Tensor:
    if input.layout is not COO:
        raise RuntimeError(f"new() makes a tensor from a dense or a COO one's parts, but this one is {input.layout}")
    return old_constructor(args, input.dtype, device or input.device)


@public(SPARSE)
def spdiags(diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: Any = None) -> Tensor:
    """A matrix with a row of `diagonals` on the diagonal at each offset. Column k takes the row's element k."""
    diagonals, shifts = diagonals if diagonals.ndim != 1 else diagonals[None], host_array(offsets, REASON).reshape(-1)
    if (diagonals.ndim, len(diagonals), len(shape)) != (2, len(shifts), 2) or offsets.ndim > 1 or (
            offsets.dtype is not dtypes.int64 or len(np.unique(shifts)) != len(shifts)):
        raise RuntimeError(f"spdiags takes one distinct int64 offset for each row of `diagonals` and the shape of a "
                           f"matrix, but got {offsets}, {list(diagonals.shape)} and {list(shape)}")
    starts, stops = np.maximum(shifts, 0), np.minimum(shape[0] + shifts, min(shape[1], diagonals.shape[1]))
    owners, columns = patterns.runs(starts, np.maximum(stops - starts, 0))
    pattern = Pattern(Form(COO, diagonals._layout.spec.device), new_shape((shape,)),
                      np.stack([columns - shifts[owners], columns]))
    values = rows_of(diagonals.reshape(-1), pattern, owners * diagonals.shape[1] + columns)
    return assembled(pattern, values).to_sparse(layout=layout)


@public(TORCH)
def _convert_indices_from_coo_to_csr(input: Tensor, size: int, *, out_int32: bool = False) -> Tensor:
    """For sorted rows, where each of `size` rows starts, and where the last ends."""
    pointers = np.searchsorted(host_array(input, REASON).reshape(-1), np.arange(size + 1))
    return wrap_host(pointers.astype(np.int32 if out_int32 else np.int64), input._layout.spec.device)


@public(TORCH)
def _convert_indices_from_csr_to_coo(crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False,
                                     transpose: bool = False) -> Tensor:
    """The coordinates of the entries of a matrix with compressed rows."""
    pointers, columns = host_array(crow_indices, REASON), host_array(col_indices, REASON)
    found = patterns.expanded("crow_indices", pointers, columns, (*pointers.shape[:-1], pointers.shape[-1] - 1))
    found = found[[*range(len(found) - 2), -1, -2]] if transpose else found
    return wrap_host(found.astype(np.int32 if out_int32 else np.int64), col_indices._layout.spec.device)
