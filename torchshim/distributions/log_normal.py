"""The log-normal distribution."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import LOCATION_SCALE
from torchshim.distributions._odds import forwarded
from torchshim.distributions._scalar_transforms import ExpTransform
from torchshim.distributions.normal import Normal
from torchshim.distributions.transformed_distribution import TransformedDistribution


class LogNormal(TransformedDistribution):
    """The exponential of a draw from Normal(loc, scale)."""

    arg_constraints, support, has_rsample = LOCATION_SCALE, constraints.positive, True
    loc, scale = forwarded("base_dist.loc"), forwarded("base_dist.scale")
    mean = property(lambda self: (self.loc + self.base_dist.variance / 2).exp())
    mode = property(lambda self: (self.loc - self.base_dist.variance).exp())
    variance = property(lambda self: self.mean.square() * self.base_dist.variance.expm1())

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), ExpTransform(), validate_args)

    def entropy(self) -> Tensor:
        return self.loc + self.base_dist.entropy()
