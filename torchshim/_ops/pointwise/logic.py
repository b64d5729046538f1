"""Logical and bitwise operations."""

from __future__ import annotations

from torchshim._engine.ir.casts import cast
from torchshim._ops.pointwise.elementwise import INTEGER, INTEGRAL
from torchshim._tensor.definitions import Array, Operand
from torchshim._tensor.publish import TENSOR, TORCH, op


def _truth(array: Array) -> Array:
    return cast(array, bool)


@op(TORCH, TENSOR, promote=None, elementwise=True, inplace=True)
def logical_and(input: Array, other: Array) -> Array:
    """Where both elements are other than zero."""
    return _truth(input) & _truth(other)


@op(TORCH, TENSOR, promote=None, elementwise=True, inplace=True)
def logical_or(input: Array, other: Array) -> Array:
    """Where at least one element is other than zero."""
    return _truth(input) | _truth(other)


@op(TORCH, TENSOR, promote=None, elementwise=True, inplace=True)
def logical_xor(input: Array, other: Array) -> Array:
    """Where exactly one element is other than zero."""
    return _truth(input) ^ _truth(other)


@op(TORCH, TENSOR, promote=None, elementwise=True, inplace=True)
def logical_not(input: Array) -> Array:
    """Where the element is zero."""
    return ~_truth(input)


@op(TORCH, TENSOR, promote=INTEGRAL, elementwise=True, inplace=True)
def bitwise_and(input: Operand, other: Operand) -> Array:
    """input & other."""
    return input & other


@op(TORCH, TENSOR, promote=INTEGRAL, elementwise=True, inplace=True)
def bitwise_or(input: Operand, other: Operand) -> Array:
    """input | other."""
    return input | other


@op(TORCH, TENSOR, promote=INTEGRAL, elementwise=True, inplace=True)
def bitwise_xor(input: Operand, other: Operand) -> Array:
    """input ^ other."""
    return input ^ other


@op(TORCH, TENSOR, promote=INTEGER, elementwise=True, inplace=True)
def bitwise_left_shift(input: Operand, other: Operand) -> Array:
    """input << other."""
    return input << other


@op(TORCH, TENSOR, promote=INTEGER, elementwise=True, inplace=True)
def bitwise_right_shift(input: Operand, other: Operand) -> Array:
    """input >> other."""
    return input >> other


@op(TORCH, TENSOR, promote=INTEGRAL, elementwise=True, inplace=True)
def bitwise_not(input: Array) -> Array:
    """~input."""
    return ~input
