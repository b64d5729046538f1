"""Numerical rank, the pseudoinverse and least squares."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops import creation
from torchshim._ops.linalg.eigenvalues import hermitian_pairs
from torchshim._ops.linalg.matrices import (LinAlgError, adjoint, batch_of, check_matrices, check_shape,
                                            reciprocal_or_zero)
from torchshim._ops.linalg.singular_values import check_decomposable, decompose, singular_values
from torchshim._ops.linalg.solvers import has_vectors
from torchshim._ops.validation import enforcing
from torchshim._tensor.definitions import Array, Operand, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, host_array

_DRIVERS = ("gels", "gelsy", "gelsd", "gelss")


def _significant(matrix: Array, values: Array, atol: Operand | None, rtol: Operand | None) -> Array:
    """Which singular values or eigenvalues are too large to count as zero."""
    if any(item is not None and item.dtype.kind == "c" for item in (atol, rtol)):
        raise RuntimeError("atol and rtol must be real, but one of them is complex")
    absolute = jnp.zeros((), values.dtype) if atol is None else cast(atol, values.dtype)
    usual = np.finfo(values.dtype).eps * max(matrix.shape[-2:])
    relative = jnp.where(absolute > 0, 0, usual) if rtol is None else cast(rtol, values.dtype)
    sizes = jnp.abs(values)
    return sizes > jnp.maximum(absolute, relative * sizes.max(-1, initial=0))[..., None]


@jax.custom_jvp
def _as_pseudoinverse(matrix: Array, inverse: Array) -> Array:
    """Give a pseudoinverse its gradient at constant rank, which unlike that of the SVD needs no distinct values."""
    del matrix
    return inverse


@_as_pseudoinverse.defjvp
def _as_pseudoinverse_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    matrix, inverse, change = primals[0], _as_pseudoinverse(*primals), tangents[0]
    wide = matrix.shape[-2] < matrix.shape[-1]
    # Grouped for tall matrices, so that no product is a square with the longer side.
    tall, flat, change = (adjoint(item) if wide else item for item in (matrix, inverse, change))
    rows = flat @ adjoint(flat) @ adjoint(change)
    columns = adjoint(flat @ change) @ flat
    total = rows - rows @ tall @ flat + columns - flat @ tall @ columns - flat @ change @ flat
    return inverse, adjoint(total) if wide else total


def _pseudoinverse(name: str, matrix: Array, atol: Any, rtol: Any, hermitian: bool) -> tuple[Array, Array, Array]:
    """The pseudoinverse, the rank, and the singular values or eigenvalues."""
    fixed = lax.stop_gradient(matrix)
    if hermitian:
        values, left = hermitian_pairs(name, fixed)
        right = adjoint(left)
    else:
        check_decomposable(name, fixed)
        left, values, right = decompose(fixed, False)
    kept = _significant(matrix, values, atol, rtol)
    inverse = adjoint(right) * reciprocal_or_zero(jnp.where(kept, values, 0))[..., None, :] @ adjoint(left)
    return _as_pseudoinverse(jnp.broadcast_to(matrix, inverse.mT.shape), inverse), kept.sum(-1), values


@enforcing
@kernel(None)
def _pinv(input: Array, atol: Operand | None, rtol: Operand | None, hermitian: bool) -> Array:
    return _pseudoinverse("linalg.pinv", input, atol, rtol, hermitian)[0]


def _older_tolerance(name: str, older: Any, atol: Any, rtol: Any) -> bool:
    if older is not None and (atol is not None or rtol is not None):
        raise TypeError(f"give either {name}, or atol and rtol, but not both")
    return older is not None


@public(LINALG)
def pinv(input: Tensor, rcond: Any = None, hermitian: bool = False, *, atol: Any = None, rtol: Any = None) -> Tensor:
    """The Moore-Penrose inverse. Singular values up to max(atol, rtol * the largest) count as zero."""
    return _pinv(input, atol, rcond if _older_tolerance("rcond", rcond, atol, rtol) else rtol, hermitian)


@public(TORCH, TENSOR, autocast="float32")
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """The older spelling of `linalg.pinv`."""
    return _pinv(input, None, rcond, False)


@enforcing
@kernel(None)
def _matrix_rank(input: Array, atol: Operand | None, rtol: Operand | None, hermitian: bool) -> Array:
    name = "linalg.matrix_rank"
    values = hermitian_pairs(name, input)[0] if hermitian else singular_values(name, input)
    return _significant(input, values, atol, rtol).sum(-1)


@public(LINALG, autocast="float32")
def matrix_rank(input: Tensor, tol: Any = None, hermitian: bool = False, *, atol: Any = None,
                rtol: Any = None) -> Tensor:
    """The number of singular values above max(atol, rtol * the largest)."""
    return _matrix_rank(input, *((tol, 0) if _older_tolerance("tol", tol, atol, rtol) else (atol, rtol)), hermitian)


@enforcing
@kernel(SAME, differentiable=2)
def _lstsq(matrix: Array, right: Array, rcond: Scalar | None, driver: str) -> tuple[Array, Array, Array, Array]:
    check_matrices("linalg.lstsq", matrix)
    vectors = has_vectors(matrix, right)
    columns = right[..., None] if vectors else right
    check_shape("linalg.lstsq", columns)
    if matrix.ndim - right.ndim not in (0, 1) or columns.shape[-2] != matrix.shape[-2]:
        raise RuntimeError("linalg.lstsq: the right-hand side must have the input's number of rows, and its number of "
                           f"dimensions or one less, but the shapes are {list(matrix.shape)} and {list(right.shape)}")
    limit = None if rcond is None else jnp.where(rcond.real < 0, np.finfo(matrix.dtype).eps, rcond.real)
    inverse, rank, values = _pseudoinverse("linalg.lstsq", matrix, None, jnp.zeros(()) if driver == "gels" else limit,
                                           False)
    if driver == "gels":
        require(rank == min(matrix.shape[-2:]), LinAlgError, "linalg.lstsq: the driver 'gels' needs a matrix of full "
                "rank, but the input has rank {}", rank)
    batch, solution, empty = batch_of(matrix, columns), inverse @ columns, jnp.zeros(0, values.dtype)
    misses = matrix @ solution - columns
    has_residuals = driver != "gelsy" and matrix.shape[-2] > matrix.shape[-1]
    return (solution[..., 0] if vectors else solution,
            (misses.conj() * misses).real.sum(-2) if has_residuals else empty,
            jnp.zeros(0, rank.dtype) if driver == "gels" else jnp.broadcast_to(rank, batch),
            jnp.broadcast_to(values, batch + values.shape[-1:]) if driver in ("gelsd", "gelss") else empty)


@public(LINALG, returns=("solution", "residuals", "rank", "singular_values"), autocast="float32",
        differences="Every driver solves by the SVD. `driver` decides, as in PyTorch, which results are filled in.")
def lstsq(input: Tensor, b: Tensor, rcond: float | None = None, *, driver: str | None = None) -> tuple[Tensor, ...]:
    """The X of least norm among those that minimise the norm of input @ X - b."""
    driver = driver.lower() if driver else "gels" if input.is_cuda else "gelsy"
    if driver not in _DRIVERS:
        raise RuntimeError(f"linalg.lstsq: driver must be one of {_DRIVERS}, but got {driver!r}")
    solution, residuals, rank, values = _lstsq(input, b, rcond, driver)
    if driver != "gels" and residuals.numel() and not input.is_meta and (
            host_array(rank, "lstsq reads the rank to shape its residuals") < input.shape[-1]).any():
        residuals = creation.zeros(0, dtype=residuals.dtype, device=residuals.device)
    return solution, residuals, rank, values
