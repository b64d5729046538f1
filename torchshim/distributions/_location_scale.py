"""The bases of families that shift and stretch one standard distribution, or fold it at zero."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions._scalar_transforms import AbsTransform
from torchshim.distributions.distribution import Distribution
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.utils import broadcast_all

EULER = 0.5772156649015329
LOG_TWO_PI = math.log(2 * math.pi)
LOCATION_SCALE = {"loc": constraints.real, "scale": constraints.positive}


class LocationScale(Distribution):
    """The distribution of loc + scale * z. A subclass describes the standard z."""

    arg_constraints, support, has_rsample = LOCATION_SCALE, constraints.real, True
    mean = mode = forwarded("loc")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    def _standard(self, value: Tensor) -> Tensor:
        return (self._checked(value) - self.loc) / self.scale


class Folded(TransformedDistribution):
    """The distribution of abs(x), for an x that is symmetric about zero."""

    arg_constraints, support, has_rsample = {"scale": constraints.positive}, constraints.nonnegative, True
    scale = forwarded("base_dist.scale")
    mode = property(lambda self: torch.zeros_like(self.scale))
    _family: type[LocationScale]

    def __init__(self, scale: Any, validate_args: bool | None = None) -> None:
        super().__init__(self._family(0, scale, validate_args=False), AbsTransform(), validate_args)

    def log_prob(self, value: Tensor) -> Tensor:
        value = torch.as_tensor(self._checked(value), dtype=self.scale.dtype, device=self.scale.device)
        return torch.where(value >= 0, self.base_dist.log_prob(value) + math.log(2), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._checked(value)) - 1

    def icdf(self, prob: Tensor) -> Tensor:  # pylint: disable=arguments-renamed
        return self.base_dist.icdf((prob + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
