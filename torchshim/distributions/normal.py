"""The normal distribution."""

from __future__ import annotations

import math

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions._location_scale import LOG_TWO_PI, LocationScale
from torchshim.distributions._odds import forwarded
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.exp_family import ExponentialFamily


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    stddev = forwarded("scale")
    variance = property(lambda self: self.scale.square())

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.loc + self.scale * self._noise(self.loc, sample_shape).normal_()

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * (self._standard(value).square() + LOG_TWO_PI) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 * torch.erfc(self._standard(value) * -math.sqrt(0.5))

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + math.sqrt(2) * self.scale * torch.erfinv(2 * value - 1)

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + LOG_TWO_PI) / 2
