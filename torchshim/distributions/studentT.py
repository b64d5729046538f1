"""Student's t-distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import LOCATION_SCALE
from torchshim.distributions._odds import forwarded
from torchshim.distributions.chi2 import Chi2
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.utils import broadcast_all


class StudentT(Distribution):
    """loc + scale * z / sqrt(v / df), for a standard normal z and a chi-squared v with `df` degrees of freedom."""

    arg_constraints, support, has_rsample = {"df": constraints.positive, **LOCATION_SCALE}, constraints.real, True
    mean = property(lambda self: torch.where(self.df > 1, self.loc, math.nan))
    mode = forwarded("loc")

    def __init__(self, df: Any, loc: Any = 0.0, scale: Any = 1.0, validate_args: bool | None = None) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        """Infinite up to 2 degrees of freedom, and NaN up to 1."""
        finite = self.scale.square() * self.df / torch.where(self.df > 2, self.df - 2, 1)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        normal = self._noise(self.df, sample_shape).normal_()
        return self.loc + self.scale * normal * (Chi2(self.df, False).rsample(sample_shape) / self.df).rsqrt()

    def _log_scale(self) -> Tensor:
        return (self.df / 2).lgamma() - ((self.df + 1) / 2).lgamma() + (math.pi * self.df).log() / 2 + self.scale.log()

    def log_prob(self, value: Tensor) -> Tensor:
        z = (self._checked(value) - self.loc) / self.scale
        return (z.square() / self.df).log1p() * (self.df + 1) / -2 - self._log_scale()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return self._log_scale() + power * (power.digamma() - (self.df / 2).digamma())
