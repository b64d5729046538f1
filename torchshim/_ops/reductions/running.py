"""Running totals and extremes along a dimension."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.reductions.axes import along, positions, refuse_complex, wide, with_axis
from torchshim._ops.reductions.totals import total_dtype
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor


def _running_total(accumulate: Any, input: Array, dim: int, dtype: Any) -> Array:
    dtype = total_dtype(input, dtype)
    if dtype == bool:
        raise NotImplementedError(f"{accumulate.__name__} is not implemented for dtype=torch.bool")
    return cast(accumulate(*with_axis(wide(cast(input, dtype)), dim)), dtype).reshape(input.shape)


@op(TORCH, TENSOR, promote=None, autocast="float32")
def cumsum(input: Array, dim: int, *, dtype: Any = None) -> Array:
    """The running sum. Integers and bools add up as int64."""
    return _running_total(lax.cumsum, input, dim, dtype)


@op(TORCH, TENSOR, promote=None, autocast="float32")
def cumprod(input: Array, dim: int, *, dtype: Any = None) -> Array:
    """The running product. Integers and bools multiply as int64."""
    return _running_total(lax.cumprod, input, dim, dtype)


def _publish_in_place(function: Any, name: str) -> None:
    def in_place(input: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
        if dtype not in (None, input.dtype):
            raise RuntimeError(f"{name}_(): dtype={dtype} differs from the tensor's {input.dtype}")
        return primitives.assign(input, function(input, dim, dtype=input.dtype))

    in_place.__doc__ = f"The in-place form of `{name}`, which keeps the tensor's dtype."
    public(TENSOR, name=f"{name}_")(in_place)


_publish_in_place(cumsum, "cumsum")
_publish_in_place(cumprod, "cumprod")


def _running_extreme(accumulate: Any, input: Array, dim: int) -> tuple[Array, Array]:
    refuse_complex(accumulate.__name__, input, NotImplementedError)
    array, axis = with_axis(input, dim)
    keys = lax.stop_gradient(array.astype(jnp.uint8) if array.dtype == bool else array)
    records = (keys == accumulate(keys, axis)) | jnp.isnan(keys)
    index = lax.cummax(jnp.where(records, positions(array.shape, axis), 0), axis)
    return along(array, axis, index).reshape(input.shape), index.reshape(input.shape)


@op(TORCH, TENSOR, promote=None, exact_out=True, returns=("values", "indices"))
def cummax(input: Array, dim: int) -> tuple[Array, Array]:
    """The largest element so far, and the last index at which it stood."""
    return _running_extreme(lax.cummax, input, dim)


@op(TORCH, TENSOR, promote=None, exact_out=True, returns=("values", "indices"))
def cummin(input: Array, dim: int) -> tuple[Array, Array]:
    """The smallest element so far, and the last index at which it stood."""
    return _running_extreme(lax.cummin, input, dim)


def _log_add_complex(total: Array, item: Array) -> tuple[Array, Array]:
    """One step of the scan. The imaginary part stays on the branch of the larger term, as PyTorch's does."""
    smaller = item.real < total.real
    high, low = jnp.where(smaller, total, item), jnp.where(smaller, item, total)
    result = jnp.where(low.real == -jnp.inf, high, high + jnp.log1p(jnp.exp(low - high)))
    return result, result


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_cum_sum_exp(input: Array, axis: int) -> Array:
    if input.dtype.kind != "c":
        return lax.cumlogsumexp(input, axis)
    start = jnp.full(input.shape[:axis] + input.shape[axis + 1:], -jnp.inf, input.dtype)
    return jnp.moveaxis(lax.scan(_log_add_complex, start, jnp.moveaxis(input, axis, 0))[1], 0, axis)


@_log_cum_sum_exp.defjvp
def _log_cum_sum_exp_jvp(axis: int, primals: Any, tangents: Any) -> tuple[Array, Array]:
    """A running mean of the tangents, weighted by exp(input).

    The weights are scaled by the largest input so far, which is exact. The result would bring in its rounding.
    """
    (input,), (tangent,) = primals, tangents
    peak = jnp.maximum(lax.cummax(lax.stop_gradient(input.real), axis), jnp.finfo(input.dtype).min)
    kept = jnp.exp(jnp.where(positions(input.shape, axis) == 0, -jnp.inf, jnp.roll(peak, 1, axis) - peak))

    def running(terms: Array) -> Array:
        return lax.associative_scan(lambda early, late: (early[0] * late[0], early[1] * late[0] + late[1]),
                                    (kept, terms), axis=axis)[1]

    weights = jnp.exp(input - peak)
    total = running(weights)
    return _log_cum_sum_exp(input, axis), running(tangent * weights) / jnp.where(total == 0, 1, total)


@op(TORCH, TENSOR, promote=FLOATING)
def logcumsumexp(input: Array, dim: int) -> Array:
    """log(cumsum(exp(input))), without overflow."""
    return _log_cum_sum_exp(*with_axis(input, dim)).reshape(input.shape)
