"""The Pareto distribution."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions._scalar_transforms import AffineTransform, ExpTransform
from torchshim.distributions.exponential import Exponential
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.utils import broadcast_all


class Pareto(TransformedDistribution):
    """The power law with the cdf 1 - (scale / x) ** alpha."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    support = constraints.dependent_property(lambda self: constraints.greater_than_eq(self.scale), is_discrete=False,
                                             event_dim=0)
    mode = forwarded("scale")

    def __init__(self, scale: Any, alpha: Any, validate_args: bool | None = None) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        super().__init__(Exponential(self.alpha, validate_args), [ExpTransform(), AffineTransform(0, self.scale)],
                         validate_args)

    @property
    def mean(self) -> Tensor:
        """Infinite up to an alpha of 1."""
        return self.scale + self.scale / (self.alpha - 1).clamp(min=0)

    @property
    def variance(self) -> Tensor:
        """Infinite up to an alpha of 2."""
        alpha = self.alpha.clamp(min=2)
        return (self.scale / (alpha - 1)).square() * alpha / (alpha - 2)

    def entropy(self) -> Tensor:
        return 1 + 1 / self.alpha + (self.scale / self.alpha).log()
