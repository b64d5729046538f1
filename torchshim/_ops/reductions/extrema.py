"""The largest and the smallest elements. A NaN counts as both."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._ops.arguments import Dims
from torchshim._ops.pointwise import selection
from torchshim._ops.reductions.axes import filled_axes, picked, refuse_complex, wide, with_filled_axis
from torchshim._tensor.definitions import Array
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor

_REDUCTIONS: dict[str, Callable[..., Array]] = {"max": jnp.max, "min": jnp.min}


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _bound(name: str, axes: tuple[int, ...], keepdim: bool, input: Array) -> Array:
    return _REDUCTIONS[name](input, axes, keepdims=keepdim)


@_bound.defjvp
def _bound_jvp(name: str, axes: tuple[int, ...], keepdim: bool, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """Nothing equals a NaN, so its weights are 0 / 0. XLA would turn a product with the bare mask into a choice."""
    result = _bound(name, axes, keepdim, primals[0])
    tied = wide((primals[0] == (result if keepdim else jnp.expand_dims(result, axes))).astype(result.dtype))
    weights = tied / jnp.sum(tied, axes, keepdims=True)
    return result, jnp.sum(wide(tangents[0]) * weights, axes, keepdims=keepdim).astype(result.dtype)


@op(TORCH, TENSOR, promote=None, exact_out=True)
def amax(input: Array, dim: Dims = (), keepdim: bool = False) -> Array:
    """The largest value over some dimensions, or over all. Ties share the gradient."""
    return _bound("max", filled_axes("amax", input, dim), keepdim, input)


@op(TORCH, TENSOR, promote=None, exact_out=True)
def amin(input: Array, dim: Dims = (), keepdim: bool = False) -> Array:
    """The smallest value over some dimensions, or over all. Ties share the gradient."""
    return _bound("min", filled_axes("amin", input, dim), keepdim, input)


@op(TORCH, TENSOR, promote=None, exact_out=True, returns=("min", "max"))
def aminmax(input: Array, *, dim: int | None = None, keepdim: bool = False) -> tuple[Array, ...]:
    """The smallest and the largest value over one dimension, or over all."""
    axes = filled_axes("aminmax", input, dim)
    return tuple(_bound(name, axes, keepdim, input) for name in ("min", "max"))


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def shared_among_ties(choose: Callable[[Array], Array], input: Array) -> Array:
    """The one element that `choose` picks. All that equal it share the gradient, and a NaN equals a NaN."""
    return choose(input)


@shared_among_ties.defjvp
def _shared_among_ties_jvp(choose: Callable[[Array], Array], primals: Any, tangents: Any) -> tuple[Array, Array]:
    (input,), (tangent,) = primals, tangents
    result = shared_among_ties(choose, input)
    tied = (input == result) | jnp.isnan(input) & jnp.isnan(result)
    share = jnp.sum(wide(jnp.where(tied, tangent, 0)))
    return result, (share / jnp.sum(tied).astype(share.dtype)).astype(input.dtype)


@kernel(None)
def _extreme(input: Array, name: str) -> Array:
    filled_axes(name, input, None)
    return shared_among_ties(_REDUCTIONS[name], input)


def _place(name: str, input: Array, dim: int) -> tuple[int, Array]:
    """The axis, and the index along it of the first extreme element."""
    refuse_complex(name, input)
    array, axis = with_filled_axis(name, input, dim)
    find = lax.argmax if name.endswith("max") else lax.argmin
    return axis, jnp.expand_dims(find(lax.stop_gradient(array), axis, jnp.int64), axis)


@kernel(None, saves=())
def _extreme_along(input: Array, name: str, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return picked(input, *_place(name, input, dim), keepdim)


def _overloaded(name: str, input: Tensor, dim: Any, keepdim: bool, other: Tensor | None) -> Any:
    if isinstance(dim, Tensor) and other is None and not keepdim:
        dim, other = None, dim
    if dim is not None and other is None:
        return _extreme_along(input, name, dim, keepdim)
    if dim is not None or keepdim:
        raise TypeError(f"{name}() takes (input), (input, other) or (input, dim, keepdim=False)")
    if other is None:
        return _extreme(input, name)
    return (selection.maximum if name == "max" else selection.minimum)(input, other)


@public(TORCH, TENSOR, returns=("values", "indices"))
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The largest element; with a dimension, the largest along it and their indices; with a tensor, `maximum`."""
    return _overloaded("max", input, dim, keepdim, other)


@public(TORCH, TENSOR, returns=("values", "indices"))
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Tensor | None = None) -> Any:
    """The smallest element; with a dimension, the smallest along it and their indices; with a tensor, `minimum`."""
    return _overloaded("min", input, dim, keepdim, other)


def _arg(name: str, input: Array, dim: int | None, keepdim: bool) -> Array:
    if input.dtype == bool:
        raise RuntimeError(f"{name}(): does not support bool input. Use .int() first.")
    if dim is None:
        if not input.size:
            raise IndexError(f"{name}() has no result for a tensor without elements. Pass a dim that is not empty.")
        return _place(name, input.reshape(-1), 0)[1].reshape((1,) * input.ndim if keepdim else ())
    axis, index = _place(name, input, dim)
    return index if keepdim and input.ndim else index.squeeze(axis)


@op(TORCH, TENSOR, promote=None, exact_out=True)
def argmax(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    """The index of the first largest element along a dimension, or in the flattened tensor."""
    return _arg("argmax", input, dim, keepdim)


@op(TORCH, TENSOR, promote=None, exact_out=True)
def argmin(input: Array, dim: int | None = None, keepdim: bool = False) -> Array:
    """The index of the first smallest element along a dimension, or in the flattened tensor."""
    return _arg("argmin", input, dim, keepdim)
