"""Norms of matrices, and the functions that choose between a vector norm and a matrix norm."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.arguments import Dims, wrap_dims
from torchshim._ops.linalg.matrices import checked_op
from torchshim._ops.linalg.singular_values import singular_values
from torchshim._ops.linalg.solvers import checked_inverse
from torchshim._ops.reductions.vector_norms import measured, norm_input, p_norm, vector_norm_of
from torchshim._ops.validation import enforcing
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, public, write_out
from torchshim._tensor.tensor import Tensor

_MATRIX_ORDERS = ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)


# pylint: disable-next=keyword-arg-before-vararg
def _is_spectral(input: Tensor, ord: Any = None, *_: Any, **__: Any) -> bool:
    """Whether a norm may need singular values, which a matrix with a NaN does not have."""
    return ord in ("nuc", 2, -2) and input.ndim > 1


def _saved(given: Any) -> tuple[str, ...]:
    """Of a matrix norm from singular values PyTorch keeps the decomposition, and of any other norm the input."""
    dim = range(len(given["input"].shape)) if given["dim"] is None else given["dim"]
    return () if given["ord"] in ("nuc", 2, -2) and not isinstance(dim, int) and len(dim) == 2 else ("input",)


def matrix_norm_of(name: str, array: Array, order: Any, dim: Any, keepdim: bool, dtype: Any) -> Array:
    """`linalg.matrix_norm` of a traced array."""
    if array.ndim < 2 or not isinstance(dim, tuple) or len(dim) != 2:
        raise RuntimeError(f"{name}: a matrix norm needs a tensor of at least 2 dimensions and two dims, but got "
                           f"{array.ndim} dimensions and dim={dim}")
    if order not in _MATRIX_ORDERS:
        raise RuntimeError(f"{name}: order {order!r} is not supported; choose from {_MATRIX_ORDERS}")
    array, result = norm_input(name, array, dtype)
    axes = wrap_dims(dim, array.ndim)
    if order == "fro":
        return cast(p_norm(array, 2.0, axes, bool(keepdim)), result)
    if order in ("nuc", 2, -2):
        parts = singular_values(name, jnp.moveaxis(array, axes, (-2, -1)))
        parts = jnp.moveaxis(parts[..., None], (-2, -1), axes)
    else:
        parts = p_norm(array, 1.0, (axes[math.isinf(order)],))
    if order != "nuc" and order < 0 and any(not parts.shape[axis] for axis in axes):
        raise IndexError(f"{name}: the norm of order {order} is not defined for the shape {list(array.shape)}")
    norms = (parts.sum(axes, keepdims=True) if order == "nuc" else parts.min(axes, keepdims=True) if order < 0
             else parts.max(axes, keepdims=True, initial=-math.inf if parts.size else 0))
    return cast(norms if keepdim else lax.squeeze(norms, axes), result)


@checked_op(LINALG, when=_is_spectral, promote=None, autocast="float32", saves=_saved)
def matrix_norm(input: Array, ord: Any = "fro", dim: Any = (-2, -1), keepdim: bool = False, *,
                dtype: Any = None) -> Array:
    """The norm of each matrix: "fro", "nuc", or the largest (smallest, if negative) column sum (1), singular value (2)
    or row sum (inf)."""
    return matrix_norm_of("linalg.matrix_norm", input, ord, dim, keepdim, dtype)


@functools.partial(enforcing, when=_is_spectral)
@kernel(None, saves=_saved)
def _linalg_norm(input: Array, ord: Any, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    dims = tuple(range(input.ndim)) if dim is None else dim if isinstance(dim, tuple) else (dim,)
    if len(dims) not in (1, 2) and (dim is not None or ord is not None):
        raise RuntimeError(f"linalg.norm: a norm runs over 1 or 2 dimensions, but got dim={dim} for a {input.ndim}D "
                           "tensor. linalg.vector_norm takes any number.")
    if isinstance(ord, str) or ord is not None and len(dims) == 2:
        return matrix_norm_of("linalg.norm", input, ord, dims, keepdim, dtype)
    return vector_norm_of("linalg.norm", input, 2 if ord is None else ord, dim, keepdim, dtype)


@public(LINALG, name="norm")
def linalg_norm(input: Tensor, ord: Any = None, dim: Dims = None, keepdim: bool = False, *,
                dtype: Any = None) -> Tensor:
    """A vector norm over one dimension or a matrix norm over two. With no `ord`, the 2-norm of all their elements."""
    return _linalg_norm(measured(input, ord), ord, dim, keepdim, dtype)


@functools.partial(enforcing, when=lambda input, p, *_: p == "nuc")
@kernel(None, saves=lambda given: ("input",) * (given["p"] != "nuc"))
def _norm(input: Array, p: Any, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    if p == "nuc":
        if dim is None and input.ndim != 2:
            raise RuntimeError(f"norm: the nuclear norm needs a 2D tensor or two dims, but got a {input.ndim}D tensor")
        return matrix_norm_of("norm", input, p, (0, 1) if dim is None else dim, keepdim, dtype)
    if isinstance(p, str) and (p != "fro" or isinstance(dim, tuple) and len(dim) > 2):
        raise RuntimeError(f'norm: p must be a number, or "fro" or "nuc" over at most 2 dims, but got p={p!r} and '
                           f"dim={dim}")
    return vector_norm_of("norm", input, 2 if p in ("fro", None) else p, dim, keepdim, dtype)


@public(TORCH, autocast="float32")
def norm(input: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, out: Tensor | None = None,
         dtype: Any = None) -> Tensor:
    """The vector p-norm over some dimensions, or over all. "fro" is the 2-norm and "nuc" the nuclear matrix norm."""
    result = _norm(measured(input, p), p, dim, keepdim, dtype)
    return result if out is None else write_out("norm", out, result)


@public(TENSOR, name="norm", autocast="float32")
def _norm_method(self: Tensor, p: Any = "fro", dim: Dims = None, keepdim: bool = False, dtype: Any = None) -> Tensor:
    """The vector p-norm over some dimensions, or over all. "fro" is the 2-norm and "nuc" the nuclear matrix norm."""
    return _norm(measured(self, p), p, dim, keepdim, dtype)


@public(TORCH, autocast="float32")
def frobenius_norm(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """The older spelling of `norm(input, "fro", dim, keepdim)`."""
    return _norm(input, "fro", dim, keepdim, None)


@public(TORCH, autocast="float32")
def nuclear_norm(input: Tensor, dim: Any = None, keepdim: bool = False) -> Tensor:
    """The older spelling of `norm(input, "nuc", dim, keepdim)`. `keepdim` may take the place of `dim`."""
    return _norm(input, "nuc", None, dim, None) if isinstance(dim, bool) else _norm(input, "nuc", dim, keepdim, None)


@checked_op(LINALG, promote=None, autocast="float32")
def cond(input: Array, p: Any = None) -> Array:
    """The condition number of each matrix in a norm of `matrix_norm`, by default the 2-norm."""
    if p not in (None, *_MATRIX_ORDERS):
        raise RuntimeError(f"linalg.cond got an invalid norm type {p!r}; choose from {_MATRIX_ORDERS}")
    if p in (None, 2, -2):
        values = singular_values("linalg.cond", input)
        if not values.shape[-1]:
            return values.sum(-1)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    inverse, info = checked_inverse("linalg.cond", input, check=False)
    if not input.shape[-1]:
        return input.real.sum((-2, -1))
    inverse = jnp.where(info[..., None, None] == 0, inverse, 0)
    result = math.prod(matrix_norm_of("linalg.cond", item, p, (-2, -1), False, None) for item in (input, inverse))
    return jnp.where((info != 0) | jnp.isnan(result), math.inf, result)
