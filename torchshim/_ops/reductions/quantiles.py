"""The elements at given ranks of the order, and the most frequent one."""

from __future__ import annotations

import functools
import operator
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.kernels import require
from torchshim._ops.reductions.axes import along, picked, positions, refuse_complex, with_filled_axis
from torchshim._ops.reductions.extrema import shared_among_ties
from torchshim._ops.reductions.sorting import order_of
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Operand, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor

_ROUNDINGS = {"linear": jnp.floor, "midpoint": jnp.floor, "lower": jnp.floor, "higher": jnp.ceil, "nearest": jnp.round}


def _refuse_unranked(name: str, input: Array) -> None:
    if input.dtype.kind in "bc":
        raise NotImplementedError(f"{name} is not implemented for {input.dtype}; it takes real numbers")


@kernel(None, saves=())
def _kthvalue(input: Array, k: Scalar, dim: int, keepdim: bool) -> tuple[Array, Array]:
    _refuse_unranked("kthvalue", input)
    array, axis = with_filled_axis("kthvalue", input, dim)
    return picked(input, axis, lax.dynamic_slice_in_dim(order_of(array, axis), k - 1, 1, axis), keepdim)


@public(TORCH, TENSOR, exact_out=True, returns=("values", "indices"),
        differences="Equal elements rank in their given order. PyTorch does not say whose index it returns.")
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Tensor, Tensor]:
    """The `k`-th smallest element along a dimension, counting from one, and its index."""
    k, size = operator.index(k), input.size(dim) if input.ndim else 1
    if size and not 1 <= k <= size:
        raise RuntimeError(f"kthvalue(): along dimension {dim}, k counts from 1 to {size}, but is {k}")
    return _kthvalue(input, k, dim, keepdim)


def _middle(name: str, input: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    array, axis = with_filled_axis(name, input, dim)
    size, numbers = array.shape[axis], jnp.sum(~jnp.isnan(array), axis, keepdims=True)
    if name == "median":  # the first NaN, if there is one
        rank = jnp.where(numbers < size, numbers, (size - 1) // 2)
    else:
        rank = (jnp.where(numbers == 0, size, numbers) - 1) // 2
    return picked(input, axis, along(order_of(array, axis), axis, rank), keepdim)


def _middle_of_all(name: str, input: Array) -> Array:
    return _middle(name, input.reshape(-1), 0, False)[0]


@kernel(None, saves=lambda given: ("input",) * (given["dim"] is None))
def _median(input: Array, name: str, dim: int | None, keepdim: bool) -> Any:
    _refuse_unranked(name, input)
    if dim is not None:
        return _middle(name, input, dim, keepdim)
    if keepdim:
        raise TypeError(f"{name}(): keepdim needs a dim")
    if not input.size:
        return jnp.full((), jnp.nan if is_floating(input.dtype) else jnp.iinfo(input.dtype).min, input.dtype)
    return shared_among_ties(functools.partial(_middle_of_all, name), input)


@public(TORCH, TENSOR, exact_out=True, returns=("values", "indices"))
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element, or the lower of two; NaN if there is one. With a dimension, also the indices."""
    return _median(input, "median", dim, keepdim)


@public(TORCH, TENSOR, exact_out=True, returns=("values", "indices"))
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The median of the elements that are not NaN. With a dimension, also the indices."""
    return _median(input, "nanmedian", dim, keepdim)


@op(TORCH, TENSOR, promote=None, exact_out=True, returns=("values", "indices"), saves=(),
    differences="The index is that of the value's last occurrence. PyTorch does not say which one it returns.")
def mode(input: Array, dim: int = -1, keepdim: bool = False) -> tuple[Array, Array]:
    """The most frequent element along a dimension, or the smallest of several, and an index of it."""
    refuse_complex("mode", input, NotImplementedError)
    array, axis = with_filled_axis("mode", input, dim)
    order, places = order_of(array, axis), positions(array.shape, axis)
    ordered = along(lax.stop_gradient(array), axis, order)
    run_starts = lax.cummax(jnp.where(ordered != jnp.roll(ordered, 1, axis), places, 0), axis)
    return picked(input, axis, along(order, axis, jnp.argmax(places - run_starts, axis, keepdims=True)), keepdim)


@kernel(None, saves=())
def _quantile(input: Array, q: Operand, name: str, dim: int | None, keepdim: bool, interpolation: str) -> Array:
    require((q >= 0) & (q <= 1), RuntimeError, f"{name}(): q is a fraction from 0 to 1, but got {{}}", q)
    array, axis = with_filled_axis(name, input.reshape(-1) if dim is None else input, dim or 0)
    array = jnp.moveaxis(array, axis, -1)
    last, numbers = array.shape[-1] - 1, jnp.sum(~jnp.isnan(array), -1, keepdims=True)
    ranks = q.astype(input.dtype).reshape(-1) * jnp.maximum(numbers - 1, 0).astype(input.dtype)
    if name == "quantile":
        ranks = jnp.where(numbers <= last, last, ranks)
    ordered = along(array, -1, order_of(array, array.ndim - 1))
    below = _ROUNDINGS[interpolation](ranks)
    result = along(ordered, -1, below.astype(jnp.int64))
    if interpolation in ("linear", "midpoint"):
        above = along(ordered, -1, jnp.ceil(ranks).astype(jnp.int64))
        weight = ranks - below if interpolation == "linear" else jnp.full_like(ranks, 0.5)
        gap = jnp.where((above == result) & jnp.isinf(result), 0, above - result)
        result = jnp.where(weight < 0.5, result + weight * gap, above - gap * (1 - weight))
    kept = [1 if dim is None or other == axis else size for other, size in enumerate(input.shape)]
    return jnp.moveaxis(result, -1, 0).reshape(*q.shape, *(kept if keepdim else array.shape[:-1]))


def _checked_quantile(name: str, input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str) -> Tensor:
    if interpolation not in _ROUNDINGS:
        raise RuntimeError(f"{name}() interpolation must be one of {', '.join(_ROUNDINGS)}, but got {interpolation!r}")
    if not input.numel() or input.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"{name}() takes float32 or float64 values, one or more, "
                           f"but got {input.dtype} of shape {list(input.shape)}")
    if isinstance(q, Tensor) and (q.ndim > 1 or q.dtype is not input.dtype):
        raise RuntimeError(f"{name}(): q is one fraction or a vector of them in the input's dtype, "
                           f"but got {q.dtype} of shape {list(q.shape)}")
    if isinstance(q, Tensor) and interpolation != "linear":  # it then only chooses elements
        q = q.detach()
    return _quantile(input, q, name, dim, keepdim, interpolation)


@public(TORCH, TENSOR, autocast="float32")
def quantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *,
             interpolation: str = "linear") -> Tensor:
    """The value below which a share `q` of the elements lies. A vector `q` gives a new first dimension."""
    return _checked_quantile("quantile", input, q, dim, keepdim, interpolation)


@public(TORCH, TENSOR, autocast="float32")
def nanquantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *,
                interpolation: str = "linear") -> Tensor:
    """The quantile of the elements that are not NaN."""
    return _checked_quantile("nanquantile", input, q, dim, keepdim, interpolation)
