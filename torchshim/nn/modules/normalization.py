"""Normalisation layers that keep no statistics."""

from __future__ import annotations

import numbers
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F, init
from torchshim.nn.modules._settings import shown
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import Parameter

__all__ = ["CrossMapLRN2d", "GroupNorm", "LayerNorm", "LocalResponseNorm", "RMSNorm"]


def _shape(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, numbers.Integral) else tuple(given)


def _add_affine(layer: Any, shape: Any, wanted: dict[str, bool], **options: Any) -> None:
    for name, present in wanted.items():
        layer.register_parameter(name, Parameter(torch.empty(shape, **options)) if present else None)
    layer.reset_parameters()


def _reset_affine(weight: Tensor | None, bias: Tensor | None = None) -> None:
    if weight is not None:
        init.ones_(weight)
    if bias is not None:
        init.zeros_(bias)


class LayerNorm(Module):
    """Normalises over the trailing dimensions that `normalized_shape` gives, then scales and shifts each element."""

    weight: Any
    bias: Any

    def __init__(self, normalized_shape: Any, eps: float = 1e-05, elementwise_affine: bool = True, bias: bool = True,
                 device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = _shape(normalized_shape), eps, elementwise_affine
        _add_affine(self, self.normalized_shape, {"weight": elementwise_affine, "bias": elementwise_affine and bias},
                    device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """Set the scale to 1 and the shift to 0."""
        _reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {shown(self, 'eps', 'elementwise_affine')}, bias={self.bias is not None}"


class GroupNorm(Module):
    """Normalises each group of channels in each sample, then scales and shifts each channel."""

    weight: Any
    bias: Any

    def __init__(self, num_groups: int, num_channels: int, eps: float = 1e-05, affine: bool = True, device: Any = None,
                 dtype: Any = None, *, bias: bool = True) -> None:
        super().__init__()
        if num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide evenly among {num_groups} groups")
        self.num_groups, self.num_channels, self.eps, self.affine = num_groups, num_channels, eps, affine
        _add_affine(self, num_channels, {"weight": affine, "bias": affine and bias}, device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """Set the scale to 1 and the shift to 0."""
        _reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_groups}, {self.num_channels}, {shown(self, 'eps', 'affine')}, bias={self.bias is not None}"


class RMSNorm(Module):
    """Divides by the root mean square over the trailing dimensions that `normalized_shape` gives, then scales."""

    weight: Any

    def __init__(self, normalized_shape: Any, eps: float | None = None, elementwise_affine: bool = True,
                 device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        self.normalized_shape, self.eps, self.elementwise_affine = _shape(normalized_shape), eps, elementwise_affine
        _add_affine(self, self.normalized_shape, {"weight": elementwise_affine}, device=device, dtype=dtype)

    def reset_parameters(self) -> None:
        """Set the scale to 1."""
        _reset_affine(self.weight)

    def forward(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, {shown(self, 'eps', 'elementwise_affine')}"


class LocalResponseNorm(Module):
    """Divides by (k + alpha * m) ** beta, where m is the mean square over `size` neighbouring channels."""

    def __init__(self, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1.0) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        return F.local_response_norm(input, self.size, self.alpha, self.beta, self.k)

    def extra_repr(self) -> str:
        return f"{self.size}, {shown(self, 'alpha', 'beta', 'k')}"


@constrained(differences="The gradient is the derivative of the result. PyTorch's is that of another window.")
class CrossMapLRN2d(Module):
    """`LocalResponseNorm` of images as Torch7 had it: an even window loses a channel, and all include the first."""

    def __init__(self, size: int, alpha: float = 0.0001, beta: float = 0.75, k: float = 1) -> None:
        super().__init__()
        self.size, self.alpha, self.beta, self.k = size, alpha, beta, k

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim != 4:
            raise ValueError(f"CrossMapLRN2d takes (batch, channels, height, width), but got {list(input.shape)}")
        squares, reach = input.square(), (self.size - 1) // 2
        others = F.pad(squares[:, 1:], (0, 0, 0, 0, reach + 1, reach)).unfold(1, 2 * reach + 1, 1).sum(-1)
        return input * (self.k + (squares[:, :1] + others) * (self.alpha / self.size)) ** -self.beta

    extra_repr = LocalResponseNorm.extra_repr
