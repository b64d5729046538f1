"""The generalised Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import LOCATION_SCALE
from torchshim.distributions._odds import forwarded
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.utils import broadcast_all


class GeneralizedPareto(Distribution):
    """Tails with the survival function (1 + concentration * (x - loc) / scale) ** (-1 / concentration).

    At a concentration of 0 it is an exponential distribution.
    """

    arg_constraints, has_rsample = {**LOCATION_SCALE, "concentration": constraints.real}, True
    mode = forwarded("loc")

    def __init__(self, loc: Any, scale: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        """From `loc` up, to an end only for a negative concentration."""
        return constraints.interval(self.loc, torch.where(
            self.concentration < 0, self.loc - self.scale / self.concentration, math.inf))

    @property
    def mean(self) -> Tensor:
        """NaN from a concentration of 1 up."""
        exists = self.concentration < 1
        return torch.where(exists, self.loc + self.scale / torch.where(exists, 1 - self.concentration, 1), math.nan)

    @property
    def variance(self) -> Tensor:
        """NaN from a concentration of 1/2 up."""
        exists = self.concentration < 0.5
        shape = torch.where(exists, self.concentration, 0)
        return torch.where(exists, (self.scale / (1 - shape)).square() / (1 - 2 * shape), math.nan)

    def _bent(self, curve: Callable[[Tensor], Tensor], z: Tensor) -> Tensor:
        """curve(concentration * z) / concentration, whose limit at a concentration of 0 is z."""
        flat = self.concentration.abs() <= 1e-8
        shape = torch.where(flat, 1, self.concentration)
        return torch.where(flat, z, curve(shape * z.masked_fill(flat, 0)) / shape)

    def log_survival_function(self, value: Tensor) -> Tensor:
        """log(1 - cdf(value))."""
        return -self._bent(torch.log1p, (self._checked(value) - self.loc) / self.scale)

    def log_cdf(self, value: Tensor) -> Tensor:
        """log(cdf(value))."""
        return (-self.log_survival_function(value).exp()).log1p()

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.icdf(self._noise(self.loc, sample_shape).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return (1 + self.concentration) * self.log_survival_function(value) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * self._bent(torch.expm1, -torch.log1p(-value))

    def entropy(self) -> Tensor:
        return 1 + self.concentration + self.scale.log()
