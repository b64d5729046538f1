"""Factorisations and solves. They call SciPy's LAPACK, as XLA does on the CPU, so that signs agree."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.backends.numpy_rules.registry import Site, rule, translate
from torchshim._engine.ir.program import from_jaxpr

Function = Callable[..., Any]

_BLOCK = 64  # workspace per column with which LAPACK takes its blocked paths


def lapack(dtype: np.dtype, name: str, complex_name: str | None = None) -> Function:
    """LAPACK's routine for a dtype. SciPy's linear algebra is slow to import, so that waits until now."""
    chosen = complex_name if complex_name and dtype.kind == "c" else name
    return importlib.import_module("scipy.linalg").get_lapack_funcs(chosen, dtype=dtype)


def _each(site: Site, function: Function, single: bool = False, finite: bool = False) -> Function:
    """Apply a function to each matrix of a batch. It returns its results, or None for a failure, which gives NaNs.

    With `finite`, a matrix that holds an infinity or a NaN fails at once: LAPACK's iterations may not end on one.
    """
    batch, empty = site.inputs[0].shape[:-2], any(0 in aval.shape for aval in site.inputs)

    def apply(*operands: Any) -> Any:
        results = [np.empty(aval.shape, aval.dtype) for aval in site.outputs]
        for index in np.ndindex(batch):
            matrices = [operand[index] for operand in operands]
            parts = None if finite and not np.isfinite(matrices[0]).all() else function(*matrices)
            for place, result in enumerate(results):
                result[index] = np.nan if parts is None else parts[place]
        return results[0] if single else results

    def identities(*_: Any) -> Any:
        results = [np.broadcast_to(np.eye(*aval.shape[-2:], dtype=aval.dtype) if aval.ndim == len(batch) + 2
                                   else np.arange(aval.shape[-1], dtype=aval.dtype), aval.shape)
                   for aval in site.outputs]
        return results[0] if single else results

    return identities if empty else apply


@rule("cholesky")
def _cholesky(site: Site) -> Function:
    potrf = lapack(site.dtype, "potrf")

    def factor(matrix: Any) -> Any:
        lower, info = potrf(matrix, lower=True)
        return None if info else (lower,)

    return _each(site, factor, single=True)


def _permutation(pivots: Any, size: int) -> list[int]:
    order = list(range(size))
    for row, other in enumerate(pivots.tolist()):
        if 0 <= other < size:
            order[row], order[other] = order[other], order[row]
    return order


@rule("lu")
def _lu(site: Site) -> Function:
    getrf = lapack(site.dtype, "getrf")

    def factor(matrix: Any) -> Any:
        packed, pivots, _ = getrf(matrix)
        return packed, pivots, _permutation(pivots, len(matrix))

    return _each(site, factor)


@rule("lu_pivots_to_permutation")
def _pivots_to_permutation(site: Site, permutation_size: int) -> Function:
    return lambda pivots: np.array([_permutation(pivots[index], permutation_size)
                                    for index in np.ndindex(site.shape[:-1])], site.dtype).reshape(site.shape)


@rule("triangular_solve")
def _triangular_solve(site: Site, *, left_side: bool, lower: bool, transpose_a: bool, conjugate_a: bool,
                      unit_diagonal: bool) -> Function:
    trsm = importlib.import_module("scipy.linalg").get_blas_funcs("trsm", dtype=site.dtype)
    flip, size = transpose_a == left_side, site.inputs[0].shape[-1]
    forwards = lower != flip

    def substitute(matrix: Any, right: Any) -> Any:
        result = np.array(right)
        for row in range(size) if forwards else reversed(range(size)):
            known, here = slice(row) if forwards else slice(row + 1, size), slice(row, row + 1)
            result[..., here, :] -= matrix[..., here, known] @ result[..., known, :]
            if not unit_diagonal:
                result[..., here, :] /= matrix[..., here, here]
        return result

    def solve(matrix: Any, right: Any) -> Any:
        matrix = matrix.conj() if conjugate_a else matrix
        matrix, right = matrix.mT if flip else matrix, right if left_side else right.mT
        if not right.size or math.prod(right.shape[:-2]) > size:  # the shorter loop: over rows, not over matrices
            result = substitute(matrix, right)
        else:
            result = np.empty(right.shape, site.dtype)
            for index in np.ndindex(right.shape[:-2]):
                result[index] = trsm(1, matrix[index], right[index], lower=forwards, diag=unit_diagonal)
        return result if left_side else result.mT

    return solve


@rule("custom_linear_solve")
def _custom_linear_solve(_: Site, const_lengths: Any, jaxprs: Any) -> Function:
    solve = translate(from_jaxpr(jaxprs.solve))
    start = const_lengths.matvec + const_lengths.vecmat
    return lambda *operands: solve(*operands[start:start + const_lengths.solve], *operands[sum(const_lengths):])


def _reflectors(matrix: Any) -> Sequence[Any]:
    return lapack(matrix.dtype, "geqrf")(matrix, lwork=_BLOCK * matrix.shape[1])[:2]


def _orthogonal(packed: Any, scales: Any) -> Any:
    return lapack(packed.dtype, "orgqr", "ungqr")(packed, scales, lwork=_BLOCK * packed.shape[1])[0]


@rule("geqrf")
def _geqrf(site: Site) -> Function:
    return _each(site, _reflectors)


@rule("ormqr")
def _ormqr(site: Site, left: bool, transpose: bool) -> Function:
    if any(0 in aval.shape for aval in site.inputs):
        return lambda packed, scales, other: other
    ormqr = lapack(site.dtype, "ormqr", "unmqr")
    modes = "L" if left else "R", "N" if not transpose else "C" if site.dtype.kind == "c" else "T"
    return _each(site, lambda packed, scales, other: ormqr(
        *modes, packed[:, :len(scales)], scales, other, _BLOCK * (max(other.shape) + _BLOCK + 1)), single=True)


@rule("qr", ignores="full_matrices use_magma")
def _qr(site: Site, pivoting: bool) -> Function | None:
    rows, columns = site.shape[-2:]

    def factor(matrix: Any) -> Any:
        packed, scales = _reflectors(matrix)
        padded = np.zeros((rows, columns), site.dtype)
        padded[:, :len(scales)] = packed[:, :len(scales)]
        return _orthogonal(padded, scales), np.triu(packed[:columns])

    return None if pivoting else _each(site, factor)


@rule("svd", ignores="algorithm")
def _svd(site: Site, full_matrices: bool, compute_uv: bool, subset_by_index: Any) -> Function | None:
    gesdd = lapack(site.inputs[0].dtype, "gesdd")

    def factor(matrix: Any) -> Any:
        left, values, right, info = gesdd(matrix, compute_uv=compute_uv, full_matrices=full_matrices)
        return None if info else (values, left, right)

    return None if subset_by_index else _each(site, factor, finite=True)


@rule("eigh", ignores="algorithm sort_eigenvalues")
def _eigh(site: Site, lower: bool, subset_by_index: Any) -> Function | None:
    syevd = lapack(site.dtype, "syevd", "heevd")

    def factor(matrix: Any) -> Any:
        values, vectors, info = syevd(matrix, lower=lower)
        return None if info else (vectors, values)

    return None if subset_by_index else _each(site, factor, finite=True)


@rule("eig", ignores="enable_eigvec_derivs implementation")
def _eig(site: Site, compute_left_eigenvectors: bool, compute_right_eigenvectors: bool) -> Function:
    eig = importlib.import_module("scipy.linalg").eig

    def factor(matrix: Any) -> Any:
        found = eig(matrix, left=compute_left_eigenvectors, right=compute_right_eigenvectors, check_finite=False)
        return found if isinstance(found, tuple) else (found,)

    return _each(site, factor, finite=True)
