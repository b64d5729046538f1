"""The gradients of convolutions, for autograd functions that are written by hand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F


def _adjoint(linear: Callable[[Tensor], Tensor], shape: Sequence[int], fixed: Tensor, grad_output: Tensor) -> Tensor:
    """The gradient of a linear function, which is the same wherever it is taken."""
    taped = torch.is_grad_enabled() and (fixed.requires_grad or grad_output.requires_grad)
    with torch.enable_grad():
        point = grad_output.new_zeros(tuple(shape), requires_grad=True)
        return torch.autograd.grad(linear(point), point, grad_output, create_graph=taped)[0]


def _pair(rank: int) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    convolve = getattr(F, f"conv{rank}d")

    def of_input(input_size: Sequence[int], weight: Tensor, grad_output: Tensor, stride: Any = 1, padding: Any = 0,
                 dilation: Any = 1, groups: int = 1) -> Tensor:
        """The gradient of a convolution's input."""
        return _adjoint(lambda input: convolve(input, weight, None, stride, padding, dilation, groups), input_size,
                        weight, grad_output)

    def of_weight(input: Tensor, weight_size: Sequence[int], grad_output: Tensor, stride: Any = 1, padding: Any = 0,
                  dilation: Any = 1, groups: int = 1) -> Tensor:
        """The gradient of a convolution's weight."""
        return _adjoint(lambda weight: convolve(input, weight, None, stride, padding, dilation, groups), weight_size,
                        input, grad_output)

    of_input.__name__ = of_input.__qualname__ = f"conv{rank}d_input"
    of_weight.__name__ = of_weight.__qualname__ = f"conv{rank}d_weight"
    return of_input, of_weight


conv1d_input, conv1d_weight = _pair(1)
conv2d_input, conv2d_weight = _pair(2)
conv3d_input, conv3d_weight = _pair(3)
