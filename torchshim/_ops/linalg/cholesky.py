"""The Cholesky factorisation, and solving with it."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.linalg.matrices import (LinAlgError, adjoint, asked_to_check, check_matrices, check_system,
                                            checked_op, diagonal, first_position, hermitian_from, identity_like,
                                            substitute)
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op
from torchshim._tensor.strides import column_major

_NOT_DEFINITE = "the matrix is not positive-definite, so it has no Cholesky factor"


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _lower_factor(matrix: Array, upper: bool) -> Array:
    return lax.linalg.cholesky(hermitian_from(matrix, upper), symmetrize_input=False)


@_lower_factor.defjvp
def _lower_factor_jvp(upper: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """JAX's rule is the same for a Hermitian change. This one also treats any other as PyTorch does."""
    lower = _lower_factor(primals[0], upper)
    inner = substitute(lower, adjoint(substitute(lower, adjoint(tangents[0]), lower=True)), lower=True)
    return lower, lower @ (jnp.tril(inner) + jnp.tril(adjoint(inner), -1)) * 0.5


def _factor(name: str, matrix: Array, upper: bool) -> tuple[Array, Array]:
    """The factor, and whether each matrix has one."""
    check_matrices(name, matrix, square=True)
    lower = _lower_factor(matrix, bool(upper))
    return adjoint(lower) if upper else lower, jnp.all(diagonal(lower).real > 0, -1)


def _checked_factor(name: str, matrix: Array, upper: bool) -> Array:
    factor, found = _factor(name, matrix, upper)
    require(found, LinAlgError, f"{name}: {_NOT_DEFINITE}. linalg.cholesky_ex tells which leading minor is at fault.")
    return factor


def _partial_factor(matrix: Array) -> tuple[Array, Array]:
    """The factor as far as it goes, and the order of the first leading minor that is not positive. JAX reports neither.

    As LAPACK leaves it, that minor's pivot is on the diagonal, and the rest from there on is the input's.
    """

    def eliminate(rest: Array, step: Array) -> tuple[Array, Array]:
        column = lax.dynamic_index_in_dim(rest, step, -1)
        pivot = lax.dynamic_index_in_dim(column, step, -2).real
        return rest - column * (adjoint(column) / pivot), column[..., 0]

    steps = jnp.arange(matrix.shape[-1])
    columns = jnp.moveaxis(lax.scan(eliminate, matrix, steps)[1], 0, -1)
    pivots = diagonal(columns).real
    # Rounding may leave every pivot here just above zero; the least is then the one that failed.
    least = jnp.argmin(pivots, -1).astype(np.int32) + 1
    order = jnp.where(jnp.all(pivots > 0, -1), least, first_position(~(pivots > 0)))
    stop = order[..., None, None] - 1
    rest = jnp.where((steps == stop) & (steps[:, None] == stop), columns, matrix)
    return jnp.tril(jnp.where(steps < stop, columns / jnp.sqrt(pivots)[..., None, :], rest)), order


@checked_op(LINALG, name="cholesky", autocast="float32", strides=column_major)
def linalg_cholesky(input: Array, *, upper: bool = False) -> Array:
    """The lower triangular L with L @ L.mH equal to a Hermitian positive-definite matrix, or with `upper` L.mH."""
    return _checked_factor("linalg.cholesky", input, upper)


@checked_op(TORCH, TENSOR, autocast="float32", strides=column_major)
def cholesky(input: Array, upper: bool = False) -> Array:
    """The older spelling of `linalg.cholesky`."""
    return _checked_factor("cholesky", input, upper)


@checked_op(LINALG, when=asked_to_check, returns=("L", "info"), autocast="float32", strides=column_major)
def cholesky_ex(input: Array, *, upper: bool = False, check_errors: bool = False) -> tuple[Array, Array]:
    """As `cholesky`, with the order of the first leading minor that is not positive (or 0) in place of an error."""
    factor, found = _factor("linalg.cholesky_ex", input, upper)
    info = zeros = jnp.zeros(found.shape, np.int32)
    if input.size:
        whole = lax.stop_gradient(hermitian_from(input, upper))
        partial, order = lax.cond(found.all(), lambda: (whole, zeros), lambda: _partial_factor(whole))
        factor = jnp.where(found[..., None, None], factor, adjoint(partial) if upper else partial)
        info = jnp.where(found, 0, order)
    if check_errors:
        require(found, LinAlgError, f"linalg.cholesky_ex: {_NOT_DEFINITE}. Leading minor {{}} is at fault.", info)
    return factor, info


@jax.custom_jvp
def _solve(lower: Array, right: Array) -> Array:
    return substitute(adjoint(lower), substitute(lower, right, lower=True), lower=False)


@_solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """As in PyTorch, the gradient of the factor fills the whole matrix and not one triangle."""
    lower, solution = primals[0], _solve(*primals)
    change = tangents[0] @ adjoint(lower)
    return solution, _solve.fun(lower, tangents[1] - (change + adjoint(change)) @ solution)


@op(TORCH, TENSOR, promote=SAME, autocast="float32", strides=column_major)
def cholesky_solve(input: Array, input2: Array, upper: bool = False) -> Array:
    """Solve A @ X = input, given the Cholesky factor `input2` of A."""
    check_system("cholesky_solve", input2, input)
    return _solve(adjoint(input2) if upper else input2, input)


@checked_op(TORCH, TENSOR, autocast="float32", strides=column_major)
def cholesky_inverse(input: Array, upper: bool = False) -> Array:
    """The inverse of a matrix, given its Cholesky factor."""
    check_matrices("cholesky_inverse", input, square=True)
    info = first_position(diagonal(input) == 0)
    require(info == 0, LinAlgError, "cholesky_inverse: The diagonal element {} is zero, so the input matrix is "
            "singular.", info)
    return _solve(adjoint(input) if upper else input, identity_like(input))
