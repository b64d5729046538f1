"""The Laplace distribution."""

from __future__ import annotations

import math

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions._location_scale import LocationScale
from torchshim.distributions.distribution import _SCALAR, _Shape


class Laplace(LocationScale):
    """The density exp(-abs(x - loc) / scale) / (2 scale)."""

    stddev = property(lambda self: math.sqrt(2) * self.scale)
    variance = property(lambda self: 2 * self.scale.square())

    def _quantile(self, signed: Tensor) -> Tensor:
        """The inverse of 2 cdf - 1."""
        return self.loc - self.scale * signed.sign() * (-signed.abs()).log1p()

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self._quantile(self._noise(self.loc, sample_shape).uniform_(torch.finfo(self.loc.dtype).eps - 1, 1))

    def log_prob(self, value: Tensor) -> Tensor:
        return -self._standard(value).abs() - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        return (1 - z.sign() * (-z.abs()).expm1()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self._quantile(2 * value - 1)

    def entropy(self) -> Tensor:
        return (2 * self.scale).log() + 1
