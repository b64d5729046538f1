"""Elementwise arithmetic."""

from __future__ import annotations

import warnings
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.pointwise.elementwise import INTEGER, REAL, Restricted, is_integral, with_slopes
from torchshim._tensor import dtypes, primitives
from torchshim._tensor.definitions import Array, Operand, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor

_NUMERIC = Restricted(kinds="ifc")


def _factor_first(name: str, keyword: str, given: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """The arguments of the old spelling `add(input, 0.5, other)`, with the factor moved to the end."""
    if len(given) != count or not all(isinstance(item, Tensor) for item in given[1:]):
        raise TypeError(f"{name}() takes {count} positional arguments; pass the factor as {keyword}=")
    warnings.warn(f"This overload of {name} is deprecated: pass the factor last, as {keyword}=", stacklevel=4)
    return *given[1:], given[0]


@kernel(elementwise=True)
def _add_scaled(input: Operand, other: Operand, alpha: Scalar) -> Array:
    if is_integral(input) and not is_integral(alpha):
        raise RuntimeError("integer tensors take only an integer alpha. "
                           "Convert them with .float() to scale by a float.")
    return input + alpha.astype(input.dtype) * other


@public(TORCH, TENSOR, inplace=True)
def add(input: Any, other: Any, *older: Any, alpha: Any = 1) -> Tensor:
    """input + alpha * other."""
    if older:
        other, alpha = _factor_first("add", "alpha", (other, *older), 2)
    if alpha.__class__ is int and alpha == 1:
        return primitives.add(input, other)
    result = _add_scaled(input, other, alpha)
    if alpha.__class__ is bool and result.dtype is not dtypes.bool_:
        raise RuntimeError(f"alpha={alpha} is a bool, but the sum is {result.dtype}. Pass a number.")
    return result


@kernel(elementwise=True)
def _sub(input: Operand, other: Operand) -> Array:
    return input - other


def _is_bool(item: Any) -> bool:
    return item._layout.dtype is dtypes.bool_ if isinstance(item, Tensor) else item.__class__ is bool


@public(TORCH, TENSOR, aliases=("subtract",), inplace=True)
def sub(input: Any, other: Any, *older: Any, alpha: Any = 1) -> Tensor:
    """input - alpha * other."""
    if older:
        other, alpha = _factor_first("sub", "alpha", (other, *older), 2)
    if _is_bool(input) or _is_bool(other):
        raise NotImplementedError("bool tensors cannot be subtracted. "
                                  "Use ^ for a difference, ~ to invert a mask, or convert with .int().")
    if alpha.__class__ is bool:
        raise RuntimeError(f"sub takes a number as alpha, not the bool {alpha}")
    return _sub(input, other) if alpha.__class__ is int and alpha == 1 else _add_scaled(input, other, -alpha)


@public(TORCH)
def rsub(input: Any, other: Any, alpha: Any = 1) -> Tensor:
    """other - alpha * input."""
    return sub(other, expect_tensor("rsub", input), alpha=alpha)


@op(TORCH, TENSOR, elementwise=True, aliases=("multiply",), inplace=True)
def mul(input: Operand, other: Operand) -> Array:
    """input * other."""
    return input * other


# JAX's own rule squares the divisor, which overflows long before the gradient does. XLA would bring
# the square back if this one divided twice.
@with_slopes(lambda tangent, _, __, other: tangent / other,
             lambda tangent, result, _, other: -tangent * (result * (1 / other)))
def quotient(input: Array, other: Array) -> Array:
    """input / other, for use inside kernels."""
    return input / other


@with_slopes(lambda tangent, _, __, other: tangent / other,
             lambda tangent, _, input, other: -tangent * (quotient(input, other) * (1 / other)))
def _quotient_of_operands(input: Array, other: Array) -> Array:
    """As PyTorch's, its backward pass reads no result, and so sees a new `.data` of either operand."""
    return input / other


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=True)
def true_divide(input: Operand, other: Operand) -> Array:
    """input / other, as a float also for integers."""
    return _quotient_of_operands(input, other)


def _check_divisor(other: Array) -> None:
    if is_integral(other):
        require(other != 0, RuntimeError, "ZeroDivisionError: integer division by zero")


def _floored(input: Array, other: Array) -> Array:
    if is_integral(input):
        return input // other
    plain, result = input / other, jnp.floor_divide(input, other)
    return lax.stop_gradient(jnp.where(other == 0, plain, jnp.where(result == 0, plain * 0, result)))


def truncated(input: Array) -> Array:
    """A floating array rounded towards zero."""
    return jnp.where(input < 0, lax.ceil(input), lax.floor(input))


@op(TORCH, TENSOR, promote=Restricted(kinds="if", numbers_alone=True), elementwise=True, inplace=True,
    differences="Its gradient is zero, where PyTorch's backward pass raises.")
def floor_divide(input: Operand, other: Operand) -> Array:
    """input / other, rounded down."""
    _check_divisor(other)
    return _floored(input, other)


@kernel(Restricted(kinds="if", widen=False, numbers_alone=True), elementwise=True)
def _trunc_divide(input: Operand, other: Operand) -> Array:
    _check_divisor(other)
    return lax.div(input, other) if is_integral(input) else truncated(input / other)


@public(TORCH, TENSOR, aliases=("divide",), inplace=True)
def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """input / other: as it is, rounded towards zero ("trunc") or rounded down ("floor")."""
    if rounding_mode is None:
        return true_divide(input, other)
    if rounding_mode not in ("trunc", "floor"):
        raise RuntimeError(f"div takes rounding_mode=None, 'trunc' or 'floor', not {rounding_mode!r}")
    return (floor_divide if rounding_mode == "floor" else _trunc_divide)(input, other)


@with_slopes(lambda tangent, *_: tangent, lambda tangent, _, x, other: -tangent * _floored(x, other))
def _modulo(input: Array, other: Array) -> Array:
    rest = lax.rem(input, other)
    return jnp.where((rest != 0) & ((rest < 0) != (other < 0)), rest + other, rest)


@op(TORCH, TENSOR, promote=REAL, elementwise=True, inplace=True)
def remainder(input: Operand, other: Operand) -> Array:
    """input % other, with the sign of `other` as in Python."""
    _check_divisor(other)
    return _modulo(input, other)


@op(TORCH, TENSOR, promote=REAL, elementwise=True, inplace=True)
def fmod(input: Array, other: Operand) -> Array:
    """The remainder with the sign of `input`, as in C."""
    _check_divisor(other)
    return lax.rem(input, other)


@op(TORCH, TENSOR, elementwise=True, aliases=("negative",), inplace=(TORCH, TENSOR))
def neg(input: Array) -> Array:
    """-input."""
    if input.dtype == np.bool_:
        raise NotImplementedError("a bool tensor has no negative. Use ~ to invert a mask, or convert with .int().")
    return -input


@public(TORCH, TENSOR)
def positive(input: Tensor) -> Tensor:
    """The tensor itself."""
    if input.dtype is dtypes.bool_:
        raise NotImplementedError("a bool tensor has no sign, so unary + does not apply. Convert it with .int().")
    return input


@kernel(_NUMERIC, elementwise=True)
def _addcmul(input: Array, tensor1: Array, tensor2: Array, value: Scalar) -> Array:
    return input + value.astype(input.dtype) * tensor1 * tensor2


@public(TORCH, TENSOR, inplace=True, autocast="widest")
def addcmul(input: Tensor, tensor1: Tensor, tensor2: Tensor, *older: Any, value: Any = 1) -> Tensor:
    """input + value * tensor1 * tensor2."""
    if older:
        tensor1, tensor2, value = _factor_first("addcmul", "value", (tensor1, tensor2, *older), 3)
    return _addcmul(input, tensor1, tensor2, value)


@kernel(_NUMERIC, elementwise=True)
def _addcdiv(input: Array, tensor1: Array, tensor2: Array, value: Scalar) -> Array:
    return input + quotient(value * tensor1, tensor2)


@public(TORCH, TENSOR, inplace=True, autocast="widest")
def addcdiv(input: Tensor, tensor1: Tensor, tensor2: Tensor, *older: Any, value: Any = 1) -> Tensor:
    """input + value * tensor1 / tensor2."""
    if older:
        tensor1, tensor2, value = _factor_first("addcdiv", "value", (tensor1, tensor2, *older), 3)
    if all(isinstance(item, Tensor) and is_integral(item._layout.spec) for item in (tensor1, tensor2)):
        raise RuntimeError("Integer division with addcdiv is not supported. Convert tensor1 or tensor2 to a float.")
    return _addcdiv(input, tensor1, tensor2, value)


@kernel(Restricted(kinds="fc"), elementwise=True)
@with_slopes(lambda tangent, _, __, ___, weight: tangent * (1 - weight),
             lambda tangent, _, __, ___, weight: tangent * weight,
             lambda tangent, _, x, end, __: tangent * (end - x))
def _lerp(input: Array, end: Array, weight: Operand) -> Array:
    # Measured from the nearer end, so that the weights 0 and 1 give the ends exactly.
    near = jnp.abs(weight) < 0.5
    return jnp.where(near, input, end) + jnp.where(near, weight, weight - 1) * (end - input)


@public(TORCH, TENSOR, inplace=True)
def lerp(input: Tensor, end: Tensor, weight: Any) -> Tensor:
    """input + weight * (end - input)."""
    for name, item in (("end", end), ("weight", weight)):
        if isinstance(item, Tensor) and item.dtype is not input.dtype and (item is end or item.ndim):
            raise RuntimeError(f"lerp: expected dtype {input.dtype} for `{name}` but got dtype {item.dtype}")
    return _lerp(input, end, weight)


def _greatest_common_divisor(input: Array, other: Array) -> Array:
    def step(pair: tuple[Array, Array]) -> tuple[Array, Array]:
        done = pair[1] == 0
        return jnp.where(done, *pair), lax.rem(*(jnp.where(done, jnp.ones_like(item), item) for item in pair))

    return lax.while_loop(lambda pair: jnp.any(pair[1] != 0), step, (jnp.abs(input), jnp.abs(other)))[0]


@op(TORCH, TENSOR, promote=INTEGER, elementwise=True, inplace=(TORCH, TENSOR))
def gcd(input: Array, other: Array) -> Array:
    """The greatest common divisor."""
    return _greatest_common_divisor(input, other)


@op(TORCH, TENSOR, promote=INTEGER, elementwise=True, inplace=(TORCH, TENSOR))
def lcm(input: Array, other: Array) -> Array:
    """The least common multiple."""
    divisor = _greatest_common_divisor(input, other)
    return jnp.abs(lax.div(input, jnp.where(divisor == 0, jnp.ones_like(divisor), divisor)) * other)
