"""Matrix products with sparse operands."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from torchshim._ops.sparse import conversion, kernels, members, patterns
from torchshim._ops.sparse.entries import SPARSE, bare, is_sparse, pattern_of, rule, sparse_public, stored
from torchshim._ops.sparse.patterns import COO, CSR, Pattern
from torchshim._ops.sparse.tape import Reads, assembled, coalesced, derived, kept, needs_all, rows_of, summed, values_of
from torchshim._ops.sparse.writes import in_place
from torchshim._tensor import autocasting, dtypes
from torchshim._tensor.modes import mode
from torchshim._tensor.publish import TENSOR, TORCH
from torchshim._tensor.tensor import Tensor, alias


def _matrix(dense: Tensor) -> Tensor:
    """The matrices of a batch, one below the other."""
    return alias(dense).reshape(math.prod(dense.shape[:-1]), dense.shape[-1])


def _sampled(pattern: Pattern, left: Tensor, right: Tensor) -> Tensor:
    """The elements of `left @ right.mT` at the entries of a pattern."""
    blocks = kernels.block_count(pattern.count, left.shape[-1], 0)
    result = kernels.sampled_product(_matrix(left), _matrix(right), *pattern.lines, blocks)
    left, right = kept(left), kept(right)
    return derived(result, "SampledMm",
                   (left, lambda grad: _times_dense(assembled(pattern, grad), right.conj(), True)),
                   (right, lambda grad: _times_dense(assembled(pattern.transposed, grad), left.conj(), True)),
                   saves=True)


def _times_dense(input: Tensor, other: Tensor, masked: bool) -> Tensor:
    """A sparse matrix, or a batch of them, times a dense one. If `masked`, only the entries get a gradient."""
    pattern, width = pattern_of(input), other.shape[-1]
    height = math.prod(pattern.sizes[:-1])
    result = kernels.sparse_product(stored(input), *pattern.lines, _matrix(other), height,
                                    kernels.block_count(pattern.count, width, height))
    input, other = kept(input), kept(other)

    def of_sparse(grad: Tensor) -> Tensor:
        grad = conversion.to_dense(grad)
        if not masked and needs_all(input._edge):
            return grad @ other.mH
        places = pattern if pattern.coalesced else pattern.merger.pattern
        return assembled(places, _sampled(places, grad, other.conj()))

    return derived(alias(result.view(*pattern.sizes[:-1], width)), "Mm", (input, of_sparse),
                   (other, lambda grad: _times_dense(input.mH, conversion.to_dense(grad), masked)), saves=True)


def _times_sparse(input: Tensor, other: Tensor, masked: bool) -> Tensor:
    if (input.layout is COO) != (other.layout is COO) or input.ndim != 2:
        raise RuntimeError(f"a product of two sparse tensors takes matrices that are both COO or both compressed, but "
                           f"got {input.layout}{list(input.shape)} and {other.layout}{list(other.shape)}")
    input, other = kept(coalesced(input)), kept(coalesced(other))
    first, second = pattern_of(input), pattern_of(other)
    left, right = patterns.matches(first.coordinates[1], second.coordinates[0])
    pairs = first.coo((first.sizes[0], second.sizes[1]),
                      np.stack([first.coordinates[0][left], second.coordinates[1][right]]))
    read = values_of if masked else stored
    entries = summed(pairs, rows_of(read(input), first, left) * rows_of(read(other), first, right))
    entries = conversion.in_layout(*entries, COO if first.layout is COO else CSR, first.form.index_dtype)
    if masked:
        return assembled(*entries, "SparseSparseMatmul")

    def alike(grad: Tensor) -> Tensor:
        return conversion.to_sparse(grad, layout=first.layout) if is_sparse(grad) else grad

    return derived(bare(*entries), "Mm", (input, lambda grad: _product("mm", alike(grad), other.mH, False)),
                   (other, lambda grad: _product("mm", input.mH, alike(grad), False)), reads=Reads.AS_ITS_INPUTS,
                   saves=True)


def _check(name: str, input: Tensor, other: Tensor, rank: int | None = None) -> None:
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        raise TypeError(f"{name}() takes two tensors, but got {type(input).__name__} and {type(other).__name__}")
    if input.ndim < 2 or input.ndim != other.ndim or rank not in (None, input.ndim) or (
            input.shape[:-2] + input.shape[-1:] != other.shape[:-1]):
        raise RuntimeError(f"{name}() cannot multiply the shapes {list(input.shape)} and {list(other.shape)}")
    if any(is_sparse(item) and members.dense_dims(item) for item in (input, other)):
        raise RuntimeError(f"{name}() takes sparse matrices whose values are numbers, not those with dense dimensions")
    if (input.dtype, input.device) != (other.dtype, other.device) or input.dtype is dtypes.bool_:
        raise RuntimeError(f"{name}() needs one numeric dtype and one device, but got {input.dtype} on {input.device} "
                           f"and {other.dtype} on {other.device}. Convert one with .to().")


def _product(name: str, input: Tensor, other: Tensor, masked: bool, rank: int | None = None) -> Tensor:
    _check(name, input, other, rank)
    if is_sparse(input):
        return (_times_sparse if is_sparse(other) else _times_dense)(input, other, masked)
    return _times_dense(other.mT, input.mT, masked).mT.contiguous() if is_sparse(other) else input @ other


def _lowered(operand: Tensor) -> Tensor:
    """An operand of a product as autocast converts it."""
    return next((operand.to(dtype) for device_type, (enabled, dtype) in mode.autocast.items()
                 if enabled and autocasting.is_eligible(operand, device_type)), operand)


@rule("mm")
def _mm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("mm", _lowered(input), _lowered(mat2), False, 2)


@sparse_public(TORCH, aliases=("dsmm",))
def spmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The old name of `mm` for a sparse matrix."""
    return _mm(input, mat2)


@rule("bmm")
def _bmm(input: Tensor, mat2: Tensor) -> Tensor:
    return _product("bmm", _lowered(input), _lowered(mat2), False, 3)


@rule("mv")
def _mv(input: Tensor, vec: Tensor) -> Tensor:
    if vec.ndim != 1 or is_sparse(vec):
        raise RuntimeError(f"mv() takes a dense vector, but got {vec.layout}{list(vec.shape)}")
    return _product("mv", input, vec[:, None], False, 2)[:, 0]


@rule("matmul linalg.matmul __matmul__")
def _matmul(input: Tensor, other: Tensor) -> Tensor:
    if not isinstance(input, Tensor) or not isinstance(other, Tensor):
        raise TypeError(f"matmul() takes two tensors, but got {type(input).__name__} and {type(other).__name__}")
    input, other = _lowered(input), _lowered(other)
    if not is_sparse(other) and other.ndim == 1:
        return _mv(input, other)
    if not is_sparse(input) and other.ndim == 2 and input.ndim:
        rows = input.reshape(math.prod(input.shape[:-1]), input.shape[-1])
        return _product("matmul", rows, other, False).view(*input.shape[:-1], other.shape[1])
    return _product("matmul", input, other, False)


rule("__rmatmul__")(lambda right, left: _matmul(left, right))


@rule("nn.functional.linear")
def _linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result = _matmul(input, weight.t())
    return result if bias is None else result + _lowered(bias)


def _scaled_sum(input: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """beta * input + alpha * product. A `beta` of zero leaves the input out, whatever it holds."""
    if input.dtype is not product.dtype:
        raise RuntimeError(f"the term that is added must be {product.dtype} as the product is, but is {input.dtype}")
    product = product if alpha == 1 else product * alpha
    if not is_sparse(input):
        input = input.expand(product.shape)
    if beta == 0:
        return product + derived(input.new_zeros(input.shape), "Mul", (input, lambda grad: grad * 0))
    return (input if beta == 1 else input * beta) + product


@rule("addmm")
def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return _scaled_sum(_lowered(input), _mm(mat1, mat2), beta, alpha)


@rule("addmv")
def _addmv(input: Tensor, mat: Tensor, vec: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return _scaled_sum(input, _mv(mat, vec), beta, alpha)


in_place("addmm_", _addmm)
in_place("addmv_", _addmv)


@sparse_public(SPARSE, name="mm")
def _sparse_mm(sparse: Tensor, dense: Tensor, reduce: str = "sum") -> Tensor:
    """As `torch.mm`, but only the entries of a sparse operand get a gradient.

    With a CSR matrix, `reduce` may take the "mean", "amax" or "amin" of the terms of each row's entries.
    """
    if reduce == "sum":
        return _product("sparse.mm", _lowered(sparse), _lowered(dense), True, 2)
    _check("sparse.mm", sparse, dense, 2)
    pattern = members.in_layout("_sparse_mm_reduce", sparse, CSR).pattern
    if reduce not in ("mean", "amax", "amin", "max", "min") or not dense.dtype.is_floating_point:
        raise RuntimeError(f"sparse.mm() takes the 'sum', 'mean', 'amax' or 'amin' of floating terms, but got "
                           f"{reduce!r} and {dense.dtype}")
    if reduce != "mean":
        return kernels.extreme_product(values_of(sparse), *pattern.lines, dense, len(sparse), "max" in reduce)
    counts = pattern.tensor(np.maximum(np.diff(pattern.index_arrays[0]), 1)[:, None])
    return _times_dense(sparse, dense, True) / counts


@sparse_public(SPARSE, name="addmm")
def _sparse_addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """As `torch.addmm`, but only the entries of a sparse operand get a gradient."""
    return _scaled_sum(_lowered(mat), _sparse_mm(mat1, mat2), beta, alpha)


@sparse_public(SPARSE)
def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * (mat1 @ mat2), computed only at the entries of the CSR tensor `input`."""
    pattern, values = members.in_layout("_sampled_addmm", input, CSR).pattern, values_of(input)
    _check("sampled_addmm", mat1, mat2)
    shape = (*mat1.shape[:-1], mat2.shape[-1])
    if input.shape not in (shape, shape[-2:]) or members.dense_dims(input):
        raise RuntimeError(f"sampled_addmm() needs an input of the product's shape, {list(shape)}, but got "
                           f"{list(input.shape)}")
    if input.shape != shape:
        batch = np.indices(shape[:-2]).reshape(len(shape) - 2, -1)
        coordinates = np.concatenate([batch.repeat(pattern.count, 1), np.tile(pattern.coordinates, batch.shape[1])])
        pattern, values = Pattern(pattern.form, shape, coordinates), values.repeat(batch.shape[1])
    return assembled(pattern, _scaled_sum(values, _sampled(pattern, mat1, mat2.mT), beta, alpha), "SampledAddmm")


@sparse_public(TORCH, aliases=("hsmm",))
def hspmm(mat1: Tensor, mat2: Tensor) -> Tensor:
    """The product of a COO and a dense matrix, as a COO tensor of the rows that have an entry."""
    _check("hspmm", mat1, mat2, 2)
    pattern = members.in_layout("_hspmm", mat1, COO).pattern
    rows, inverse = np.unique(pattern.coordinates[0], return_inverse=True)
    packed = pattern.coo((len(rows), pattern.sizes[1]), np.stack([inverse, pattern.coordinates[1]]))
    product = _times_dense(assembled(packed, values_of(mat1)), mat2, True)
    return assembled(pattern.coo(pattern.sizes[:1], rows[None], True), product, "Hspmm")


@sparse_public(TORCH, TENSOR)
def smm(input: Tensor, mat: Tensor) -> Tensor:
    """The product of a COO and a dense matrix, as a COO matrix."""
    product, width = hspmm(input, mat), mat.shape[1]
    rows = pattern_of(product)
    coordinates = np.stack([rows.coordinates[0].repeat(width), np.tile(np.arange(width), rows.count)])
    return assembled(rows.coo(product.shape, coordinates), values_of(product).reshape(-1), "Smm")


@sparse_public(TORCH, TENSOR)
def sspaddmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    """beta * input + alpha * smm(mat1, mat2), for a COO matrix `input`."""
    members.in_layout("sspaddmm", input, COO)
    return _scaled_sum(input, smm(mat1, mat2), beta, alpha)


sparse_public(TORCH, name="saddmm")(sspaddmm)
