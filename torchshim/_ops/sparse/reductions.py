"""Sums, norms and softmax of sparse tensors."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchshim._ops.arguments import Dims, reduced_axes
from torchshim._ops.sparse import conversion, members
from torchshim._ops.sparse.entries import SPARSE, pattern_of, rule, sparse_public, stored
from torchshim._ops.sparse.patterns import COO, Pattern
from torchshim._ops.sparse.tape import assembled, coalesced, reduced, summed, values_of, zero_rows
from torchshim._tensor import dtypes
from torchshim._tensor.publish import TORCH
from torchshim._tensor.tensor import Tensor, alias, wrap_dim


def _without(pattern: Pattern, axes: Sequence[int], keepdim: bool) -> Pattern:
    """The entries of a pattern, with some of its dimensions dropped or shrunk to one place."""
    left = [axis for axis in range(len(pattern.sizes)) if keepdim or axis not in axes]
    coordinates = pattern.coordinates[left]
    if keepdim:
        coordinates[[axis for axis in axes if axis in left]] = 0
    return pattern.coo([1 if axis in axes else pattern.sizes[axis] for axis in left], coordinates)


def _sum_over(input: Tensor, axes: Sequence[int], keepdim: bool, dtype: Any) -> Tensor:
    pattern, values = pattern_of(input), values_of(input).to(dtype)
    rank = len(pattern.sizes)
    if dense := [axis - rank + 1 for axis in axes if axis >= rank]:
        values = values.sum(dense, keepdim, dtype=dtype)
    if not keepdim and set(axes) >= set(range(rank)):
        return values.sum(0, dtype=dtype)
    if len(dense) == len(axes):
        return assembled(pattern, values, "Sum")
    entries = summed(_without(pattern, axes, keepdim), values)
    return assembled(*conversion.in_layout(*entries, pattern.layout if keepdim else COO, pattern.form.index_dtype),
                     "Sum")


def _total_dtype(input: Tensor, dtype: Any) -> dtypes.dtype:
    return dtype or (input.dtype if input.dtype.is_floating_point or input.dtype.is_complex else dtypes.int64)


@rule("sum")
def _sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    axes, dtype = reduced_axes(dim, input.ndim), _total_dtype(input, dtype)
    input, shape = coalesced(input) if input.dtype is dtypes.bool_ else input, input.shape
    if keepdim and input.layout is COO:
        return functools.reduce(lambda result, axis: result.unsqueeze(axis), sorted(axes),
                                _sum(input, dim, dtype=dtype))
    if keepdim or not set(axes) >= set(range(len(pattern_of(input).sizes))):
        return _sum_over(input, axes, keepdim, dtype)
    ones = [1 if axis in axes else size for axis, size in enumerate(shape)]
    return reduced(input, "Sum", _sum_over(alias(input), axes, False, dtype),
                   lambda grad: grad.reshape(ones).expand(shape))


@sparse_public(SPARSE, name="sum")
def _sparse_sum(input: Tensor, dim: Dims = None, dtype: Any = None) -> Tensor:
    """The sum over some dimensions, which is dense once no sparse one is left. Only the entries get a gradient."""
    pattern_of(input)
    return _sum_over(coalesced(input), reduced_axes(dim, input.ndim), False, _total_dtype(input, dtype))


@rule("any")
def _any(input: Tensor) -> Tensor:
    return stored(coalesced(input)).any()


@rule("norm")
def _norm(input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    if keepdim or len(reduced_axes(dim, input.ndim)) < input.ndim or p == "nuc":
        raise RuntimeError("the norm of a sparse tensor is that of all its entries as one vector, without `keepdim`")
    return values_of(coalesced(input)).reshape(-1).norm(2 if p == "fro" else p, dtype=dtype)


@sparse_public(TORCH)
def native_norm(input: Tensor, p: Any = 2, dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    """The norm of all the entries of a COO tensor, as one vector."""
    members.in_layout("_native_norm", input, COO)
    return _norm(input, 2 if p is None else p, dim, keepdim, dtype)


def _softmax(name: str, input: Tensor, dim: int, dtype: Any) -> Tensor:
    members.in_layout(f"_{name}", input, COO)
    input, axis = coalesced(input), wrap_dim(dim, input.ndim)
    pattern, values = pattern_of(input), values_of(input).to(dtype or input.dtype)
    if not values.dtype.is_floating_point:
        raise NotImplementedError(f"{name} takes floating values, but got {values.dtype}. Pass a dtype.")
    if axis >= len(pattern.sizes):
        return assembled(pattern, getattr(values, name)(axis - len(pattern.sizes) + 1), "SparseSoftmax")
    lines, _, groups = _without(pattern, [axis], False).merger
    wide = values.float() if values.dtype.itemsize < 4 else values
    tops = zero_rows(wide, lines.count).fill_(-np.inf).index_reduce(0, groups, wide.detach(), "amax")
    shifted = wide - tops.index_select(0, groups)
    totals = zero_rows(wide, lines.count).index_add(0, groups, shifted.exp()).index_select(0, groups)
    result = shifted.exp() / totals if name == "softmax" else shifted - totals.log()
    return assembled(pattern, result.to(values.dtype), "SparseSoftmax")


@sparse_public(SPARSE)
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The softmax of a COO tensor along a dimension, in which the elements that are not stored count as -inf."""
    return _softmax("softmax", input, dim, dtype)


@sparse_public(SPARSE)
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, at the entries."""
    return _softmax("log_softmax", input, dim, dtype)
