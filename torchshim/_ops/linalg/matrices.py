"""What the matrix functions share: checks of their arguments, and small operations on traced batches of matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.values import Shape
from torchshim._ops.pointwise.elementwise import with_slopes
from torchshim._ops.shapes import views
from torchshim._ops.validation import enforcing
from torchshim._tensor.definitions import Array, Saves, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import SAME, Promotion
from torchshim._tensor.publish import LINALG, export, public
from torchshim._tensor.strides import Rule, like_input
from torchshim._tensor.tensor import Tensor


class LinAlgError(RuntimeError):
    """A matrix does not suit an operation: it is singular, not positive definite or not finite."""

    __module__ = "torchshim.linalg"


export(LINALG, "LinAlgError", LinAlgError)


def checked_op(*namespaces: str, promote: Promotion | None = SAME, when: Callable[..., Any] | None = None,
               strides: Rule | None = None, saves: Saves = (),
               **options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `op`, for a function that may refuse a matrix. Programs catch that and try another, so it raises at the call.

    `when` says of the arguments whether there is anything to refuse. If not, the call does not wait for its result.
    """
    define = kernel(promote, strides=strides, saves=saves)
    return lambda function: public(*namespaces, **options)(enforcing(define(function), when))


def asked_to_check(*_: Any, check_errors: bool = False, **__: Any) -> bool:
    """The `when` of the functions whose names end in `_ex`."""
    return check_errors


@public(LINALG, name="diagonal")
def _diagonal_view(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of the diagonal of each matrix."""
    return views.diagonal(A, offset, dim1, dim2)


def check_shape(name: str, array: Array, square: bool = False) -> None:
    """Raise unless the array is a matrix, or a batch of them."""
    if array.ndim < 2:
        raise RuntimeError(f"{name} takes a matrix or a batch of them, but got the shape {list(array.shape)}")
    if square and array.shape[-1] != array.shape[-2]:
        raise RuntimeError(f"{name} takes square matrices, but these are {array.shape[-2]} by {array.shape[-1]}")


def check_matrices(name: str, array: Array, square: bool = False) -> None:
    """As `check_shape`, for matrices that go to LAPACK."""
    check_shape(name, array, square)
    if array.dtype.kind not in "fc" or array.dtype.itemsize < 4:
        raise NotImplementedError(f"{name} is not implemented for {array.dtype}: it takes float32, float64, complex64 "
                                  "and complex128. Convert the input with .float().")


def check_system(name: str, matrix: Array, right: Array, left: bool = True) -> None:
    """Raise unless `matrix @ X = right`, or `X @ matrix = right`, has the shapes of a square system."""
    check_matrices(name, matrix, square=True)
    check_shape(name, right)
    if matrix.shape[-1] != right.shape[-2 if left else -1]:
        raise RuntimeError(f"{name}: to solve {'AX' if left else 'XA'} = B, A {list(matrix.shape)} and B "
                           f"{list(right.shape)} need equally many {'rows' if left else 'columns'}")


def batch_of(*matrices: Array) -> Shape:
    """The batch shape that several batches of matrices broadcast to."""
    return broadcast_shapes([item.shape[:-2] for item in matrices])


def batched(matrix: Array, batch: Shape) -> Array:
    """Matrices broadcast to a batch shape."""
    return jnp.broadcast_to(matrix, batch + matrix.shape[-2:])


def adjoint(matrix: Array) -> Array:
    """The conjugate transpose."""
    return matrix.mT.conj()


def identity_like(matrix: Array) -> Array:
    """Ones on the diagonal, with the shape and dtype of `matrix`."""
    return jnp.broadcast_to(jnp.eye(matrix.shape[-2], matrix.shape[-1], dtype=matrix.dtype), matrix.shape)


def diagonal(matrix: Array) -> Array:
    """The main diagonal, as a strided slice: cheaper on both executors than a gather."""
    rows, columns = matrix.shape[-2:]
    flat = matrix.reshape(*matrix.shape[:-2], rows * columns)
    return lax.slice_in_dim(flat, 0, max(0, (min(rows, columns) - 1) * (columns + 1) + 1), columns + 1, -1)


def first_position(mask: Array) -> Array:
    """LAPACK's `info`: the place of the first true element of each row, counted from 1, or 0 if there is none."""
    return jnp.argmax(jnp.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(1, 0)]), -1).astype(np.int32)


def reciprocal_or_zero(array: Array) -> Array:
    """1 / array, with zeros left as they are."""
    return jnp.where(array == 0, 0, 1 / jnp.where(array == 0, 1, array))


def repeats(values: Array) -> Array:
    """Whether two of each matrix's eigenvalues or singular values are equal."""
    return jnp.sum(values[..., None] == values[..., None, :], (-2, -1)) > values.shape[-1]


@kernel(None, strides=like_input)
def undefined_where(vectors: Array, degenerate: Array) -> Array:
    """Eigenvectors or singular vectors as they are. For a `degenerate` matrix they have no gradient, and give NaN.

    It is a step of its own on the tape, so that the gradient of the values alone stays finite.
    """
    return _with_slope(vectors, jnp.where(degenerate, jnp.nan, 1).astype(vectors.dtype)[..., None, None])


@with_slopes(lambda tangent, _, __, slope: tangent * slope, None)
def _with_slope(array: Array, _: Array) -> Array:
    return array


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def hermitian_from(matrix: Array, upper: bool) -> Array:
    """The Hermitian matrix with one triangle of `matrix`. The gradient is shared evenly by both triangles."""
    lower = adjoint(matrix) if upper else matrix
    return jnp.where(jnp.tri(matrix.shape[-1], dtype=bool), lower, adjoint(lower))


@hermitian_from.defjvp
def _hermitian_from_jvp(upper: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    return hermitian_from(primals[0], upper), (tangents[0] + adjoint(tangents[0])) * 0.5


def substitute(triangle: Array, right: Array, lower: bool, unit: bool = False) -> Array:
    """Solve `triangle @ X = right`. Batches broadcast: right-hand sides that share a triangle become more columns."""
    batch, (rows, columns) = batch_of(triangle, right), right.shape[-2:]
    own = (1,) * (len(batch) + 2 - triangle.ndim) + triangle.shape[:-2]
    shared = [axis for axis, size in enumerate(batch) if own[axis] != size]
    kept, places = [size for axis, size in enumerate(own) if axis not in shared], range(-1 - len(shared), -1)
    moved = jnp.moveaxis(batched(right, batch), shared, places)
    wide = moved.reshape(*kept, rows, math.prod(batch[axis] for axis in shared) * columns)
    solution = lax.linalg.triangular_solve(triangle.reshape(*kept, rows, rows), wide, left_side=True, lower=lower,
                                           unit_diagonal=unit)
    return jnp.moveaxis(solution.reshape(moved.shape), places, shared)
