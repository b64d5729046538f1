"""The binomial distribution."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import Odds, TRIAL
from torchshim.distributions.distribution import _Shape
from torchshim.nn import functional as F


class Binomial(Odds):
    """The number of successes in `total_count` trials."""

    arg_constraints, has_enumerate_support = {"total_count": constraints.nonnegative_integer, **TRIAL}, True
    support = constraints.dependent_property(lambda self: constraints.integer_interval(0, self.total_count),
                                             is_discrete=True, event_dim=0)
    mean = property(lambda self: self.total_count * self.probs)
    mode = property(lambda self: (self.mean + self.probs).floor().clamp(max=self.total_count))
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(self, total_count: Any = 1, probs: Any = None, logits: Any = None,
                 validate_args: bool | None = None) -> None:
        self.total_count = self._keep(probs, logits, total_count)[0].to(self._param.dtype)
        super().__init__(self.param_shape, validate_args=validate_args)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return torch.binomial(*(item.expand(self._extended_shape(sample_shape))
                                for item in (self.total_count, self.probs)))

    def log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - self._checked(value)
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + value * F.logsigmoid(self.logits) + failures * F.logsigmoid(-self.logits)

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs * logs.exp()).sum(0)

    def _outcomes(self) -> Tensor:
        most = int(self.total_count.max())
        if self.total_count.min() != most:
            return self._lacks("enumerate_support and entropy for a batch of different total counts")
        return self._param.new_tensor(list(range(most + 1)))
