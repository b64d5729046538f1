"""The negative binomial distribution."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import Odds, TRIAL
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.gamma import Gamma
from torchshim.nn import functional as F


class NegativeBinomial(Odds):
    """The number of successes before `total_count` failures."""

    arg_constraints = {"total_count": constraints.greater_than_eq(0), **TRIAL,
                       "probs": constraints.half_open_interval(0.0, 1.0)}
    support = constraints.nonnegative_integer
    mean = property(lambda self: self.total_count * self.logits.exp())
    mode = property(lambda self: (self.logits.exp() * (self.total_count - 1)).floor().clamp(min=0))
    variance = property(lambda self: self.mean * (1 + self.logits.exp()))

    def __init__(self, total_count: Any, probs: Any = None, logits: Any = None,
                 validate_args: bool | None = None) -> None:
        self.total_count = self._keep(probs, logits, total_count)[0].to(self._param.dtype)
        super().__init__(self.param_shape, validate_args=validate_args)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return torch.poisson(Gamma(self.total_count, (-self.logits).exp(), False).sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + self._checked(value)
        ways = (trials.lgamma() - self.total_count.lgamma() - (value + 1).lgamma()).masked_fill(trials == 0, 0)
        return ways + value * F.logsigmoid(self.logits) + self.total_count * F.logsigmoid(-self.logits)
