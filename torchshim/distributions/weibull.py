"""The Weibull distribution."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import EULER
from torchshim.distributions._scalar_transforms import AffineTransform, PowerTransform
from torchshim.distributions.exponential import Exponential
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.utils import broadcast_all


class Weibull(TransformedDistribution):
    """The distribution with the cdf 1 - exp(-(x / scale) ** concentration)."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    mean = property(lambda self: self._moment(1))
    mode = property(lambda self: self.scale * (1 - 1 / self.concentration) ** (1 / self.concentration))
    variance = property(lambda self: self._moment(2) - self.mean.square())

    def __init__(self, scale: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        super().__init__(Exponential(torch.ones_like(self.scale), validate_args=False),
                         [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)], validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.scale ** order * (1 + order / self.concentration).lgamma().exp()

    def entropy(self) -> Tensor:
        return 1 + EULER - EULER / self.concentration + (self.scale / self.concentration).log()
