"""The QR factorisation, and Householder reflectors."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._ops.arguments import expect_tensor
from torchshim._ops.linalg.matrices import adjoint, check_matrices, check_shape, identity_like
from torchshim._ops.no_gradient import unused, without_derivative
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op, public
from torchshim._tensor.strides import column_major
from torchshim._tensor.tensor import Tensor

_MODES = ("reduced", "complete", "r")


@op(LINALG, promote=SAME, name="qr", returns=("Q", "R"), autocast="float32",
    differences='Every mode has a gradient; PyTorch refuses one for "r", and for "complete" on tall matrices.',
    strides=column_major)
def linalg_qr(A: Array, mode: str = "reduced") -> tuple[Array, Array]:
    """Orthonormal columns Q and an upper triangle R with Q @ R = A. Q is square if "complete", and empty if "r"."""
    check_matrices("linalg.qr", A)
    if mode not in _MODES:
        raise RuntimeError(f"linalg.qr received unrecognized mode {mode!r}; choose from {_MODES}")
    basis, triangle = lax.linalg.qr(A, full_matrices=mode == "complete")
    return jnp.zeros(0, A.dtype) if mode == "r" else basis, triangle


@public(TORCH, TENSOR, returns=("Q", "R"), autocast="float32")
def qr(input: Tensor, some: bool = True) -> tuple[Tensor, Tensor]:
    """The older spelling of `linalg.qr`."""
    return linalg_qr(input, "reduced" if some else "complete")


@kernel(SAME, differentiable=0, strides=column_major)
def _geqrf(input: Array) -> tuple[Array, Array]:
    check_matrices("geqrf", input)
    packed, scales = jnp.linalg.qr(input, mode="raw")
    return packed.mT, scales


@public(TORCH, TENSOR, returns=("a", "tau"), autocast="float32")
def geqrf(input: Tensor) -> tuple[Tensor, ...]:
    """The QR factorisation as LAPACK packs it: R, the reflectors below it, and their scales. It has no gradient."""
    return tuple(without_derivative("geqrf", result, input) for result in _geqrf(input))


def _reflect_in_turn(packed: Array, scales: Array, other: Array, transpose: bool) -> Array:
    """Q @ other, or Q.mH @ other, one reflector at a time. JAX can differentiate this, unlike LAPACK's form."""
    columns = packed[..., :scales.shape[-1]]
    vectors = jnp.moveaxis(jnp.tril(columns, -1) + identity_like(columns), -1, 0)[..., None]
    scales = jnp.moveaxis(scales.conj() if transpose else scales, -1, 0)[..., None, None]

    def reflect(matrix: Array, reflector: Any) -> tuple[Array, None]:
        vector, scale = reflector
        return matrix - scale * vector * (adjoint(vector) @ matrix), None

    return lax.scan(reflect, other, (vectors, scales), reverse=not transpose)[0]


@functools.partial(jax.custom_jvp, nondiff_argnums=(3,))
def _reflect(packed: Array, scales: Array, other: Array, transpose: bool) -> Array:
    if not scales.size or not other.size:
        return other
    return lax.linalg.ormqr(packed[..., :scales.shape[-1]], scales, other, transpose=transpose)


@_reflect.defjvp
def _reflect_jvp(transpose: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    change = jax.jvp(functools.partial(_reflect_in_turn, transpose=transpose), primals, tangents)[1]
    return _reflect(*primals, transpose), change


def _check_reflectors(name: str, packed: Array, scales: Array) -> None:
    check_matrices(name, packed)
    if not scales.ndim or scales.shape[:-1] != packed.shape[:-2] or scales.shape[-1] > min(packed.shape[-2:]):
        raise RuntimeError(f"{name}: tau must hold one vector for each matrix, no longer than either side of it, but "
                           f"has the shape {list(scales.shape)} for an input of shape {list(packed.shape)}")


@kernel(SAME, strides=column_major)
def _householder_product(input: Array, tau: Array) -> Array:
    _check_reflectors("linalg.householder_product", input, tau)
    if input.shape[-2] < input.shape[-1]:
        raise RuntimeError("linalg.householder_product needs at least as many rows as columns, "
                           f"but got the shape {list(input.shape)}")
    return _reflect(input, tau, identity_like(input), False)


@public(LINALG, autocast="float32")
def householder_product(input: Tensor, tau: Tensor) -> Tensor:
    """The leading columns of the product of the reflectors that `geqrf` gives."""
    if expect_tensor("householder_product", tau).numel():
        return _householder_product(input, tau)
    return _householder_product(unused(input), unused(tau))


@public(TORCH, TENSOR, autocast="float32")
def orgqr(input: Tensor, input2: Tensor) -> Tensor:
    """The older spelling of `linalg.householder_product`."""
    return householder_product(input, input2)


@kernel(SAME, strides=column_major)
def _ormqr(input: Array, input2: Array, input3: Array, left: bool, transpose: bool) -> Array:
    _check_reflectors("ormqr", input, input2)
    check_shape("ormqr", input3)
    if input3.shape[:-2] != input.shape[:-2] or input3.shape[-2 if left else -1] != input.shape[-2]:
        raise RuntimeError(f"ormqr: reflectors of shape {list(input.shape)} cannot multiply a tensor of shape "
                           f"{list(input3.shape)} from the {'left' if left else 'right'}")
    if left:
        return _reflect(input, input2, input3, bool(transpose))
    return adjoint(_reflect(input, input2, adjoint(input3), not transpose))


@public(TORCH, TENSOR, autocast="float32")
def ormqr(input: Tensor, input2: Tensor, input3: Tensor, left: bool = True, transpose: bool = False) -> Tensor:
    """Q @ input3 or input3 @ Q, where Q is the product of the reflectors that `geqrf` gives, or its adjoint."""
    if expect_tensor("ormqr", input2).numel():
        return _ormqr(input, input2, input3, left, transpose)
    return _ormqr(unused(input), unused(input2), input3, left, transpose)
