"""Dropping repeated elements. The result's size depends on the values, so the work is done on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchshim._ops.indexing.gathering import index_select
from torchshim._ops.shapes import views
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, host_array, is_dual, wrap_dim, wrap_host

_GRADIENT = "The gradient of a value goes to its first occurrence, where PyTorch's backward raises."
_ALWAYS_SORTED = {"sorted": "The result is always sorted, as PyTorch's is."}


def _runs(rows: np.ndarray, ordered: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For the runs of equal rows, after sorting if `ordered`: the first of each, each row's run, and their lengths."""
    if not rows.size:
        return np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
    rows = rows.astype(np.float32) if rows.dtype.kind == "V" else rows
    order = np.lexsort(rows.T[::-1]) if ordered else np.arange(len(rows))
    rows = rows[order]
    starts = np.concatenate([[True], (rows[1:] != rows[:-1]).any(1)])
    inverse = np.empty(len(rows), np.int64)
    inverse[order] = np.cumsum(starts) - 1
    return order[starts], inverse, np.bincount(inverse)


def _distinct(input: Tensor, ordered: bool, return_inverse: bool, return_counts: bool, dim: int | None) -> Any:
    if input.dtype.is_complex:
        raise NotImplementedError(f"unique is not implemented for {input.dtype}")
    source, axis = (views.flatten(input), 0) if dim is None else (input, wrap_dim(dim, input.ndim))
    size, device = source.size(axis), input._layout.spec.device
    if source.shape.count(0) > (not size):
        raise RuntimeError(f"unique cannot be applied along dimension {axis} of shape {list(input.shape)}: no other "
                           "dimension may have size 0")
    contents = host_array(source, "unique sets a shape")
    first, inverse, counts = _runs(np.moveaxis(contents, axis, 0).reshape(size, -1 if size else 0), ordered)
    results = [index_select(source, axis, wrap_host(first, device)) if edge_of(source) or is_dual(source)
               else wrap_host(contents.take(first, axis), device)]
    if return_inverse:
        results.append(wrap_host(inverse.reshape(input.shape) if dim is None else inverse, device))
    if return_counts:
        results.append(wrap_host(counts, device))
    return tuple(results) if len(results) > 1 else results[0]


@public(TORCH, TENSOR, ignored=_ALWAYS_SORTED, differences=_GRADIENT)
def unique(input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False,
           dim: int | None = None) -> Any:
    """The distinct elements, or slices along `dim`; if asked, also each one's index among them, and their counts."""
    del sorted
    return _distinct(input, True, return_inverse, return_counts, dim)


@public(TORCH, TENSOR, differences=_GRADIENT)
def unique_consecutive(input: Tensor, return_inverse: bool = False, return_counts: bool = False,
                       dim: int | None = None) -> Any:
    """As `unique`, dropping only what equals its neighbour."""
    return _distinct(input, False, return_inverse, return_counts, dim)
