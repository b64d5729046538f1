"""Choosing between values element by element: by a mask, by size or within bounds."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.creation import checked_number
from torchshim._ops.pointwise.elementwise import ORDERED, is_integral, only, with_slopes
from torchshim._tensor.definitions import Array, Operand, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.strides import row_major
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_BOTH = (TORCH, TENSOR)


@kernel(EXACT, elementwise=True)
def _where(condition: Raw, input: Operand, other: Operand) -> Array:
    if condition.dtype not in (np.bool_, np.uint8):
        raise RuntimeError(f"where takes a bool condition, but got {condition.dtype}. Use .bool() or a comparison.")
    return jnp.where(cast(condition, bool), input, other)


@public(TORCH)
def where(condition: Tensor, input: Any = None, other: Any = None) -> Any:
    """`input` where `condition` holds and `other` elsewhere. Given alone, the condition's true indices by dimension."""
    if input is None and other is None:
        found = np.nonzero(np.atleast_1d(host_array(expect_tensor("where", condition), "a shape depends on values")))
        return tuple(wrap_host(np.array(item, np.int64), condition._layout.spec.device) for item in found)
    return _where(condition, input, other)


@public(TENSOR, name="where")
def _where_method(input: Tensor, condition: Tensor, other: Any) -> Tensor:
    """This tensor where `condition` holds, and `other` elsewhere."""
    return _where(condition, input, other)


@kernel(None, elementwise=True, strides=row_major)
def _masked_fill(input: Raw, mask: Raw, value: Scalar) -> Array:
    if mask.dtype != np.bool_:
        raise RuntimeError(f"masked_fill needs a bool mask, but got {mask.dtype}. Use .bool() first.")
    return jnp.where(mask, cast(value, input.dtype), input)


@public(TORCH, TENSOR, inplace=True)
def masked_fill(input: Tensor, mask: Tensor, value: Any) -> Tensor:
    """`input` with `value` wherever `mask` holds."""
    if not isinstance(value, Tensor):
        value = checked_number(value, expect_tensor("masked_fill", input).dtype, many=True)
    elif value.ndim:
        raise RuntimeError("masked_fill takes a number or a tensor without dimensions, "
                           f"but got the shape {list(value.shape)}. Use where() for several values.")
    elif value.dtype.is_complex and not input.dtype.is_complex:
        raise RuntimeError(f"masked_fill: a complex value cannot be converted to {input.dtype} without overflow")
    return _masked_fill(input, mask, value)


def _share(tangent: Array, loses: Array, ties: Array) -> Array:
    return only(~loses, jnp.where(ties, tangent * 0.5, tangent))


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True)
@with_slopes(lambda tangent, _, x, other: _share(tangent, x < other, x == other),
             lambda tangent, _, x, other: _share(tangent, x > other, x == other))
def maximum(input: Array, other: Array) -> Array:
    """The larger of two elements, or NaN if either is. A tie shares the gradient."""
    return jnp.maximum(input, other)


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True)
@with_slopes(lambda tangent, _, x, other: _share(tangent, x > other, x == other),
             lambda tangent, _, x, other: _share(tangent, x < other, x == other))
def minimum(input: Array, other: Array) -> Array:
    """The smaller of two elements, or NaN if either is. A tie shares the gradient."""
    return jnp.minimum(input, other)


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True)
def fmax(input: Array, other: Array) -> Array:
    """The larger of two elements, passing over NaN."""
    return jnp.where((input >= other) | jnp.isnan(other), input, other)


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True)
def fmin(input: Array, other: Array) -> Array:
    """The smaller of two elements, passing over NaN."""
    return jnp.where((input <= other) | jnp.isnan(other), input, other)


@with_slopes(lambda tangent, _, x, low: only(x >= low, tangent),
             lambda tangent, _, x, low: only(x < low, tangent))
def _at_least(input: Array, low: Array) -> Array:
    return jnp.maximum(input, low)


@with_slopes(lambda tangent, _, x, high: only(x <= high, tangent),
             lambda tangent, _, x, high: only(x > high, tangent))
def _at_most(input: Array, high: Array) -> Array:
    return jnp.minimum(input, high)


@with_slopes(lambda tangent, _, x, low, high: only((x >= low) & (x <= high), tangent),
             lambda tangent, _, x, low, high: only((x < low) & (low < high), tangent),
             lambda tangent, _, x, low, high: only((x > high) | (high < low), tangent))
def _between(input: Array, low: Array, high: Array) -> Array:
    return jnp.minimum(jnp.maximum(input, low), high)


@kernel(ORDERED, elementwise=True)
def _clamp(input: Array, min: Operand | None, max: Operand | None) -> Array:
    return _at_least(input, min) if max is None else _at_most(input, max) if min is None else _between(input, min, max)


@public(TORCH, TENSOR, aliases=("clip",), inplace=_BOTH)
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """Each element, brought within [min, max]. Either bound may be a number, a tensor or None."""
    if min is None and max is None:
        raise RuntimeError("clamp got no bound. Pass min, max or both.")
    result = _clamp(input, min, max)
    for bound in (min, max):
        if bound is not None and not isinstance(bound, Tensor):
            checked_number(bound, result.dtype)
    return result


@public(TORCH, TENSOR, inplace=_BOTH)
def clamp_min(input: Tensor, min: Any) -> Tensor:
    """Each element, raised to at least `min`."""
    return clamp(input, min, None)


@public(TORCH, TENSOR, inplace=_BOTH)
def clamp_max(input: Tensor, max: Any) -> Tensor:
    """Each element, lowered to at most `max`."""
    return clamp(input, None, max)


@op(TORCH, TENSOR, promote=None, elementwise=True, inplace=_BOTH)
def nan_to_num(input: Array, nan: Scalar | None = 0.0, posinf: Scalar | None = None,
               neginf: Scalar | None = None) -> Array:
    """Replace NaN and the infinities, by default with zero and the largest and smallest finite numbers."""
    if is_integral(input):
        return input

    def mended(part: Array) -> Array:
        largest = jnp.finfo(part.dtype).max
        for found, given, default in ((jnp.isnan(part), nan, 0), (part == np.inf, posinf, largest),
                                      (part == -np.inf, neginf, -largest)):
            part = jnp.where(found, np.array(default, part.dtype) if given is None else cast(given, part.dtype), part)
        return part

    return lax.complex(mended(input.real), mended(input.imag)) if input.dtype.kind == "c" else mended(input)
