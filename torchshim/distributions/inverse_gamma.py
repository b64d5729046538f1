"""The inverse gamma distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions._scalar_transforms import PowerTransform
from torchshim.distributions.gamma import Gamma
from torchshim.distributions.transformed_distribution import TransformedDistribution


class InverseGamma(TransformedDistribution):
    """The reciprocal of a draw from Gamma(concentration, rate)."""

    arg_constraints, support, has_rsample = Gamma.arg_constraints, constraints.positive, True
    concentration, rate = forwarded("base_dist.concentration"), forwarded("base_dist.rate")
    mean = property(lambda self: torch.where(self.concentration > 1, self.rate / (self.concentration - 1), math.inf))
    mode = property(lambda self: self.rate / (self.concentration + 1))

    def __init__(self, concentration: Any, rate: Any, validate_args: bool | None = None) -> None:
        gamma = Gamma(concentration, rate, validate_args=False)
        super().__init__(gamma, PowerTransform(gamma.rate.new_full((), -1)), validate_args)

    @property
    def variance(self) -> Tensor:
        """Infinite up to a concentration of 2."""
        shape = self.concentration
        return torch.where(shape > 2, (self.rate / (shape - 1)).square() / (shape - 2), math.inf)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())
