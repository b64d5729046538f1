"""Python's operators on tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._ops import conversion
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.pointwise import arithmetic, comparisons, logic, powers, rounding
from torchshim._tensor import overrides, primitives
from torchshim._tensor.publish import TENSOR, public
from torchshim._tensor.tensor import Tensor

_OPERANDS = (Tensor, int, float, complex, np.generic)


def _from_array(name: str, tensor: Tensor, array: np.ndarray) -> Tensor:
    """A NumPy operand as a tensor, in the dtype that NumPy would choose, since PyTorch leaves such a call to NumPy."""
    dtype = np.result_type(tensor.dtype._numpy, array.dtype)
    return conversion.from_numpy(array.astype(np.float64 if "truediv" in name and dtype.kind in "iub" else dtype))


def _operator(name: str, function: Callable[[Any, Any], Tensor], meaning: str, autocast: str | None = None) -> None:
    def operator(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            if overrides.discovers((other,), {}):
                return getattr(Tensor, name)(self, other)
            if not isinstance(other, np.ndarray):
                return NotImplemented
            other = _from_array(name, self, other)
        return function(self, other)

    operator.__doc__ = meaning
    public(TENSOR, name=name, autocast=autocast)(operator)


def _binary(name: str, symbol: str, function: Callable[[Any, Any], Tensor], autocast: str | None = None,
            reflected: Callable[[Any, Any], Tensor] | None = None) -> None:
    _operator(f"__{name}__", function, f"self {symbol} other", autocast)
    _operator(f"__r{name}__", reflected or (lambda self, other: function(other, expect_tensor(name, self))),
              f"other {symbol} self", autocast)
    _operator(f"__i{name}__", functools.partial(primitives.update, function), f"self {symbol}= other")


def _divide_into(self: Tensor, other: Any) -> Tensor:
    """other / self, rounded twice as PyTorch rounds it."""
    return arithmetic.mul(self.reciprocal(), other)


_binary("add", "+", primitives.add)
_binary("sub", "-", arithmetic.sub)
_binary("mul", "*", arithmetic.mul)
_binary("truediv", "/", arithmetic.true_divide, reflected=_divide_into)
_binary("div", "/", arithmetic.true_divide, reflected=_divide_into)
_binary("floordiv", "//", arithmetic.floor_divide)
_binary("mod", "%", arithmetic.remainder)
_binary("pow", "**", powers.pow, "float32")
_binary("and", "&", logic.bitwise_and)
_binary("or", "|", logic.bitwise_or)
_binary("xor", "^", logic.bitwise_xor)
_binary("lshift", "<<", logic.bitwise_left_shift)
_binary("rshift", ">>", logic.bitwise_right_shift)

for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _operator(f"__{_name}__", getattr(comparisons, _name), f"self {_symbol} other")

public(TENSOR, name="__neg__")(arithmetic.neg)
public(TENSOR, name="__pos__")(arithmetic.positive)
public(TENSOR, name="__abs__")(rounding.abs)


@public(TENSOR, name="__invert__")
def _invert(self: Tensor) -> Tensor:
    """~self"""
    if self.dtype.is_floating_point or self.dtype.is_complex:
        raise TypeError(f"~ inverts integers and bools, but got {self.dtype}. Convert a mask with .bool().")
    return logic.bitwise_not(self)
