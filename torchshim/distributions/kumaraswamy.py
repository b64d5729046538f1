"""The Kumaraswamy distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import EULER
from torchshim.distributions._scalar_transforms import AffineTransform, PowerTransform
from torchshim.distributions.beta import Beta
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.uniform import Uniform
from torchshim.distributions.utils import broadcast_all


@constrained(differences="`mode` is the peak of the density; PyTorch gives NaN for concentrations above 1.")
class Kumaraswamy(TransformedDistribution):
    """The distribution on [0, 1] with the cdf 1 - (1 - x ** concentration1) ** concentration0."""

    arg_constraints, support, has_rsample = Beta.arg_constraints, constraints.unit_interval, True
    mean = property(lambda self: self._moment(1))
    variance = property(lambda self: self._moment(2) - self.mean.square())

    def __init__(self, concentration1: Any, concentration0: Any, validate_args: bool | None = None) -> None:
        self.concentration1, self.concentration0 = a, b = broadcast_all(concentration1, concentration0)
        super().__init__(Uniform(torch.zeros_like(a), 1, validate_args=False),
                         [PowerTransform(1 / b), AffineTransform(1.0, -1.0), PowerTransform(1 / a)], validate_args)

    def _moment(self, order: int) -> Tensor:
        first, b = 1 + order / self.concentration1, self.concentration0
        return (first.lgamma() + (b + 1).lgamma() - (first + b).lgamma()).exp()

    @property
    def mode(self) -> Tensor:
        """NaN where a concentration is below 1."""
        a, b = self.concentration1, self.concentration0
        return torch.where((a < 1) | (b < 1), math.nan, ((a - 1) / (a * b - 1)) ** (1 / a))

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + EULER) - (a * b).log()
