"""The F-distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.gamma import Gamma
from torchshim.distributions.utils import broadcast_all


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared draws, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support, has_rsample = constraints.positive, True

    def __init__(self, df1: Any, df2: Any, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """NaN up to a df2 of 2."""
        return 1 + 2 / (self.df2.masked_fill(self.df2 <= 2, math.nan) - 2)

    @property
    def mode(self) -> Tensor:
        """NaN up to a df1 of 2."""
        return ((1 - 2 / self.df1) / (1 + 2 / self.df2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        """NaN up to a df2 of 4."""
        df2 = self.df2.masked_fill(self.df2 <= 4, math.nan)
        return 2 * (df2 / (df2 - 2)).square() * (self.df1 + df2 - 2) / (self.df1 * (df2 - 4))

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        above, below = (Gamma(df / 2, df, False).rsample(sample_shape) for df in (self.df1, self.df2))
        return (above / below).clamp(min=torch.finfo(above.dtype).tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        a, b = self.df1 / 2, self.df2 / 2
        odds = self._checked(value) * a / b
        log_beta = a.lgamma() + b.lgamma() - (a + b).lgamma()
        return (a - 1) * odds.log() - (a + b) * odds.log1p() + (a / b).log() - log_beta
