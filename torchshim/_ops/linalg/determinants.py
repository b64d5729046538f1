"""Determinants."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._ops.linalg.matrices import adjoint, check_matrices, diagonal
from torchshim._ops.linalg.singular_values import decompose
from torchshim._ops.linalg.solvers import invert
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor


def _signed_pivots(matrix: Array) -> Array:
    """Numbers whose product is the determinant."""
    packed, pivots, _ = lax.linalg.lu(matrix)
    return jnp.where(pivots == jnp.arange(matrix.shape[-1], dtype=pivots.dtype), diagonal(packed), -diagonal(packed))


@jax.custom_jvp
def _determinant(matrix: Array) -> Array:
    return jnp.prod(_signed_pivots(matrix), -1)


def _adjugate(matrix: Array) -> Array:
    """det(A) * inv(A), in a form that also holds for a singular A."""
    left, values, right = decompose(matrix, False)
    others = jnp.prod(jnp.where(jnp.eye(matrix.shape[-1], dtype=bool), 1, values[..., None, :]), -1)
    return _determinant(left @ right)[..., None, None] * (adjoint(right) * others[..., None, :]) @ adjoint(left)


@_determinant.defjvp
def _determinant_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    (matrix,), result = primals, _determinant(*primals)
    if not matrix.size:
        return result, jnp.zeros_like(result)
    slope = lax.cond(jnp.any(result == 0), _adjugate, lambda given: result[..., None, None] * invert(given), matrix)
    return result, jnp.sum(slope.mT * tangents[0], (-2, -1))


@jax.custom_jvp
def _sign_and_log(matrix: Array) -> tuple[Array, Array]:
    pivots = _signed_pivots(matrix)
    return jnp.prod(jnp.sign(pivots), -1), jnp.sum(jnp.log(jnp.abs(pivots)), -1)


@_sign_and_log.defjvp
def _sign_and_log_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    sign, log = _sign_and_log(*primals)
    change = jnp.sum(invert(*primals).mT * tangents[0], (-2, -1))
    return (sign, log), (1j * sign * change.imag if sign.dtype.kind == "c" else jnp.zeros_like(sign), change.real)


@op(LINALG, promote=SAME, name="det", saves=())
def linalg_det(A: Array) -> Array:
    """The determinant of each matrix."""
    check_matrices("linalg.det", A, square=True)
    return _determinant(A)


@public(TORCH, TENSOR)
def det(input: Tensor) -> Tensor:
    """The determinant of each matrix."""
    return linalg_det(input)


@op(LINALG, promote=SAME, name="slogdet", returns=("sign", "logabsdet"), saves=())
def linalg_slogdet(A: Array) -> tuple[Array, Array]:
    """The sign of each determinant, and the logarithm of its absolute value."""
    check_matrices("linalg.slogdet", A, square=True)
    return _sign_and_log(A)


@public(TORCH, TENSOR, returns=("sign", "logabsdet"))
def slogdet(input: Tensor) -> tuple[Tensor, Tensor]:
    """The sign of each determinant, and the logarithm of its absolute value."""
    return linalg_slogdet(input)


@op(TORCH, TENSOR, promote=SAME, saves=())
def logdet(input: Array) -> Array:
    """The logarithm of each determinant; NaN where a real determinant is negative."""
    check_matrices("logdet", input, square=True)
    sign, log = _sign_and_log(input)
    return jnp.log(sign) + log if sign.dtype.kind == "c" else jnp.where(sign < 0, jnp.nan, log)
