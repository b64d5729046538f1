"""Sparse tensors to and from other layouts, dtypes and devices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from torchshim import _deferred
from torchshim._engine.ir.values import META
from torchshim._ops import conversion, creation
from torchshim._ops.sparse.construction import known_layout, without_entries
from torchshim._ops.sparse.entries import REASON, RULES, bare, is_sparse, pattern_of, rule, sparse_public, stored
from torchshim._ops.sparse.patterns import BLOCKED, COO, CSC, CSR, Form, Pattern
from torchshim._ops.sparse.tape import Reads, assembled, at, coalesced, derived, rows_of, same, values_of, zero_rows
from torchshim._tensor import devices, dtypes, layouts, primitives
from torchshim._tensor.publish import TENSOR
from torchshim._tensor.tensor import Tensor, alias, host_array


def densified(pattern: Pattern, values: Tensor) -> Tensor:
    """The dense tensor for some entries, with the history of the values."""
    flat = zero_rows(values, math.prod(pattern.sizes)).index_add(0, pattern.positions, values)
    result = alias(shaped := flat.view((*pattern.sizes, *values.shape[1:])))
    result._edge = shaped._edge  # as a tensor of its own, not a view
    return result


@sparse_public(TENSOR, unsupported={"dtype": "It applies only to MKL-DNN tensors."})
def to_dense(input: Tensor, dtype: dtypes.dtype | None = None, *, masked_grad: bool | None = None) -> Tensor:
    """The tensor with every element stored. Unless `masked_grad` is False, only the entries get a gradient."""
    del dtype
    if not is_sparse(input):
        return input
    pattern = pattern_of(input)
    if masked_grad is None or masked_grad:
        return densified(pattern, values_of(input))
    dense_dim = input.ndim - len(pattern.sizes)
    return derived(densified(pattern, stored(input)), "ToDense",
                   (input, lambda grad: to_sparse(grad, layout=pattern.layout, dense_dim=dense_dim)))


RULES["to_dense"] = None  # the public function checks its arguments


def in_layout(pattern: Pattern, values: Tensor, layout: layouts.layout,
              index_dtype: Any = None) -> tuple[Pattern, Tensor]:
    """Coalesced entries in another layout."""
    if layout is pattern.layout:
        return pattern, values
    if layout is COO:
        return pattern.coo(pattern.sizes, pattern.coordinates, pattern.layout is CSR), values
    pattern, order = pattern.compressed(layout, index_dtype)
    return pattern, rows_of(values, pattern, order)


def _from_dense(input: Tensor, layout: layouts.layout, rank: int) -> Tensor:
    if not (0 < rank <= input.ndim or rank == input.ndim):
        raise RuntimeError(f"a tensor of shape {list(input.shape)} cannot have {rank} sparse dimensions")
    if input.is_meta:
        result = without_entries(layout, input._layout, rank)
    else:
        kept = (host_array(input, REASON) != 0).any(tuple(range(rank, input.ndim)))
        pattern = Pattern(Form(COO, input._layout.spec.device), input.shape[:rank],
                          np.ascontiguousarray(np.argwhere(kept).T), True)
        result = bare(*in_layout(pattern, at(alias(input), pattern), layout))
    return derived(result, "ToSparse", (input, to_dense))


@sparse_public(TENSOR)
def to_sparse(input: Tensor, sparse_dim: int | None = None, *, layout: Any = None, blocksize: Any = None,
              dense_dim: int | None = None) -> Tensor:
    """The tensor in a sparse layout, by default COO. Of a dense one, the slices that are not all zero are stored."""
    if (layout in BLOCKED) != (blocksize is not None):
        raise RuntimeError(f"a block size goes with torch.sparse_bsr and torch.sparse_bsc, and with no other layout, "
                           f"but got {blocksize} for {layout or COO}")
    if layout in BLOCKED:
        return _deferred.module("_ops.sparse.blocks").to_blocks(input, layout, blocksize, dense_dim)
    if layout is layouts.strided:
        raise RuntimeError("to_sparse() takes a sparse layout. Use to_dense().")
    layout = known_layout(layout or COO)
    rank = sparse_dim if dense_dim is None else input.ndim - dense_dim
    if not is_sparse(input):
        return _from_dense(input, layout, input.ndim if rank is None else rank)
    old = pattern_of(input)
    if rank not in (None, len(old.sizes)):
        raise RuntimeError(f"a sparse tensor keeps its {len(old.sizes)} sparse dimensions, but {rank} were asked for")
    if old.layout is layout:
        return input
    input, back = coalesced(input), old.layout
    return derived(bare(*in_layout(pattern_of(input), stored(input), layout)), "ToSparse",
                   (input, lambda grad: to_sparse(grad, layout=back) if is_sparse(grad) else grad),
                   reads=Reads.AS_ITS_INPUTS)


RULES["to_sparse"] = None


@sparse_public(TENSOR)
def to_sparse_coo(self: Tensor) -> Tensor:
    """The tensor with the coordinates of each entry."""
    return to_sparse(self)


@sparse_public(TENSOR)
def to_sparse_csr(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """The tensor with compressed rows."""
    return to_sparse(input, layout=CSR, dense_dim=dense_dim)


@sparse_public(TENSOR)
def to_sparse_csc(input: Tensor, dense_dim: int | None = None) -> Tensor:
    """The tensor with compressed columns."""
    return to_sparse(input, layout=CSC, dense_dim=dense_dim)


@sparse_public(TENSOR)
def to_sparse_bsr(input: Tensor, blocksize: Any, dense_dim: int | None = None) -> Tensor:
    """The tensor with compressed rows of blocks."""
    return to_sparse(input, layout=layouts.sparse_bsr, blocksize=blocksize, dense_dim=dense_dim)


@sparse_public(TENSOR)
def to_sparse_bsc(input: Tensor, blocksize: Any, dense_dim: int | None = None) -> Tensor:
    """The tensor with compressed columns of blocks."""
    return to_sparse(input, layout=layouts.sparse_bsc, blocksize=blocksize, dense_dim=dense_dim)


@sparse_public(TENSOR)
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    """A sparse tensor with the entries of `mask`, and at each the element of this tensor."""
    pattern = pattern_of(mask)
    if input.shape != mask.shape:
        raise RuntimeError(f"the mask needs the tensor's shape, {list(input.shape)}, but has {list(mask.shape)}")
    back = same if is_sparse(input) else to_dense
    return derived(bare(pattern, at(alias(input), pattern)), "SparseMask",
                   (input, lambda grad: back(assembled(pattern, at(grad, pattern)))), reads=Reads.STORED)


def _no_format(memory_format: Any) -> None:
    if memory_format not in (None, layouts.preserve_format):
        raise RuntimeError(f"a sparse tensor has no strides, so it cannot take {memory_format}")


@rule("clone")
def clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    """A copy with the history of the tensor."""
    _no_format(memory_format)
    return derived(bare(pattern_of(input), stored(input)), "Clone", (input, same), reads=Reads.AS_ITS_INPUTS)


@rule("to type_as")
def to(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """The values in another dtype, and the whole on another device. The meta device holds no entries."""
    if not is_sparse(input):
        return conversion.to(input, *args, **kwargs)
    device, dtype, copy, memory_format = conversion.parse_to(*args, **kwargs)
    _no_format(memory_format)
    pattern, dtype = pattern_of(input), dtype or input.dtype
    device = devices.resolve(device, pattern.form.device)
    if (device, dtype) == (pattern.form.device, input.dtype):
        return clone(input) if copy else input
    values = primitives.cast(stored(input), dtype)
    if device == META:
        pattern, values = Pattern.empty(pattern.form._replace(device=META), pattern.sizes), values[:0]
    elif device != pattern.form.device:
        pattern = Pattern(pattern.form._replace(device=device), pattern.sizes, pattern.coordinates, pattern.coalesced)
    return derived(bare(pattern, primitives.move(values, device)), "ToCopy", (input, same), reads=Reads.AS_ITS_INPUTS)


def _cast(name: str) -> None:
    dtype = dtypes.BY_NAME[{"byte": "uint8", "char": "int8"}.get(name, name)]
    rule(name)(lambda input, memory_format=None: to(input, dtype, memory_format=memory_format))


for _name in "bool byte char short int long half bfloat16 float double cfloat cdouble".split():
    _cast(_name)
rule("cpu")(lambda input, memory_format=None: to(input, "cpu", memory_format=memory_format))
rule("cuda")(lambda input, device=None, non_blocking=False, memory_format=None: to(
    input, "cuda" if device is None else device, memory_format=memory_format))


@rule("as_tensor")
def _as_tensor(data: Tensor, dtype: Any = None, device: Any = None) -> Tensor:
    return to(data, device=device, dtype=dtype)


@rule("tensor")
def _tensor(data: Tensor, *, dtype: Any = None, device: Any = None, requires_grad: bool = False) -> Tensor:
    if not isinstance(data, Tensor):
        raise TypeError("a list of sparse tensors makes no tensor. Use torch.stack().")
    return creation.finish(to(alias(data), device=device, dtype=dtype, copy=True), requires_grad)


@rule("numpy __array__")
def _numpy(input: Tensor, *_: Any, **__: Any) -> Any:
    raise TypeError(f"NumPy has no sparse arrays, and this tensor is {input.layout}. Call to_dense() first.")


def _only_element(name: str) -> None:
    def read(input: Tensor) -> Any:
        if input.numel() != 1:
            raise RuntimeError(f"one number is needed, but the tensor has {input.numel()} elements")
        return getattr(to_dense(input), name)()

    rule(name)(read)


for _name in ("item", "__bool__", "__float__", "__int__", "__complex__", "is_nonzero"):
    _only_element(_name)
