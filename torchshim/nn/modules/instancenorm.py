"""Instance normalisation layers."""

from __future__ import annotations

import warnings
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn import functional as F
from torchshim.nn.modules.batchnorm import _LazyNormBase, _NormBase

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d", "LazyInstanceNorm1d", "LazyInstanceNorm2d",
           "LazyInstanceNorm3d"]


class _InstanceNorm(_NormBase):
    def __init__(self, num_features: int, eps: float = 1e-05, momentum: float | None = 0.1, affine: bool = False,
                 track_running_stats: bool = False, device: Any = None, dtype: Any = None, *,
                 bias: bool = True) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.ndim == self._input_ranks[1]
        if input.shape[batched] != self.num_features:
            problem = (f"the input has {input.shape[batched]} channels in dim {int(batched)}, "
                       f"but the layer was made with num_features={self.num_features}.")
            if self.affine:
                raise ValueError(problem)
            warnings.warn(f"{problem} With affine=False the layer goes on.")
        output = F.instance_norm(input if batched else input.unsqueeze(0), self.running_mean, self.running_var,
                                 self.weight, self.bias, self.training or not self.track_running_stats,
                                 self.momentum or 0.0, self.eps)
        return output if batched else output.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Normalises each channel of each sample of (batch, channels, length). The batch is optional."""

    _input_ranks = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Normalises each channel of each sample of (batch, channels, height, width). The batch is optional."""

    _input_ranks = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Normalises each channel of each sample of (batch, channels, depth, height, width). The batch is optional."""

    _input_ranks = (4, 5)


class LazyInstanceNorm1d(_LazyNormBase, _InstanceNorm):
    """Becomes `InstanceNorm1d` at its first call, and takes `num_features` from that input."""

    cls_to_become = InstanceNorm1d
    _input_ranks = InstanceNorm1d._input_ranks


class LazyInstanceNorm2d(_LazyNormBase, _InstanceNorm):
    """Becomes `InstanceNorm2d` at its first call, and takes `num_features` from that input."""

    cls_to_become = InstanceNorm2d
    _input_ranks = InstanceNorm2d._input_ranks


class LazyInstanceNorm3d(_LazyNormBase, _InstanceNorm):
    """Becomes `InstanceNorm3d` at its first call, and takes `num_features` from that input."""

    cls_to_become = InstanceNorm3d
    _input_ranks = InstanceNorm3d._input_ranks
