"""The singular value decomposition."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._catalog.records import common
from torchshim._engine.kernels import require
from torchshim._ops.linalg.matrices import (LinAlgError, adjoint, check_matrices, checked_op, diagonal,
                                            reciprocal_or_zero)
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import LINALG, TENSOR, TORCH

common(LINALG, "Singular vectors and eigenvectors are unique only up to a sign or a phase, which may differ from "
       "PyTorch's, and so may the order of the results of `eig` and `eigvals`.",
       "Where singular values or eigenvalues repeat, the gradient leaves out the terms that would divide by zero; "
       "PyTorch gives NaN or infinity. A loss that depends on the phase of a complex vector is not refused.")

_SMALL = 1 << 12  # elements, up to which double precision costs next to nothing
_DRIVERS = (None, "gesvd", "gesvdj", "gesvda")
_DRIVER = {"driver": "It chooses among cuSOLVER's algorithms for the same decomposition; XLA makes that choice."}


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def decompose(matrix: Array, full: bool) -> tuple[Array, Array, Array]:
    """U, S and Vh of traced matrices."""
    # Close singular values magnify the rounding of the vectors, and their gradient does so again.
    wide = matrix.astype(jnp.promote_types(matrix.dtype, jnp.float64)) if matrix.size <= _SMALL else matrix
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
            f"{name}: The algorithm failed to converge because the input matrix contained non-finite values.")


def singular_values(name: str, matrix: Array, driver: str | None = None) -> Array:
    """The singular values of traced matrices, largest first."""
    check_decomposable(name, matrix, driver)
    return lax.linalg.svd(matrix, full_matrices=False, compute_uv=False)


@checked_op(LINALG, name="svd", returns=("U", "S", "Vh"), autocast="float32", ignored=_DRIVER)
def linalg_svd(A: Array, full_matrices: bool = True, *, driver: str | None = None) -> tuple[Array, Array, Array]:
    """U, S and Vh with U @ diag(S) @ Vh = A. With `full_matrices`, U and Vh are completed to squares."""
    check_decomposable("linalg.svd", A, driver)
    return decompose(A, bool(full_matrices))


@checked_op(LINALG, autocast="float32", ignored=_DRIVER)
def svdvals(A: Array, *, driver: str | None = None) -> Array:
    """The singular values of each matrix, largest first."""
    return singular_values("linalg.svdvals", A, driver)


@checked_op(TORCH, TENSOR, returns=("U", "S", "V"), autocast="float32",
    differences="The signs or phases of the singular vectors may differ from PyTorch's.")
def svd(input: Array, some: bool = True, compute_uv: bool = True) -> tuple[Array, Array, Array]:
    """The older form of `linalg.svd`: it returns V and not Vh, and zeros for both bases without `compute_uv`."""
    if not compute_uv:
        values = singular_values("svd", input)
        left, right = (jnp.zeros((*input.shape[:-2], size, size), input.dtype) for size in input.shape[-2:])
        return left, values, right
    check_decomposable("svd", input)
    left, values, right = decompose(input, not some)
    return left, values, adjoint(right)
