"""The singular value decomposition."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._catalog.records import common
from torchshim._engine.ir.kernels import require
from torchshim._ops.linalg.matrices import (LinAlgError, adjoint, check_matrices, checked_op, diagonal,
                                            reciprocal_or_zero, repeats, undefined_where)
from torchshim._ops.validation import enforcing
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, public
from torchshim._tensor.strides import column_major
from torchshim._tensor.tensor import Tensor

common(LINALG, "Singular vectors and eigenvectors are unique only up to a sign or a phase, which may differ from "
       "PyTorch's, and so may the order of the results of `eig` and `eigvals`.",
       "A loss that depends on the phase of a complex vector is not refused.")

_SMALL = 1 << 12  # elements, up to which double precision costs next to nothing
_DRIVERS = (None, "gesvd", "gesvdj", "gesvda")
_DRIVER = {"driver": "It chooses among cuSOLVER's algorithms for the same decomposition; XLA makes that choice."}


def _widened(matrix: Array) -> Array:
    return matrix.astype(jnp.promote_types(matrix.dtype, jnp.float64))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def decompose(matrix: Array, full: bool) -> tuple[Array, Array, Array]:
    """U, S and Vh of traced matrices."""
    # Close singular values magnify the rounding of the vectors, and their gradient does so again.
    wide = _widened(matrix) if matrix.size <= _SMALL else matrix
    left, values, right = lax.linalg.svd(wide, full_matrices=full)
    return left.astype(matrix.dtype), values.astype(jnp.finfo(matrix.dtype).dtype), right.astype(matrix.dtype)


@decompose.defjvp
def _decompose_jvp(full: bool, primals: Any, tangents: Any) -> tuple[Any, Any]:
    """Unlike JAX's rule it is finite at repeated values, where an unused U or Vh would spoil the gradient of S."""
    result, (change,) = decompose(primals[0], full), tangents
    rank, values = result[1].shape[-1], result[1][..., None, :]
    left, right = result[0][..., :rank], adjoint(result[2][..., :rank, :])
    inner = adjoint(left) @ change @ right
    # The Hermitian part of the change turns both bases together, and the rest turns them apart.
    together = (inner + adjoint(inner)) * (0.5 * reciprocal_or_zero(values - values.mT))
    apart = (inner - adjoint(inner)) * (0.5 * reciprocal_or_zero(values + values.mT))

    def turned(basis: Array, within: Array, moved: Array, width: int) -> Array:
        total = basis @ within
        if basis.shape[-2] > rank:
            total += (moved - basis @ (adjoint(basis) @ moved)) * reciprocal_or_zero(values)
        return jnp.pad(total, [(0, 0)] * (total.ndim - 1) + [(0, width - rank)])

    return result, (turned(left, together + apart, change @ right, result[0].shape[-1]), diagonal(inner).real,
                    adjoint(turned(right, together - apart, adjoint(change) @ left, result[2].shape[-2])))


def check_decomposable(name: str, matrix: Array, driver: str | None = None) -> None:
    """Raise unless traced matrices have singular values."""
    check_matrices(name, matrix)
    if driver not in _DRIVERS:
        raise RuntimeError(f"{name}: unknown driver {driver!r}; choose from {_DRIVERS}")
    require(~jnp.isnan(matrix).any(), LinAlgError,
            f"{name} cannot decompose a matrix that holds NaN")


def singular_values(name: str, matrix: Array, driver: str | None = None) -> Array:
    """The singular values of traced matrices, largest first."""
    check_decomposable(name, matrix, driver)
    return lax.linalg.svd(matrix, full_matrices=False, compute_uv=False)


def _is_degenerate(matrix: Array, values: Array) -> Array:
    """Whether a matrix's singular vectors are not unique. Values that only a rounding has made equal do not count."""
    if matrix.size <= _SMALL:
        values = lax.linalg.svd(_widened(lax.stop_gradient(matrix)), full_matrices=False, compute_uv=False)
    return repeats(values) | (matrix.shape[-2] != matrix.shape[-1]) & (values == 0).any(-1)


@enforcing
@kernel(SAME, strides=column_major, saves=())
def _svd(matrix: Array, name: str, full: bool, driver: str | None, transposed: bool) -> tuple[Array, ...]:
    check_decomposable(name, matrix, driver)
    left, values, right = decompose(matrix, full)
    return left, values, right if transposed else adjoint(right), _is_degenerate(matrix, values)


@enforcing
@kernel(SAME)
def _values_between_zeros(matrix: Array) -> tuple[Array, Array, Array]:
    values = singular_values("svd", matrix)
    left, right = (jnp.zeros((*matrix.shape[:-2], size, size), matrix.dtype) for size in matrix.shape[-2:])
    return left, values, right


@public(LINALG, name="svd", returns=("U", "S", "Vh"), autocast="float32", ignored=_DRIVER)
def linalg_svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """U, S and Vh with U @ diag(S) @ Vh = A. With `full_matrices`, U and Vh are completed to squares."""
    left, values, right, degenerate = _svd(A, "linalg.svd", bool(full_matrices), driver, True)
    return undefined_where(left, degenerate), values, undefined_where(right, degenerate)


@checked_op(LINALG, autocast="float32", ignored=_DRIVER)
def svdvals(A: Array, *, driver: str | None = None) -> Array:
    """The singular values of each matrix, largest first."""
    return singular_values("linalg.svdvals", A, driver)


@public(TORCH, TENSOR, returns=("U", "S", "V"), autocast="float32",
        differences="The signs or phases of the singular vectors may differ from PyTorch's.")
def svd(input: Tensor, some: bool = True, compute_uv: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """The older form of `linalg.svd`: it returns V and not Vh, and zeros for both bases without `compute_uv`."""
    if not compute_uv:
        return _values_between_zeros(input)
    left, values, right, degenerate = _svd(input, "svd", not some, None, False)
    return undefined_where(left, degenerate), values, undefined_where(right.contiguous(), degenerate)
