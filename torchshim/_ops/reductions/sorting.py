"""Sorting, and the elements at the ends of the order. A NaN is larger than any number."""

from __future__ import annotations

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import is_floating
from torchshim._ops.reductions.axes import along, positions, refuse_complex, wide, with_axis
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import TENSOR, TORCH, op
from torchshim._tensor.strides import like_input

_ALWAYS_STABLE = {"stable": "Every sort is stable, which is one of the orders that an unstable sort may give."}


def order_of(input: Array, axis: int, descending: bool = False) -> Array:
    """The indices that sort an axis, with equal elements in their given order."""
    operands = (lax.stop_gradient(input), positions(input.shape, axis))
    if descending:
        return jnp.flip(lax.sort([jnp.flip(item, axis) for item in operands], axis, is_stable=True)[1], axis)
    return lax.sort(operands, axis, is_stable=True)[1]


def _sorted(name: str, input: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    refuse_complex(name, input)
    array, axis = with_axis(input, dim)
    order = order_of(array, axis, descending)
    return along(array, axis, order).reshape(input.shape), order.reshape(input.shape)


@op(TORCH, TENSOR, promote=None, exact_out=True, returns=("values", "indices"), ignored=_ALWAYS_STABLE,
    strides=like_input)
def sort(input: Array, dim: int = -1, descending: bool = False, *, stable: bool | None = False) -> tuple[Array, Array]:
    """The elements in order along a dimension, and the indices that they came from."""
    del stable
    return _sorted("sort", input, dim, descending)


@op(TORCH, TENSOR, promote=None, ignored=_ALWAYS_STABLE, strides=like_input)
def argsort(input: Array, dim: int = -1, descending: bool = False, *, stable: bool = False) -> Array:
    """The indices that sort a dimension."""
    del stable
    return _sorted("argsort", input, dim, descending)[1]


@op(TORCH, TENSOR, promote=None, exact_out=True, strides=like_input, saves=())
def msort(input: Array) -> Array:
    """The elements in order along the first dimension."""
    return _sorted("msort", input, 0, False)[0]


def _ranking_keys(input: Array, largest: bool) -> Array:
    """Keys whose largest are the wanted elements. XLA would tell -0 from 0, and rank a NaN by its sign bit."""
    if not is_floating(input.dtype):
        return input if largest else ~input
    keys = wide(lax.stop_gradient(input))
    if largest:
        return jnp.where(keys > 0, keys, jnp.where(keys < 0, keys, jnp.abs(keys)))
    # Moving the negative keys up by one place frees -inf for NaN.
    moved = jnp.where(keys > 0, lax.nextafter(-keys, jnp.zeros_like(keys)), jnp.abs(keys))
    return jnp.where(jnp.isnan(keys), -jnp.inf, moved)


@op(TORCH, TENSOR, promote=None, exact_out=True, returns=("values", "indices"),
    ignored={"sorted": "The result is always sorted, which is one of the orders that `sorted=False` allows."},
    differences="Among equal elements the first are taken. PyTorch does not say which it takes.")
def topk(input: Array, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> tuple[Array, Array]:
    """The top `k` values of a dimension, or without `largest` the bottom `k`, and their indices."""
    del sorted
    refuse_complex("topk", input)
    if input.dtype == bool:
        raise RuntimeError("topk does not support bool input. Use .int() first.")
    array, axis = with_axis(input, dim)
    if not isinstance(k, int):
        raise TypeError(f"topk(): argument 'k' must be an integer, not {type(k).__name__}")
    if not 0 <= k <= array.shape[axis]:
        raise RuntimeError(f"cannot take k={k} elements from dim {axis}, which has {array.shape[axis]}")
    if not input.ndim:
        return input, jnp.zeros((), jnp.int64)
    index = jnp.moveaxis(lax.top_k(jnp.moveaxis(_ranking_keys(array, largest), axis, -1), k)[1], -1, axis)
    index = index.astype(jnp.int64)
    return along(array, axis, index), index
