"""The Cauchy distribution."""

from __future__ import annotations

import math

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions._location_scale import LocationScale
from torchshim.distributions.distribution import _SCALAR, _Shape


class Cauchy(LocationScale):
    """The distribution with median `loc` and half width `scale` at half the height. It has no mean."""

    mean = property(lambda self: torch.full_like(self.loc, math.nan))
    variance = property(lambda self: torch.full_like(self.loc, math.inf))

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.loc + self.scale * self._noise(self.loc, sample_shape).cauchy_()

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standard(value).square().log1p() - (math.pi * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + self._standard(value).atan() / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * torch.tan((value - 0.5) * math.pi)

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
