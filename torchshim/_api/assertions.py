"""The assertions that libraries use in place of `assert`, because PyTorch's compilers understand them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchshim import _engine
from torchshim._tensor import dtypes
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor, host_array, value_of

Message = Callable[[], Any] | None


@public(TORCH)
def _assert(condition: Any, message: Any) -> None:
    """Raise an AssertionError unless the condition holds."""
    if not condition:
        raise AssertionError(message)


@public(TORCH)
def _assert_async(input: Tensor, assert_msg: str = "_assert_async was given a zero") -> None:
    """Raise a RuntimeError unless the one element is nonzero."""
    if input.numel() == 1 and (capture := _engine.capturing()):
        capture.require(value_of(input), RuntimeError, assert_msg)
    elif not input:
        raise RuntimeError(assert_msg)


@public(TORCH)
def _check_with(error_type: type[Exception], cond: bool, message: Message) -> None:
    """Raise an error of this type, with the text that `message` gives, unless the condition holds."""
    if not isinstance(cond, bool):
        raise TypeError(f"the condition has to be a Python bool, not {type(cond).__name__}. Convert it with bool().")
    if not cond:
        if message is not None and not callable(message):
            raise TypeError("`message` takes a function that gives the text. Wrap a string in a lambda.")
        raise error_type("a checked condition does not hold" if message is None else str(message()))


@public(TORCH)
def _check(cond: bool, message: Message = None) -> None:
    """Raise a RuntimeError unless the condition holds."""
    _check_with(RuntimeError, cond, message)


@public(TORCH)
def _check_is_size(i: int, message: Message = None, *, max: int | None = None) -> None:
    """Raise a RuntimeError unless the number lies between 0 and `max`."""
    _check(i >= 0 and (max is None or i <= max), message)


@public(TORCH)
def _check_tensor_all_with(error_type: type[Exception], cond: Tensor, message: Message = None) -> None:
    """Raise an error of this type unless every element is true."""
    if not isinstance(cond, Tensor) or cond.dtype is not dtypes.bool_:
        raise TypeError(f"the condition has to be a bool tensor, not {getattr(cond, 'dtype', type(cond))}")
    if capture := _engine.capturing():  # the message is left out, as it may read values
        capture.require(value_of(cond), error_type, "a checked condition does not hold")
    else:
        _check_with(error_type, bool(host_array(cond).all()), message)


@public(TORCH)
def _check_tensor_all(cond: Tensor, message: Message = None) -> None:
    """Raise a RuntimeError unless every element is true."""
    _check_tensor_all_with(RuntimeError, cond, message)
