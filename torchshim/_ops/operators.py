"""Python's operators on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._ops import arithmetic, conversion
from torchshim._tensor import primitives
from torchshim._tensor.publish import TENSOR, public
from torchshim._tensor.tensor import Tensor

_OPERANDS = (Tensor, int, float, complex, np.generic)


def _operator(name: str, function: Callable[[Any, Any], Tensor], meaning: str) -> None:
    def operator(self: Tensor, other: Any) -> Any:
        if not isinstance(other, _OPERANDS):
            if not isinstance(other, np.ndarray):
                return NotImplemented
            other = conversion.from_numpy(other.copy())
        return function(self, other)

    operator.__doc__ = meaning
    public(TENSOR, name=name)(operator)


def _binary(name: str, symbol: str, function: Callable[[Any, Any], Tensor]) -> None:
    _operator(f"__{name}__", function, f"self {symbol} other")
    _operator(f"__r{name}__", lambda self, other: function(other, self), f"other {symbol} self")
    _operator(f"__i{name}__", lambda self, other: primitives.assign_result(self, function(self, other)),
              f"self {symbol}= other")


_binary("add", "+", primitives.add)
_binary("sub", "-", arithmetic.sub)
_binary("mul", "*", arithmetic.mul)
_binary("truediv", "/", arithmetic.true_divide)
_binary("floordiv", "//", arithmetic.floor_divide)
public(TENSOR, name="__neg__")(arithmetic.neg)
