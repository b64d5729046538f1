"""The logistic-normal distribution."""

from __future__ import annotations

from typing import Any

from torchshim.distributions import constraints
from torchshim.distributions._event_transforms import StickBreakingTransform
from torchshim.distributions._location_scale import LOCATION_SCALE
from torchshim.distributions._odds import forwarded
from torchshim.distributions.normal import Normal
from torchshim.distributions.transformed_distribution import TransformedDistribution


class LogisticNormal(TransformedDistribution):
    """A point on the simplex, by stick-breaking from a vector of normal draws."""

    arg_constraints, support, has_rsample = LOCATION_SCALE, constraints.simplex, True
    loc, scale = forwarded("base_dist.base_dist.loc"), forwarded("base_dist.base_dist.scale")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, validate_args=False)
        super().__init__(normal.expand(normal.batch_shape or (1,)), StickBreakingTransform(), validate_args)
