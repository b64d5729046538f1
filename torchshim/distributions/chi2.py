"""The chi-squared distribution."""

from __future__ import annotations

from typing import Any, Self

from torchshim.distributions import constraints
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.gamma import Gamma


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal draws."""

    arg_constraints = {"df": constraints.positive}
    df = property(lambda self: 2 * self.concentration, doc="The degrees of freedom.")

    def __init__(self, df: Any, validate_args: bool | None = None) -> None:
        super().__init__(df / 2, 0.5, validate_args)

    def expand(self, batch_shape: _Shape, _instance: Any = None) -> Self:
        new = super().expand(batch_shape, _instance)
        new.concentration, new.rate = self.concentration.expand(batch_shape), self.rate.expand(batch_shape)
        return new
