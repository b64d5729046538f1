"""The gradients of convolutions, without their forward pass."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._tensor.modes import grad_enabled, mode
from torchshim._tensor.tensor import Tensor

__all__ = [f"conv{_count}d_{_operand}" for _count in (1, 2, 3) for _operand in ("input", "weight")]


def _gradient(convolve: Any, size: Sequence[int], grad_output: Tensor, other: Tensor) -> Tensor:
    """A convolution is linear in each operand, so its gradient can be taken at zero. Its result is never computed."""
    taped = mode.grad and (grad_output.requires_grad or other.requires_grad)
    with grad_enabled(True):
        zeros = grad_output.new_zeros(tuple(size), requires_grad=True)
        return torch.autograd.grad(convolve(zeros), zeros, grad_output, create_graph=taped)[0]


def _define(count: int) -> None:
    conv = getattr(torch, f"conv{count}d")

    def of_input(input_size: Sequence[int], weight: Tensor, grad_output: Tensor, stride: Any = 1, padding: Any = 0,
                 dilation: Any = 1, groups: int = 1) -> Tensor:
        """The gradient of a convolution's input, given that of its result."""
        return _gradient(lambda input: conv(input, weight, None, stride, padding, dilation, groups), input_size,
                         grad_output, weight)

    def of_weight(input: Tensor, weight_size: Sequence[int], grad_output: Tensor, stride: Any = 1, padding: Any = 0,
                  dilation: Any = 1, groups: int = 1) -> Tensor:
        """The gradient of a convolution's weight, given that of its result."""
        return _gradient(lambda weight: conv(input, weight, None, stride, padding, dilation, groups), weight_size,
                         grad_output, input)

    for function in (of_input, of_weight):
        function.__name__ = function.__qualname__ = function.__name__.replace("of", f"conv{count}d")
        globals()[function.__name__] = function


for _count in (1, 2, 3):
    _define(_count)
_populate(globals())
