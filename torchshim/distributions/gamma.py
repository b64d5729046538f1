"""The gamma distribution."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._ops.random.sampling import _standard_gamma
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.exp_family import ExponentialFamily
from torchshim.distributions.utils import broadcast_all


class Gamma(ExponentialFamily):
    """The density proportional to x ** (concentration - 1) * exp(-rate * x)."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support, has_rsample = constraints.nonnegative, True
    mean = property(lambda self: self.concentration / self.rate)
    mode = property(lambda self: ((self.concentration - 1) / self.rate).clamp(min=0))
    variance = property(lambda self: self.mean / self.rate)

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        draws = _standard_gamma(self.concentration.expand(self._extended_shape(sample_shape))) / self.rate
        return draws.clamp(min=torch.finfo(draws.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        value = self._checked(torch.as_tensor(value, dtype=self.rate.dtype, device=self.rate.device))
        return torch.xlogy(self.concentration - 1, value) - value * self.rate - self._log_scale()

    def _log_scale(self) -> Tensor:
        return self.concentration.lgamma() - self.concentration * self.rate.log()

    def cdf(self, value: Tensor) -> Tensor:
        return torch.igamma(self.concentration, self._checked(value) * self.rate)

    def entropy(self) -> Tensor:
        shape = self.concentration
        return shape + shape.lgamma() - (shape - 1) * shape.digamma() - self.rate.log()
