"""Comparisons, and tests of what kind of number an element is."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp

from torchshim._ops.arguments import expect_tensor
from torchshim._ops.pointwise.elementwise import ORDERED, is_integral
from torchshim._tensor.definitions import Array, Operand, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor, host_array


@op(TORCH, TENSOR, promote=EXACT, elementwise=True, inplace=True)
def eq(input: Array, other: Operand) -> Array:
    """input == other."""
    return input == other


@op(TORCH, TENSOR, promote=EXACT, elementwise=True, inplace=True, aliases=("not_equal",))
def ne(input: Array, other: Operand) -> Array:
    """input != other."""
    return input != other


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True, inplace=True, aliases=("less",))
def lt(input: Array, other: Operand) -> Array:
    """input < other."""
    return input < other


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True, inplace=True, aliases=("less_equal",))
def le(input: Array, other: Operand) -> Array:
    """input <= other."""
    return input <= other


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True, inplace=True, aliases=("greater",))
def gt(input: Array, other: Operand) -> Array:
    """input > other."""
    return input > other


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True, inplace=True, aliases=("greater_equal",))
def ge(input: Array, other: Operand) -> Array:
    """input >= other."""
    return input >= other


@op(TORCH, TENSOR, promote=EXACT, elementwise=True)
def isnan(input: Array) -> Array:
    """Which elements are NaN."""
    return jnp.isnan(input)


@op(TORCH, TENSOR, promote=EXACT, elementwise=True)
def isinf(input: Array) -> Array:
    """Which elements are infinite."""
    return jnp.isinf(input)


@op(TORCH, TENSOR, promote=EXACT, elementwise=True)
def isfinite(input: Array) -> Array:
    """Which elements are neither NaN nor infinite."""
    return jnp.isfinite(input)


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True)
def isposinf(input: Array) -> Array:
    """Which elements are plus infinity."""
    return jnp.isposinf(input)


@op(TORCH, TENSOR, promote=ORDERED, elementwise=True)
def isneginf(input: Array) -> Array:
    """Which elements are minus infinity."""
    return jnp.isneginf(input)


@op(TORCH, TENSOR, promote=EXACT, elementwise=True)
def isreal(input: Array) -> Array:
    """Which elements are without an imaginary part."""
    return jnp.isreal(input)


@kernel(elementwise=True)
def _isclose(input: Array, other: Array, rtol: Scalar, atol: Scalar, equal_nan: bool) -> Array:
    close = input == other
    if equal_nan:
        close |= jnp.isnan(input) & jnp.isnan(other)
    if is_integral(input):
        input, other = input.astype(jnp.float32), other.astype(jnp.float32)
    distance = jnp.abs(input - other)
    return close | jnp.isfinite(distance) & (distance <= (atol + rtol * jnp.abs(other)).real.astype(distance.dtype))


@public(TORCH, TENSOR)
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Where |input - other| <= atol + rtol * |other|."""
    if expect_tensor("isclose", input).dtype is not expect_tensor("isclose", other).dtype:
        raise RuntimeError(f"isclose needs tensors of one dtype, but {input.dtype} did not match {other.dtype}")
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance < 0:
            raise RuntimeError(f"{name} is a tolerance and cannot be negative, but got {tolerance}")
    return _isclose(input, other, rtol, atol, bool(equal_nan))


@kernel(None)
def _every(mask: Array) -> Array:
    return jnp.all(mask)


def _holds(mask: Any) -> bool:
    """Whether a mask is true throughout. On an accelerator only the answer is brought to the host."""
    return bool(host_array(mask if mask.is_cpu else _every(mask)).all())


@public(TORCH, TENSOR)
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds for every element."""
    return _holds(isclose(input, other, rtol, atol, equal_nan))


@public(TORCH, TENSOR)
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return expect_tensor("equal", input).shape == expect_tensor("equal", other).shape and _holds(eq(input, other))


@public(TENSOR, name="__contains__")
def _contains(self: Tensor, element: Any, /) -> bool:
    """Whether any element equals a number, or the matching element of a tensor."""
    if not isinstance(element, (Tensor, int, float, complex)) and not hasattr(element, "__float__"):
        raise RuntimeError(f"`in` on a tensor takes a Tensor or a number, not {type(element).__name__}")
    return not _holds(ne(self, element))
