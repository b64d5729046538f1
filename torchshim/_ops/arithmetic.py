"""Elementwise arithmetic."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.kernels import require
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Operand, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import INT_TO_FLOAT
from torchshim._tensor.publish import TENSOR, TORCH, op, public
from torchshim._tensor.tensor import Tensor


@kernel(elementwise=True)
def _add_scaled(input: Operand, other: Operand, alpha: Scalar) -> Array:
    if input.dtype.kind in "iub" and alpha.dtype.kind not in "iub":
        raise RuntimeError("For integral input tensors, argument alpha must not be a floating point number.")
    return input + alpha.astype(input.dtype) * other


@public(TORCH, TENSOR, inplace=True)
def add(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """input + alpha * other."""
    return primitives.add(input, other) if alpha.__class__ is int and alpha == 1 else _add_scaled(input, other, alpha)


@kernel(elementwise=True)
def _sub(input: Operand, other: Operand) -> Array:
    return input - other


@public(TORCH, TENSOR, aliases=("subtract",), inplace=True)
def sub(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """input - alpha * other."""
    if any(item.__class__ is bool or isinstance(item, Tensor) and item.dtype._numpy == bool for item in (input, other)):
        raise NotImplementedError("Subtraction with a bool tensor is not supported. Use ^, ~ or logical_xor() instead.")
    return _sub(input, other) if alpha.__class__ is int and alpha == 1 else _add_scaled(input, other, -alpha)


@op(TORCH, TENSOR, elementwise=True, aliases=("multiply",), inplace=True)
def mul(input: Operand, other: Operand) -> Array:
    """input * other."""
    return input * other


@op(TORCH, TENSOR, promote=INT_TO_FLOAT, elementwise=True, inplace=True)
def true_divide(input: Operand, other: Operand) -> Array:
    """input / other, as a float also for integers."""
    return input / other


@op(TORCH, TENSOR, elementwise=True, inplace=True)
def floor_divide(input: Operand, other: Operand) -> Array:
    """input / other, rounded down."""
    if input.dtype.kind in "iu":
        require(other != 0, RuntimeError, "ZeroDivisionError: integer division by zero")
        return input // other
    return lax.stop_gradient(jnp.where(other == 0, input / other, jnp.floor_divide(input, other)))


@op(TORCH, TENSOR, elementwise=True, aliases=("negative",), inplace=(TORCH, TENSOR))
def neg(input: Array) -> Array:
    """-input."""
    if input.dtype == np.bool_:
        raise NotImplementedError("Negation of a bool tensor is not supported. Use ~ or logical_not() instead.")
    return -input
