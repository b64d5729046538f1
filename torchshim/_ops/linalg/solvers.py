"""Square systems of equations, and inverses."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import wrap_dims
from torchshim._ops.linalg.lu import solve_factored, zero_pivot
from torchshim._ops.linalg.matrices import (LinAlgError, asked_to_check, batch_of, batched, check_matrices,
                                            check_system, checked_op, identity_like, substitute)
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op
from torchshim._tensor.strides import column_major


def _require_regular(name: str, info: Array) -> None:
    require(info == 0, LinAlgError, f"{name}: the matrix is singular, with a zero at pivot {{}}. "
            "lstsq and pinv take singular matrices.", info)


def solve_system(matrix: Array, right: Array) -> tuple[Array, Array]:
    """The solution of `matrix @ X = right`, and the place of the first zero pivot. Batches broadcast."""
    packed, _, order = lax.linalg.lu(lax.stop_gradient(matrix))
    solution = lax.custom_linear_solve(
        lambda guess: matrix @ guess, batched(right, batch_of(matrix, right)),
        lambda _, known: solve_factored(packed, order, known),
        lambda _, known: solve_factored(packed, order, known, transpose=True))
    return solution, zero_pivot(packed)


def has_vectors(matrix: Array, right: Array) -> bool:
    """Whether a right-hand side is one vector, or one vector for each matrix, and not made of matrices."""
    return right.ndim == 1 or right.shape == matrix.shape[:-1]


def _solve(name: str, matrix: Array, right: Array, left: bool, check: bool) -> tuple[Array, Array]:
    vectors = has_vectors(matrix, right)
    if vectors and not left:
        raise RuntimeError(f"{name}: B must be made of matrices when left=False; use B.unsqueeze(-2) for row vectors")
    right = right[..., None] if vectors else right
    check_system(name, matrix, right, left)
    solution, info = solve_system(matrix, right) if left else solve_system(matrix.mT, right.mT)
    if check:
        _require_regular(name, info)
    return solution[..., 0] if vectors else solution if left else solution.mT, info


@checked_op(LINALG, autocast="float32", strides=column_major)
def solve(A: Array, B: Array, *, left: bool = True) -> Array:
    """The X with A @ X = B, or with X @ A = B. B may also be one vector, or one for each matrix."""
    return _solve("linalg.solve", A, B, left, True)[0]


@checked_op(LINALG, when=asked_to_check, returns=("result", "info"), strides=column_major)
def solve_ex(A: Array, B: Array, *, left: bool = True, check_errors: bool = False) -> tuple[Array, Array]:
    """As `solve`, with the place of the first zero pivot (or 0) in place of an error."""
    return _solve("linalg.solve_ex", A, B, left, check_errors)


@op(LINALG, promote=SAME, strides=column_major)
def solve_triangular(input: Array, B: Array, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Array:
    """As `solve`, reading one triangle of `input`. With `unitriangular` its diagonal counts as ones."""
    check_system("linalg.solve_triangular", input, B, left)
    if left:
        return substitute(input, B, not upper, unitriangular)
    return substitute(input.mT, B.mT, upper, unitriangular).mT


@op(TORCH, TENSOR, promote=SAME, returns=("solution", "cloned_coefficient"), autocast="float32", strides=column_major)
def triangular_solve(input: Array, A: Array, upper: bool = True, transpose: bool = False,
                     unitriangular: bool = False) -> tuple[Array, Array]:
    """The older spelling of `linalg.solve_triangular`, with the right-hand side first. It also returns a copy of A."""
    check_system("triangular_solve", A, input)
    solution = substitute(A.mT if transpose else A, input, upper == transpose, unitriangular)
    return solution, batched(A, batch_of(A, input))


@jax.custom_jvp
def invert(matrix: Array) -> Array:
    """The inverse of traced matrices, unchecked."""
    packed, _, order = lax.linalg.lu(matrix)
    return solve_factored(packed, order, identity_like(matrix))


@invert.defjvp
def _invert_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = invert(*primals)
    return result, -(result @ tangents[0] @ result)


def checked_inverse(name: str, matrix: Array, check: bool = True) -> tuple[Array, Array]:
    """The inverse of traced matrices, and the place of the first zero pivot."""
    check_matrices(name, matrix, square=True)
    info = zero_pivot(lax.linalg.lu(lax.stop_gradient(matrix))[0])
    if check:
        _require_regular(name, info)
    return invert(matrix), info


@checked_op(LINALG, autocast="float32", strides=column_major)
def inv(A: Array) -> Array:
    """The inverse of each matrix."""
    return checked_inverse("linalg.inv", A)[0]


@checked_op(TORCH, TENSOR, autocast="float32", strides=column_major)
def inverse(input: Array) -> Array:
    """The inverse of each matrix."""
    return checked_inverse("inverse", input)[0]


@checked_op(LINALG, when=asked_to_check, returns=("inverse", "info"), autocast="float32", strides=column_major)
def inv_ex(A: Array, *, check_errors: bool = False) -> tuple[Array, Array]:
    """As `inv`, with the place of the first zero pivot (or 0) in place of an error."""
    return checked_inverse("linalg.inv_ex", A, check_errors)


def _as_square(name: str, array: Array, split: int) -> Array:
    size = math.prod(array.shape[:split])
    if size != math.prod(array.shape[split:]):
        raise RuntimeError(f"{name}: the sizes {list(array.shape[:split])} and {list(array.shape[split:])} must have "
                           "the same product")
    return array.reshape(size, size)


@checked_op(LINALG, autocast="float32")
def tensorinv(input: Array, ind: int = 2) -> Array:
    """The inverse for `tensordot` over `ind` dimensions."""
    if ind <= 0:
        raise RuntimeError(f"linalg.tensorinv: `ind` counts the leading dimensions and starts at 1, but is {ind}")
    result = checked_inverse("linalg.tensorinv", _as_square("linalg.tensorinv", input, ind))[0]
    return result.reshape(input.shape[ind:] + input.shape[:ind])


@checked_op(LINALG, autocast="float32")
def tensorsolve(input: Array, other: Array, dims: Sequence[int] | None = None) -> Array:
    """The X with tensordot(input, X, X.ndim) = other, after the `dims` of `input` are moved to its end."""
    if dims:
        input = jnp.moveaxis(input, wrap_dims(dims, input.ndim), range(-len(dims), 0))
    matrix = _as_square("linalg.tensorsolve", input, other.ndim)
    return _solve("linalg.tensorsolve", matrix, other.reshape(-1), True, True)[0].reshape(input.shape[other.ndim:])
