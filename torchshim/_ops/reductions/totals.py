"""Sums, products and counts over dimensions."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast, is_inexact
from torchshim._ops.arguments import Dims, integers, reduced_axes
from torchshim._ops.reductions.axes import filled_axes, wide
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import SPECIAL, TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor


def total_dtype(input: Array, dtype: Any) -> Any:
    """The dtype of a sum or a product: the one asked for, else int64 for integers and bools, else the input's."""
    if dtype is not None:
        return dtype
    return jnp.dtype(jnp.int64) if input.dtype.kind in "iub" else input.dtype


def _total(input: Array, dim: Dims, keepdim: bool, dtype: Any) -> Array:
    return jnp.sum(wide(cast(input, dtype)), reduced_axes(dim, input.ndim), keepdims=keepdim)


def _without_nan(input: Array) -> Array:
    return jnp.where(jnp.isnan(input), 0, input) if is_inexact(input.dtype) else input


def _mean_dtype(name: str, dtype: Any) -> Any:
    if not is_inexact(dtype):
        raise RuntimeError(f"{name}() is not defined for {dtype}. "
                           "Convert to floating point or complex, as with .float().")
    return dtype


@op(TORCH, TENSOR, promote=None, autocast="float32")
def sum(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The sum over some dimensions, or over all. Integers and bools add up as int64."""
    dtype = total_dtype(input, dtype)
    return cast(_total(input, dim, keepdim, dtype), dtype)


@op(TORCH, TENSOR, promote=None)
def nansum(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The sum of the elements that are not NaN."""
    dtype = total_dtype(input, dtype)
    return cast(_total(_without_nan(input), dim, keepdim, dtype), dtype)


@op(TORCH, TENSOR, promote=None)
def mean(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The mean over some dimensions, or over all."""
    dtype = _mean_dtype("mean", input.dtype if dtype is None else dtype)
    count = math.prod(input.shape[axis] for axis in reduced_axes(dim, input.ndim))
    return cast(_total(input, dim, keepdim, dtype) / count, dtype)


@op(TORCH, TENSOR, promote=None)
def nanmean(input: Array, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The mean of the elements that are not NaN."""
    _mean_dtype("nanmean", input.dtype)
    dtype = _mean_dtype("nanmean", input.dtype if dtype is None else dtype)
    total = _total(_without_nan(input), dim, keepdim, dtype)
    return cast(total / _total(~jnp.isnan(input), dim, keepdim, jnp.int64).astype(total.dtype), dtype)


@op(TORCH, TENSOR, promote=None, autocast="float32")
def prod(input: Array, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None) -> Array:
    """The product over one dimension, or over all. Integers and bools multiply as int64."""
    if isinstance(dim, tuple):
        raise TypeError(f"prod(): argument 'dim' must be one integer, not {dim}")
    dtype = total_dtype(input, dtype)
    return cast(jnp.prod(wide(cast(input, dtype)), reduced_axes(dim, input.ndim), keepdims=keepdim), dtype)


def _logical(reduce: Any, input: Array, dim: Dims, keepdim: bool) -> Array:
    result = reduce(cast(input, bool), () if dim == () else reduced_axes(dim, input.ndim), keepdims=keepdim)
    return result.astype(jnp.uint8) if input.dtype == jnp.uint8 else result


@op(TORCH, TENSOR, promote=None)
def any(input: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    """Whether some element is not zero. The result is bool, but uint8 for uint8."""
    return _logical(jnp.any, input, dim, keepdim)


@op(TORCH, TENSOR, promote=None)
def all(input: Array, dim: Dims = None, keepdim: bool = False) -> Array:
    """Whether no element is zero. The result is bool, but uint8 for uint8."""
    return _logical(jnp.all, input, dim, keepdim)


@op(TORCH, TENSOR, promote=None)
def count_nonzero(input: Array, dim: Dims = None) -> Array:
    """The number of elements that are not zero."""
    return _total(cast(input, bool), dim, False, jnp.int64)


@op(TORCH, TENSOR, promote=None)
def hash_tensor(input: Array, dim: Dims = None, *, keepdim: bool = False, mode: int = 0) -> Array:
    """The exclusive or of the elements' bits, each widened to float64 or int64, over some dimensions or over all."""
    if mode != 0:
        raise RuntimeError(f"hash_tensor(): the only mode is 0, the exclusive or, but got {mode}")
    axes = filled_axes("hash_tensor", input, dim)
    bits = lax.bitcast_convert_type(cast(input, jnp.float64 if is_inexact(input.dtype) else jnp.int64), jnp.uint64)
    result = lax.reduce_xor(bits, axes)
    return lax.expand_dims(result, axes) if keepdim else result


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _log_sum_exp(input: Array, axes: tuple[int, ...]) -> Array:
    peak = jnp.max(input.real, axes, keepdims=True, initial=-jnp.inf)
    peak = jnp.where(jnp.isinf(peak), 0, peak)
    return jnp.log(jnp.sum(jnp.exp(input - peak), axes, keepdims=True)) + peak


@_log_sum_exp.defjvp
def _log_sum_exp_jvp(axes: tuple[int, ...], primals: Any, tangents: Any) -> tuple[Array, Array]:
    result = _log_sum_exp(primals[0], axes)
    return result, jnp.sum(tangents[0] * jnp.exp(primals[0] - result), axes, keepdims=True)


@op(TORCH, TENSOR, SPECIAL, promote=INT_TO_FLOAT, autocast="float32")
def logsumexp(input: Array, dim: Dims, keepdim: bool = False) -> Array:
    """log(sum(exp(input))) over some dimensions, without overflow."""
    axes = reduced_axes(dim, input.ndim)
    result = _log_sum_exp(input, axes)
    return result if keepdim else result.squeeze(axes)


@public(TENSOR)
def sum_to_size(input: Tensor, *sizes: Any, size: Any = None) -> Tensor:
    """Sum down to a shape that would broadcast to this tensor's."""
    shape = integers(sizes, size)
    if len(shape) > input.ndim or [1 for part, whole in zip(shape[::-1], input.shape[::-1]) if part not in (1, whole)]:
        raise RuntimeError(f"cannot sum {list(input.shape)} down to {list(shape)}, which does not broadcast to it")
    if shape and shape == input.shape:
        return input
    terms = input if is_inexact(input.dtype._numpy) else primitives.cast(input, dtypes.int64)
    return primitives.sum_to_size(terms, shape)
