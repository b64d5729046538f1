"""Pooling layers. Each takes (batch, channels, *space), where the batch is optional."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F
from torchshim.nn.modules._settings import shown
from torchshim.nn.modules.module import Module
from torchshim.nn.modules.utils import _ntuple, _single

__all__ = ["AdaptiveAvgPool1d", "AdaptiveAvgPool2d", "AdaptiveAvgPool3d", "AdaptiveMaxPool1d", "AdaptiveMaxPool2d",
           "AdaptiveMaxPool3d", "AvgPool1d", "AvgPool2d", "AvgPool3d", "FractionalMaxPool2d", "FractionalMaxPool3d",
           "LPPool1d", "LPPool2d", "LPPool3d", "MaxPool1d", "MaxPool2d", "MaxPool3d", "MaxUnpool1d", "MaxUnpool2d",
           "MaxUnpool3d"]


class _Pool(Module):  # pylint: disable=abstract-method
    _function: str  # its name in nn.functional
    _shown: tuple[str, ...] = ()

    def _pool(self, *arguments: Any) -> Any:
        return getattr(F, self._function)(*arguments)

    def _each(self, given: Any) -> tuple[Any, ...]:
        """One setting for each spatial dimension."""
        return _ntuple(int(self._function[-2]))(given)

    def extra_repr(self) -> str:
        return shown(self, *self._shown)


class _MaxPoolNd(_Pool):
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1,
                 return_indices: bool = False, ceil_mode: bool = False) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation, self.return_indices, self.ceil_mode = padding, dilation, return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode,
                          self.return_indices)


class _MaxUnpoolNd(_Pool):
    _shown = ("kernel_size", "stride", "padding")

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = map(
            self._each, (kernel_size, kernel_size if stride is None else stride, padding))

    def forward(self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        return self._pool(input, indices, self.kernel_size, self.stride, self.padding, output_size)


class _AvgPoolNd(_Pool):  # pylint: disable=abstract-method
    _shown = ("kernel_size", "stride", "padding")

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
                 count_include_pad: bool = True) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, kernel_size if stride is None else stride, padding
        self.ceil_mode, self.count_include_pad = ceil_mode, count_include_pad


class _AvgPoolWithDivisor(_AvgPoolNd):
    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
                 count_include_pad: bool = True, divisor_override: int | None = None) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode, count_include_pad)
        self.divisor_override = divisor_override

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad,
                          self.divisor_override)


class _FractionalMaxPoolNd(_Pool):
    def __init__(self, kernel_size: Any, output_size: Any = None, output_ratio: Any = None,
                 return_indices: bool = False, _random_samples: Tensor | None = None) -> None:
        super().__init__()
        self.kernel_size, self.return_indices = self._each(kernel_size), return_indices
        self.register_buffer("_random_samples", _random_samples)
        self.output_size, self.output_ratio = (None if given is None else self._each(given)
                                               for given in (output_size, output_ratio))
        if min(self.kernel_size) <= 0:
            raise ValueError(f"a pooling window needs positive sizes, but got kernel_size={kernel_size}")
        if (output_size is None) == (output_ratio is None):
            raise ValueError(f"{type(self).__name__} takes exactly one of output_size and output_ratio, but got "
                             f"{output_size} and {output_ratio}")
        if not all(0 < ratio < 1 for ratio in self.output_ratio or ()):
            raise ValueError(f"output_ratio is a fraction of the input, above 0 and below 1, but got {output_ratio}")

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.kernel_size, self.output_size, self.output_ratio, self.return_indices,
                          self._random_samples)


class _LPPoolNd(_Pool):
    _shown = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def __init__(self, norm_type: float, kernel_size: Any, stride: Any = None, ceil_mode: bool = False) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride, self.ceil_mode = norm_type, kernel_size, stride, ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, float(self.norm_type), self.kernel_size, self.stride, self.ceil_mode)


class _AdaptiveMaxPoolNd(_Pool):
    _shown = ("output_size",)

    def __init__(self, output_size: Any, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self._pool(input, self.output_size, self.return_indices)


class _AdaptiveAvgPoolNd(_Pool):
    _shown = ("output_size",)

    def __init__(self, output_size: Any) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.output_size)


class AvgPool1d(_AvgPoolNd):
    """The mean of each window along the length."""

    _function = "avg_pool1d"

    def __init__(self, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
                 count_include_pad: bool = True) -> None:
        super().__init__(_single(kernel_size), None if stride is None else _single(stride), _single(padding), ceil_mode,
                         count_include_pad)

    def forward(self, input: Tensor) -> Tensor:
        return self._pool(input, self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad)


class AvgPool2d(_AvgPoolWithDivisor):
    """The mean of each window over height and width."""

    _function = "avg_pool2d"


class AvgPool3d(_AvgPoolWithDivisor):
    """The mean of each window over depth, height and width."""

    _function = "avg_pool3d"


class MaxPool1d(_MaxPoolNd):
    """The maximum of each window along the length."""

    _function = "max_pool1d"


class MaxPool2d(_MaxPoolNd):
    """The maximum of each window over height and width."""

    _function = "max_pool2d"


class MaxPool3d(_MaxPoolNd):
    """The maximum of each window over depth, height and width."""

    _function = "max_pool3d"


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts what `MaxPool1d` found back at its indices, among zeros."""

    _function = "max_unpool1d"


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts what `MaxPool2d` found back at its indices, among zeros."""

    _function = "max_unpool2d"


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts what `MaxPool3d` found back at its indices, among zeros."""

    _function = "max_unpool3d"


class FractionalMaxPool2d(_FractionalMaxPoolNd):
    """The maxima of windows at random steps over height and width."""

    _function = "fractional_max_pool2d"


class FractionalMaxPool3d(_FractionalMaxPoolNd):
    """The maxima of windows at random steps over depth, height and width."""

    _function = "fractional_max_pool3d"


class LPPool1d(_LPPoolNd):
    """sum(x ** p) ** (1 / p) of each window along the length, where p is `norm_type`."""

    _function = "lp_pool1d"


class LPPool2d(_LPPoolNd):
    """sum(x ** p) ** (1 / p) of each window over height and width, where p is `norm_type`."""

    _function = "lp_pool2d"


class LPPool3d(_LPPoolNd):
    """sum(x ** p) ** (1 / p) of each window over depth, height and width, where p is `norm_type`."""

    _function = "lp_pool3d"


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """The maxima of `output_size` windows, spread evenly along the length."""

    _function = "adaptive_max_pool1d"


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """The maxima of `output_size` windows, spread evenly over height and width."""

    _function = "adaptive_max_pool2d"


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """The maxima of `output_size` windows, spread evenly over depth, height and width."""

    _function = "adaptive_max_pool3d"


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """The means of `output_size` windows, spread evenly along the length."""

    _function = "adaptive_avg_pool1d"


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """The means of `output_size` windows, spread evenly over height and width."""

    _function = "adaptive_avg_pool2d"


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """The means of `output_size` windows, spread evenly over depth, height and width."""

    _function = "adaptive_avg_pool3d"
