"""The Gumbel distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import EULER, LOCATION_SCALE
from torchshim.distributions._odds import forwarded
from torchshim.distributions._scalar_transforms import AffineTransform, ExpTransform
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.uniform import Uniform
from torchshim.distributions.utils import broadcast_all


class Gumbel(TransformedDistribution):
    """The distribution of maxima, with the cdf exp(-exp(-(x - loc) / scale))."""

    arg_constraints, support = LOCATION_SCALE, constraints.real
    mean = property(lambda self: self.loc + EULER * self.scale)
    mode = forwarded("loc")
    stddev = property(lambda self: self.scale * (math.pi / math.sqrt(6)))
    variance = property(lambda self: self.stddev.square())

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits, log = torch.finfo(self.loc.dtype), ExpTransform().inv
        super().__init__(Uniform(torch.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args=False),
                         [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        below = (self.loc - self._checked(value)) / self.scale
        return below - below.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return torch.exp(-torch.exp((self.loc - self._checked(value)) / self.scale))

    def entropy(self) -> Tensor:
        return 1 + EULER + self.scale.log()
