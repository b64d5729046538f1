"""Padding layers. `padding` is one width, or (before, after) for each padded dimension from the last one back."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F
from torchshim.nn.modules._settings import shown
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.utils import _ntuple

__all__ = ["CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d", "ConstantPad3d",
           "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d", "ReplicationPad2d",
           "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d"]


class _Pad(Module):  # pylint: disable=abstract-method
    _rank: int  # the number of padded dimensions

    def __init__(self, padding: Any) -> None:
        super().__init__()
        self.padding = _ntuple(2 * self._rank)(padding)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_Pad):
    def __init__(self, padding: Any, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return shown(self, "padding", "value")


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Any) -> None:
        super().__init__(padding, 0.0)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ReflectionPadNd(_Pad):
    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "reflect")


class _ReplicationPadNd(_Pad):
    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "replicate")


class _CircularPadNd(_Pad):
    def forward(self, input: Tensor) -> Tensor:
        if input.ndim - self._rank not in (1, 2):
            raise ValueError(f"{type(self).__name__} takes a {self._rank + 2}D batch or one {self._rank + 1}D sample, "
                             f"but got a {input.ndim}D tensor")
        return F.pad(input, self.padding, "circular")


class ConstantPad1d(_ConstantPadNd):
    """Pads the last dimension with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads the last two dimensions with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads the last three dimensions with `value`."""

    _rank = 3


class ReflectionPad1d(_ReflectionPadNd):
    """Pads the last dimension with a mirror image that leaves out the edge."""

    _rank = 1


class ReflectionPad2d(_ReflectionPadNd):
    """Pads the last two dimensions with a mirror image that leaves out the edge."""

    _rank = 2


class ReflectionPad3d(_ReflectionPadNd):
    """Pads the last three dimensions with a mirror image that leaves out the edge."""

    _rank = 3


class ReplicationPad1d(_ReplicationPadNd):
    """Pads the last dimension with copies of the edge."""

    _rank = 1


class ReplicationPad2d(_ReplicationPadNd):
    """Pads the last two dimensions with copies of the edge."""

    _rank = 2


class ReplicationPad3d(_ReplicationPadNd):
    """Pads the last three dimensions with copies of the edge."""

    _rank = 3


class CircularPad1d(_CircularPadNd):
    """Pads the last dimension with the elements of the opposite end."""

    _rank = 1


class CircularPad2d(_CircularPadNd):
    """Pads the last two dimensions with the elements of the opposite end."""

    _rank = 2


class CircularPad3d(_CircularPadNd):
    """Pads the last three dimensions with the elements of the opposite end."""

    _rank = 3


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads the last dimension with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads the last two dimensions with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads the last three dimensions with zeros."""
