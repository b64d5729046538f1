"""The exponential distribution."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.exp_family import ExponentialFamily
from torchshim.distributions.utils import broadcast_all


class Exponential(ExponentialFamily):
    """The waiting time for an event that comes at a constant rate."""

    arg_constraints, support, has_rsample = {"rate": constraints.positive}, constraints.nonnegative, True
    mean = stddev = property(lambda self: 1 / self.rate)
    mode = property(lambda self: torch.zeros_like(self.rate))
    variance = property(lambda self: 1 / self.rate.square())

    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self._noise(self.rate, sample_shape).exponential_() / self.rate

    def log_prob(self, value: Tensor) -> Tensor:
        return self.rate.log() - self._checked(value) * self.rate

    def cdf(self, value: Tensor) -> Tensor:
        return -torch.expm1(self._checked(value) * -self.rate)

    def icdf(self, value: Tensor) -> Tensor:
        return torch.log1p(-value) / -self.rate

    def entropy(self) -> Tensor:
        return 1 - self.rate.log()
