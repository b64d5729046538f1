"""The LU factorisation, and solving with it."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.linalg.matrices import (adjoint as adjoint_of, asked_to_check, batch_of, batched, check_matrices,
                                            check_shape, check_system, checked_op, diagonal, first_position,
                                            identity_like, substitute)
from torchshim._ops.validation import enforce
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, public, write_out
from torchshim._tensor.strides import column_major
from torchshim._tensor.tensor import Tensor

_PIVOTING = {"pivot": "The factorisation always pivots, as PyTorch's does on the CPU."}


def zero_pivot(packed: Array) -> Array:
    """The place of the first zero on the diagonal of U, counted from 1, or 0."""
    return first_position(diagonal(packed) == 0)


def _rows(matrix: Array, order: Array) -> Array:
    batch = batch_of(matrix, order[..., None])
    if not matrix.size or not order.size:
        return batched(matrix, batch)
    return jnp.take_along_axis(batched(matrix, batch), batched(order[..., None], batch), -2, mode="promise_in_bounds")


def solve_factored(packed: Array, order: Array, right: Array, transpose: bool = False) -> Array:
    """Solve A @ X = right, or A.mT @ X = right, where the rows `order` of A have the packed factors L and U."""
    if transpose:
        permuted = substitute(packed.mT, substitute(packed.mT, right, lower=True), lower=False, unit=True)
        return _rows(permuted, jnp.argsort(order, -1))
    return substitute(packed, substitute(packed, _rows(right, order), lower=True, unit=True), lower=False)


def _order(name: str, packed: Array, pivots: Array) -> Array:
    """The order of rows that LAPACK's pivots, a row to swap with at each step, lead to."""
    rows = packed.shape[-2]
    if pivots.dtype != np.int32 or pivots.shape != (*packed.shape[:-2], min(packed.shape[-2:])):
        raise RuntimeError(f"{name}: expected int32 pivots as linalg.lu_factor gives for the shape "
                           f"{list(packed.shape)}, but got {pivots.dtype} of shape {list(pivots.shape)}")
    require((pivots >= 1) & (pivots <= rows), RuntimeError,
            f"{name}: pivots must be between 1 and {rows}, but got {{}}", pivots)
    if not pivots.size:
        return jnp.broadcast_to(jnp.arange(rows, dtype=np.int32), packed.shape[:-1])
    return lax.linalg.lu_pivots_to_permutation(pivots - 1, rows)


def _permutation_matrix(order: Array, dtype: Any) -> Array:
    return (jnp.arange(order.shape[-1], dtype=order.dtype)[:, None] == order[..., None, :]).astype(dtype)


def _triangles(packed: Array) -> tuple[Array, Array]:
    rank = min(packed.shape[-2:])
    return jnp.tril(packed[..., :rank], -1) + identity_like(packed[..., :rank]), jnp.triu(packed[..., :rank, :])


def _factor(name: str, matrix: Array, check: bool) -> tuple[Array, Array, Array]:
    check_matrices(name, matrix)
    packed, pivots, _ = lax.linalg.lu(matrix)
    info = zero_pivot(packed)
    if check:
        require(info == 0, RuntimeError, f"{name}: the diagonal element {{}} of U is zero, and lu_solve would divide "
                "by it. linalg.lu and linalg.lu_factor_ex also factorise singular matrices.", info)
    return packed, pivots + 1, info


# pylint: disable=unused-argument  # `unsupported` turns away every `pivot` but the default


@checked_op(LINALG, returns=("LU", "pivots"), unsupported=_PIVOTING, strides=column_major)
def lu_factor(A: Array, *, pivot: bool = True) -> tuple[Array, Array]:
    """L and U packed in one matrix, and the row, counted from 1, that each row was swapped with."""
    return _factor("linalg.lu_factor", A, True)[:2]


@checked_op(LINALG, when=asked_to_check, returns=("LU", "pivots", "info"), unsupported=_PIVOTING, strides=column_major)
def lu_factor_ex(A: Array, *, pivot: bool = True, check_errors: bool = False) -> tuple[Array, Array, Array]:
    """As `lu_factor`, with the place of the first zero pivot (or 0) in place of an error."""
    return _factor("linalg.lu_factor_ex", A, check_errors)


@public(LINALG, name="lu", returns=("P", "L", "U"), unsupported=_PIVOTING)
def linalg_lu(A: Tensor, *, pivot: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """A permutation P, a unit lower triangle L and an upper triangle U with P @ L @ U = A."""
    lower, upper, permutation = _unpack(*lu_factor_ex(A)[:2], True, True)  # its own pivots need not be waited for
    return permutation, lower, upper


@public(TORCH, unsupported=_PIVOTING)
def lu(A: Tensor, pivot: bool = True, get_infos: bool = False, out: Any = None) -> tuple[Tensor, ...]:
    """The older spelling of `linalg.lu_factor`, or with `get_infos` of `linalg.lu_factor_ex`."""
    result = lu_factor_ex(A)[:3 if get_infos else 2]
    return result if out is None else write_out("lu", out, result)


@public(TENSOR, name="lu", unsupported=_PIVOTING)
def _lu_method(self: Tensor, pivot: bool = True, get_infos: bool = False) -> tuple[Tensor, ...]:
    """The older spelling of `linalg.lu_factor`, or with `get_infos` of `linalg.lu_factor_ex`."""
    return lu(self, get_infos=get_infos)


# pylint: enable=unused-argument


@kernel(SAME, differentiable=2)
def _unpack(packed: Array, pivots: Raw, data: bool, permutation: bool) -> tuple[Array, Array, Array]:
    check_shape("lu_unpack", packed)
    empty = jnp.zeros(0, packed.dtype)
    lower, upper = _triangles(packed) if data else (empty, empty)
    if not permutation:
        return lower, upper, empty
    return lower, upper, _permutation_matrix(_order("lu_unpack", packed, pivots), packed.dtype)


@public(TORCH, returns=("P", "L", "U"))
def lu_unpack(LU_data: Tensor, LU_pivots: Tensor, unpack_data: bool = True,
              unpack_pivots: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    """P, L and U from the results of `linalg.lu_factor`. What is not asked for comes back empty."""
    lower, upper, permutation = _unpack(LU_data, LU_pivots, unpack_data, unpack_pivots)
    enforce()
    return permutation, lower, upper


@checked_op(LINALG, name="lu_solve", strides=column_major)
def linalg_lu_solve(LU: Array, pivots: Raw, B: Array, *, left: bool = True, adjoint: bool = False) -> Array:
    """Solve A @ X = B, or X @ A = B, from `lu_factor(A)`. With `adjoint`, A.mH takes the place of A."""
    check_system("linalg.lu_solve", LU, B, left)
    order, right = _order("linalg.lu_solve", LU, pivots), B if left else adjoint_of(B)
    solution = (solve_factored(LU.conj(), order, right, transpose=True) if adjoint == left
                else solve_factored(LU, order, right))
    return solution if left else adjoint_of(solution)


@public(TORCH, TENSOR, autocast="float32")
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor) -> Tensor:
    """The older spelling of `linalg.lu_solve`, with the right-hand side first."""
    return linalg_lu_solve(LU_data, LU_pivots, input)
