"""Norms of vectors, and the distances that come from them."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_inexact
from torchshim._engine.ir.kernels import require
from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import Dims, reduced_axes
from torchshim._ops.no_gradient import unused
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING, promote_types
from torchshim._tensor.publish import FUNCTIONAL, LINALG, TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor, wrap_dim

_COMPUTE_MODES = ("use_mm_for_euclid_dist_if_necessary", "use_mm_for_euclid_dist", "donot_use_mm_for_euclid_dist")
_FEW_ROWS = 25


def _squared(array: Array) -> Array:
    return array.real * array.real + array.imag * array.imag if array.dtype.kind == "c" else array * array


def _nonzero(array: Array) -> Array:
    """The array with ones for its zeros, for an expression whose value at those places is discarded."""
    return jnp.where(array == 0, 1, array)


def _norm_values(array: Array, order: float, axes: Shape) -> Array:
    if order == 2 and any(array.shape[axis] != 1 for axis in axes):  # a lone element is not squared
        return jnp.sqrt(jnp.sum(_squared(array), axes, keepdims=True))
    size = jnp.abs(array)
    if order == 0:
        return jnp.sum(size != 0, axes, size.dtype, keepdims=True)
    if order == math.inf:
        return jnp.max(size, axes, keepdims=True, initial=0)
    if order == -math.inf:
        return jnp.min(size, axes, keepdims=True, initial=math.inf)
    if order == 1 or all(array.shape[axis] == 1 for axis in axes):
        return jnp.sum(size, axes, keepdims=True)
    return jnp.sum(size ** order, axes, keepdims=True) ** (1 / order)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2, 3))
def p_norm(array: Array, order: float, axes: Shape, keepdim: bool = True) -> Array:
    """The norm of a traced array over some axes. Its gradient is zero where the norm has a corner.

    Where this is a kernel's result as it stands, the backward pass reads that, and does not compute the norm again.
    """
    norms = _norm_values(array, order, axes)
    return norms if keepdim else lax.squeeze(norms, axes)


@p_norm.defjvp
def _p_norm_jvp(order: float, axes: Shape, keepdim: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = p_norm(primals[0], order, axes, keepdim)
    change = _norm_change(primals[0], tangents[0], result if keepdim else lax.expand_dims(result, axes), order, axes)
    return result, change if keepdim else lax.squeeze(change, axes)


def _norm_change(array: Array, tangent: Array, result: Array, order: float, axes: Shape) -> Array:
    def along(direction: Array) -> Array:
        return jnp.sum((direction.conj() * tangent).real, axes, keepdims=True)

    if order == 0:
        return jnp.zeros_like(result)
    if order == 2:
        return jnp.where(result == 0, 0, along(array)) / _nonzero(result)
    size = jnp.abs(_nonzero(array))
    sign = jnp.where(array == 0, 0, array / size) if array.dtype.kind == "c" else jnp.sign(array)
    if order == 1:
        return along(sign)
    if math.isinf(order):
        extreme = (jnp.abs(array) == result) | jnp.isnan(array)
        return along(jnp.where(extreme, sign, 0)) / jnp.sum(extreme, axes, result.dtype, keepdims=True)
    slope = along(sign * (size / _nonzero(result)) ** (order - 1))
    return jnp.where(result == 0, 0, slope)


def norm_input(name: str, array: Array, dtype: Any) -> tuple[Array, np.dtype]:
    """The array in the dtype in which its norm is computed, and the dtype of that norm."""
    if not is_inexact(array.dtype):
        raise RuntimeError(f"{name} is not defined for {array.dtype}. "
                           "Convert to floating point or complex, as with .float().")
    given = dtypes.from_numpy(array.dtype)
    wanted = given if dtype is None else dtypes.from_numpy(dtype)
    if given.is_complex != wanted.is_complex or promote_types(given, wanted) is not wanted:
        raise RuntimeError(f"{name}: dtype must be as real or complex as the input and no narrower, but got {wanted} "
                           f"for a {given} input")
    return cast(array, FLOATING.working(wanted)._numpy), (wanted.to_real() if wanted.is_complex else wanted)._numpy


def vector_norm_of(name: str, array: Array, order: Any, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    """`linalg.vector_norm` of a traced array."""
    if isinstance(order, complex):
        raise RuntimeError(f"{name} takes a real order, but got {order}")
    if not isinstance(order, (int, float)):
        raise TypeError(f"{name}: the order of a vector norm must be a number, not {order!r}")
    array, result = norm_input(name, array, dtype)
    axes = reduced_axes(dim, array.ndim)
    if (order < 0 or order == math.inf) and any(not array.shape[axis] for axis in axes):
        raise RuntimeError(f"{name}: a norm of order {order} needs at least one element, "
                           f"but a reduced dimension of {list(array.shape)} is empty")
    return cast(p_norm(array, float(order), axes, bool(keepdim)), result)


def measured(tensor: Tensor, order: Any) -> Tensor:
    """The argument of a norm. That of order 0 only counts, and so gives no gradient."""
    return unused(tensor) if order == 0 else tensor


@kernel(None)
def _vector_norm(x: Array, ord: Any, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    return vector_norm_of("linalg.vector_norm", x, ord, dim, keepdim, dtype)


@public(LINALG, autocast="float32")
def vector_norm(x: Tensor, ord: Any = 2, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord) over some dimensions, or over all. Order 0 counts the non-zero elements."""
    return _vector_norm(measured(x, ord), ord, dim, keepdim, dtype)


@op(TORCH, TENSOR, autocast="float32")
def dist(input: Array, other: Array, p: float = 2) -> Array:
    """The p-norm of input - other."""
    broadcast_shapes([input.shape, other.shape])
    return vector_norm_of("dist", input - other, p, None, False, None)


@op(TORCH, TENSOR, promote=FLOATING, inplace=True, autocast="float32")
def renorm(input: Array, p: float, dim: int, maxnorm: Scalar) -> Array:
    """Scale down each slice along `dim` whose p-norm exceeds `maxnorm`, to that norm."""
    if isinstance(p, complex) or not p > 0 or input.ndim < 2:
        raise RuntimeError(f"renorm needs a real, positive p and an input with at least 2 dimensions, but got p={p} "
                           f"and {input.ndim} dimensions")
    require(maxnorm.real >= 0, RuntimeError, "renorm: maxnorm bounds a norm and cannot be negative, "
            "but got {}", maxnorm.real)
    axis = wrap_dim(dim, input.ndim)
    norms = p_norm(input, float(p), tuple(other for other in range(input.ndim) if other != axis))
    return input * jnp.where(norms > maxnorm.real, maxnorm.real / (norms + 1e-7), 1)


def _check_points(name: str, points: Array, p: float) -> None:
    if points.dtype.kind not in "fV":
        raise RuntimeError(f"{name} takes floating point tensors, but got {points.dtype}. Use .float().")
    if not p >= 0:
        raise RuntimeError(f"{name} needs p >= 0, but got {p}")


@op(TORCH, promote=FLOATING, autocast="float32")
def cdist(x1: Array, x2: Array, p: float = 2.0, compute_mode: str = "use_mm_for_euclid_dist_if_necessary") -> Array:
    """The p-norm distance from each row of `x1` (*, P, M) to each row of `x2` (*, R, M), as (*, P, R).

    Euclidean distances between more than 25 rows come from a matrix product, which is faster and less exact, unless
    `compute_mode` says otherwise.
    """
    if compute_mode not in _COMPUTE_MODES:
        raise ValueError(f"unknown compute_mode {compute_mode!r}; choose from {_COMPUTE_MODES}")
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise RuntimeError("cdist expects two tensors of at least 2D with the same number of columns, but got the "
                           f"shapes {list(x1.shape)} and {list(x2.shape)}")
    _check_points("cdist", x1, p)
    rank = len(broadcast_shapes([x1.shape[:-2], x2.shape[:-2]])) + 2
    many = max(x1.shape[-2], x2.shape[-2]) > _FEW_ROWS
    if p == 2 and (compute_mode == _COMPUTE_MODES[1] or compute_mode == _COMPUTE_MODES[0] and many):
        squares = _squared(x1).sum(-1)[..., :, None] + _squared(x2).sum(-1)[..., None, :] - 2 * (x1 @ x2.mT)
        return jnp.where(squares <= 0, 0, jnp.sqrt(jnp.where(squares <= 0, 1, squares)))
    return lax.squeeze(p_norm(x1[..., :, None, :] - x2[..., None, :, :], float(p), (rank,)), (rank,))


@op(TORCH, FUNCTIONAL, promote=FLOATING, autocast="float32")
def pdist(input: Array, p: float = 2) -> Array:
    """How far apart any two rows are in the p-norm, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    if input.ndim != 2:
        raise RuntimeError(f"pdist takes a matrix with one point in each row, but got a {input.ndim}D tensor")
    _check_points("pdist", input, p)
    first, second = np.triu_indices(len(input), 1)
    return lax.squeeze(p_norm(input[first] - input[second], float(p), (1,)), (1,))


@public(TORCH)
def norm_except_dim(v: Tensor, pow: int = 2, dim: int = 0) -> Tensor:
    """The norm of each slice along a dimension, shaped to broadcast against `v`. For dim -1, that of the whole."""
    if dim == -1:
        return v.norm(pow)
    moved = v.transpose(0, dim)
    norms = moved.reshape(len(moved), moved.shape[1:].numel()).norm(pow, 1)
    return norms.view(len(moved), *[1] * (v.ndim - 1)).transpose(0, dim)
