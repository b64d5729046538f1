"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F, init
from torchshim.nn.modules.lazy import LazyModuleMixin
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.utils import _ntuple, _reverse_repeat_tuple
from torchshim.nn.parameter import Parameter, UninitializedParameter

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d", "LazyConv1d",
           "LazyConv2d", "LazyConv3d", "LazyConvTranspose1d", "LazyConvTranspose2d", "LazyConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


def _check_groups(groups: int, **channels: int) -> None:
    if groups <= 0:
        raise ValueError(f"groups must be a positive integer, but got {groups}")
    for label, count in channels.items():
        if count % groups:
            raise ValueError(f"{label} must be divisible by groups, but got {count} and groups={groups}")


def _pad_widths(padding: Any, kernel_size: Sequence[int], stride: Sequence[int], dilation: Sequence[int]) -> Any:
    """A layer's padding as `F.pad` takes it."""
    if not isinstance(padding, str):
        return _reverse_repeat_tuple(padding, 2)
    if padding not in ("same", "valid"):
        raise ValueError(f"Invalid padding string {padding!r}; use 'same', 'valid' or numbers")
    if padding == "same" and set(stride) != {1}:
        raise ValueError(f"padding='same' needs a stride of 1, but got {list(stride)}; give the padding in numbers")
    totals = [(taps - 1) * spread * (padding == "same") for taps, spread in zip(kernel_size, dilation)]
    return [width for total in reversed(totals) for width in (total // 2, total - total // 2)]


class _ConvNd(Module):  # pylint: disable=abstract-method
    """What convolutions and their transposes share: the settings, the weight and the bias."""

    _rank: int  # the number of spatial dimensions
    weight: Tensor
    bias: Tensor | None

    def __init__(self, in_channels: int, out_channels: int, kernel_size: tuple[int, ...], stride: tuple[int, ...],
                 padding: Any, dilation: tuple[int, ...], transposed: bool, output_padding: tuple[int, ...],
                 groups: int, bias: bool, padding_mode: str, device: Any = None, dtype: Any = None) -> None:
        super().__init__()
        _check_groups(groups, in_channels=in_channels, out_channels=out_channels)
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"unknown padding_mode {padding_mode!r}; choose from {_PADDING_MODES}")
        self.in_channels, self.out_channels, self.kernel_size = in_channels, out_channels, kernel_size
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.transposed, self.output_padding = transposed, output_padding
        self.groups, self.padding_mode = groups, padding_mode
        self._reversed_padding_repeated_twice = _pad_widths(padding, kernel_size, stride, dilation)
        self.weight = Parameter(torch.empty(self._weight_shape(), device=device, dtype=dtype))
        self.register_parameter("bias", Parameter(self.weight.new_empty(out_channels)) if bias else None)
        self.reset_parameters()

    def _weight_shape(self) -> tuple[int, ...]:
        whole, grouped = (self.out_channels, self.in_channels)[::-1 if self.transposed else 1]
        return (whole, grouped // self.groups, *self.kernel_size)

    def reset_parameters(self) -> None:
        """Draw the weight and the bias evenly from ±1 / sqrt(fan_in)."""
        init.kaiming_uniform_(self.weight, a=math.sqrt(5))
        fan_in = math.prod(self.weight.shape[1:])
        if self.bias is not None and fan_in:
            init.uniform_(self.bias, -1 / math.sqrt(fan_in), 1 / math.sqrt(fan_in))

    def extra_repr(self) -> str:
        unusual = {"padding": isinstance(self.padding, str) or any(self.padding), "dilation": set(self.dilation) != {1},
                   "output_padding": any(self.output_padding), "groups": self.groups != 1, "bias": self.bias is None,
                   "padding_mode": self.padding_mode != "zeros"}
        names = ["kernel_size", "stride", *(name for name, shown in unusual.items() if shown)]
        return f"{self.in_channels}, {self.out_channels}, " + ", ".join(
            f"{name}={name != 'bias' and getattr(self, name)}" for name in names)


class _Conv(_ConvNd):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
                 dilation: Any = 1, groups: int = 1, bias: bool = True, padding_mode: str = "zeros", device: Any = None,
                 dtype: Any = None) -> None:
        each = _ntuple(self._rank)
        super().__init__(in_channels, out_channels, each(kernel_size), each(stride),
                         padding if isinstance(padding, str) else each(padding), each(dilation), False, each(0), groups,
                         bias, padding_mode, device, dtype)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        convolve = (F.conv1d, F.conv2d, F.conv3d)[self._rank - 1]
        return convolve(input, weight, bias, self.stride, padding, self.dilation, self.groups)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)


class Conv1d(_Conv):
    """A convolution over (batch, channels, length). The batch is optional."""

    _rank = 1


class Conv2d(_Conv):
    """A convolution over (batch, channels, height, width). The batch is optional."""

    _rank = 2


class Conv3d(_Conv):
    """A convolution over (batch, channels, depth, height, width). The batch is optional."""

    _rank = 3


class _ConvTransposeNd(_ConvNd):  # pylint: disable=abstract-method
    def _output_padding(self, input: Tensor, output_size: Sequence[int] | None, stride: Sequence[int],
                        padding: Sequence[int], kernel_size: Sequence[int], num_spatial_dims: int,
                        dilation: Sequence[int] | None = None) -> tuple[int, ...]:
        """The output padding that gives `output_size`, or the layer's own."""
        if output_size is None:
            return self.output_padding
        if len(output_size) not in (num_spatial_dims, input.ndim):
            raise ValueError(f"output_size gives the {num_spatial_dims} spatial sizes or all {input.ndim}, "
                             f"but is {list(output_size)}")
        least = [(size - 1) * step - 2 * pad + (taps - 1) * spread + 1 for size, step, pad, taps, spread in zip(
            input.shape[-num_spatial_dims:], stride, padding, kernel_size, dilation or [1] * num_spatial_dims)]
        extras = tuple(wanted - size for wanted, size in zip(output_size[-num_spatial_dims:], least))
        if not all(0 <= extra < step for extra, step in zip(extras, stride)):
            raise ValueError(f"output_size={list(output_size)} is out of reach: an input of size {list(input.shape)} "
                             f"allows {least} to {[size + step - 1 for size, step in zip(least, stride)]}")
        return extras


class _ConvTranspose(_ConvTransposeNd):
    def __init__(self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0,
                 output_padding: Any = 0, groups: int = 1, bias: bool = True, dilation: Any = 1,
                 padding_mode: str = "zeros", device: Any = None, dtype: Any = None) -> None:
        if padding_mode != "zeros":
            raise ValueError(f"{type(self).__name__} only takes padding_mode='zeros', but got {padding_mode!r}")
        each = _ntuple(self._rank)
        super().__init__(in_channels, out_channels, each(kernel_size), each(stride), each(padding), each(dilation),
                         True, each(output_padding), groups, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        extras = self._output_padding(input, output_size, self.stride, self.padding, self.kernel_size, self._rank,
                                      self.dilation)
        convolve = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[self._rank - 1]
        return convolve(input, self.weight, self.bias, self.stride, self.padding, extras, self.groups, self.dilation)


class ConvTranspose1d(_ConvTranspose):
    """The transpose of `Conv1d`. A call may name its `output_size`."""

    _rank = 1


class ConvTranspose2d(_ConvTranspose):
    """The transpose of `Conv2d`. A call may name its `output_size`."""

    _rank = 2


class ConvTranspose3d(_ConvTranspose):
    """The transpose of `Conv3d`. A call may name its `output_size`."""

    _rank = 3


class _LazyConvXdMixin(LazyModuleMixin, _ConvNd):  # pylint: disable=abstract-method
    def _defer(self, out_channels: int, bias: bool, **options: Any) -> None:
        self.out_channels, self.weight = out_channels, UninitializedParameter(**options)
        if bias:
            self.bias = UninitializedParameter(**options)

    def reset_parameters(self) -> None:
        if self.in_channels and not self.has_uninitialized_params():
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor, *_: Any, **__: Any) -> None:  # pylint: disable=arguments-differ
        if not self.has_uninitialized_params():
            return
        if input.ndim - self._rank not in (1, 2):
            raise RuntimeError(f"{type(self).__name__} takes a {self._rank + 2}D batch or one {self._rank + 1}D "
                               f"sample, but got the shape {list(input.shape)}")
        _check_groups(self.groups, in_channels=input.size(-self._rank - 1))
        self.in_channels = input.size(-self._rank - 1)
        for parameter, shape in ((self.weight, self._weight_shape()), (self.bias, (self.out_channels,))):
            if isinstance(parameter, UninitializedParameter):
                parameter.materialize(shape)
        self.reset_parameters()


class _LazyConv(_LazyConvXdMixin, _Conv):
    def __init__(self, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0, dilation: Any = 1,
                 groups: int = 1, bias: bool = True, padding_mode: str = "zeros", device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, dilation, groups, False, padding_mode, device, dtype)
        self._defer(out_channels, bias, device=device, dtype=dtype)


class _LazyConvTranspose(_LazyConvXdMixin, _ConvTranspose):
    def __init__(self, out_channels: int, kernel_size: Any, stride: Any = 1, padding: Any = 0, output_padding: Any = 0,
                 groups: int = 1, bias: bool = True, dilation: Any = 1, padding_mode: str = "zeros", device: Any = None,
                 dtype: Any = None) -> None:
        super().__init__(0, 0, kernel_size, stride, padding, output_padding, groups, False, dilation, padding_mode,
                         device, dtype)
        self._defer(out_channels, bias, device=device, dtype=dtype)


class LazyConv1d(_LazyConv, Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = Conv1d


class LazyConv2d(_LazyConv, Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = Conv2d


class LazyConv3d(_LazyConv, Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, ConvTranspose1d):  # pylint: disable=too-many-ancestors
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, ConvTranspose2d):  # pylint: disable=too-many-ancestors
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, ConvTranspose3d):  # pylint: disable=too-many-ancestors
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = ConvTranspose3d
