"""Eigenvalues and eigenvectors."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.linalg.matrices import (LinAlgError, adjoint, check_matrices, checked_op, diagonal, hermitian_from,
                                            reciprocal_or_zero, repeats, undefined_where)
from torchshim._ops.linalg.solvers import solve_system
from torchshim._ops.validation import enforcing
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, public
from torchshim._tensor.strides import column_major
from torchshim._tensor.tensor import Tensor


def _turn(values: Array, vectors: Array, inner: Array) -> Array:
    """The change of the eigenvectors, given the change of the matrix in their basis."""
    return vectors @ (inner * reciprocal_or_zero(values[..., None, :] - values[..., None]))


@jax.custom_jvp
def _hermitian_pairs(matrix: Array) -> tuple[Array, Array]:
    vectors, values = lax.linalg.eigh(matrix, symmetrize_input=False)
    return values, vectors


@_hermitian_pairs.defjvp
def _hermitian_pairs_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    values, vectors = _hermitian_pairs(*primals)
    inner = adjoint(vectors) @ tangents[0] @ vectors
    return (values, vectors), (diagonal(inner).real, _turn(values, vectors, inner))


def hermitian_pairs(name: str, matrix: Array, triangle: str = "L") -> tuple[Array, Array]:
    """The eigenvalues and eigenvectors of traced Hermitian matrices, of which one triangle is read."""
    check_matrices(name, matrix, square=True)
    if triangle not in ("L", "U", "l", "u"):
        raise RuntimeError(f"{name}: UPLO names the triangle to read, 'L' or 'U', and cannot be {triangle!r}")
    whole = hermitian_from(matrix, triangle in "Uu")
    require(jnp.isfinite(whole).all(), LinAlgError,
            f"{name} needs finite values, but the matrix holds NaN or infinity")
    return _hermitian_pairs(whole)


_FINITE = "A matrix with a NaN or an infinity always raises LinAlgError; PyTorch returns NaNs for some."


@enforcing
@kernel(SAME, strides=column_major)
def _eigh(input: Array, triangle: str) -> tuple[Array, Array, Array]:
    values, vectors = hermitian_pairs("linalg.eigh", input, triangle)
    return values, vectors, repeats(values)


@public(LINALG, returns=("eigenvalues", "eigenvectors"), autocast="float32", differences=_FINITE)
def eigh(input: Tensor, UPLO: str = "L") -> tuple[Tensor, Tensor]:
    """The eigenvalues of each Hermitian matrix in rising order, and its eigenvectors as columns."""
    values, vectors, degenerate = _eigh(input, UPLO)
    return values, undefined_where(vectors, degenerate)


@checked_op(LINALG, autocast="float32", differences=_FINITE)
def eigvalsh(input: Array, UPLO: str = "L") -> Array:
    """The eigenvalues of each Hermitian matrix in rising order."""
    return hermitian_pairs("linalg.eigvalsh", input, UPLO)[0]


@jax.custom_jvp
def _pairs(matrix: Array) -> tuple[Array, Array]:
    values, vectors = lax.linalg.eig(matrix, compute_left_eigenvectors=False)
    return values, vectors


@_pairs.defjvp
def _pairs_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    values, vectors = _pairs(*primals)
    inner = solve_system(vectors, tangents[0].astype(vectors.dtype) @ vectors)[0]
    turn = _turn(values, vectors, inner)
    stretch = jnp.sum(vectors.conj() * turn, -2, keepdims=True).real  # taken out, since the vectors keep length 1
    return (values, vectors), (diagonal(inner), turn - vectors * stretch)


def _check_general(name: str, matrix: Array) -> None:
    check_matrices(name, matrix, square=True)
    require(jnp.isfinite(matrix).all(), RuntimeError, f"{name} needs finite values, but the matrix holds NaN or "
            "infinity")


@enforcing
@kernel(SAME, strides=column_major)
def _eig(input: Array) -> tuple[Array, Array, Array]:
    _check_general("linalg.eig", input)
    values, vectors = _pairs(input)
    return values, vectors, repeats(values)


@public(LINALG, returns=("eigenvalues", "eigenvectors"), autocast="float32")
def eig(input: Tensor) -> tuple[Tensor, Tensor]:
    """The complex eigenvalues of each matrix, and its eigenvectors as columns of length 1."""
    values, vectors, degenerate = _eig(input)
    return values, undefined_where(vectors, degenerate)


@checked_op(LINALG, autocast="float32")
def eigvals(input: Array) -> Array:
    """The complex eigenvalues of each matrix."""
    _check_general("linalg.eigvals", input)
    return lax.linalg.eig(input, compute_left_eigenvectors=False, compute_right_eigenvectors=False)[0]
