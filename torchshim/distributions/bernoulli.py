"""The Bernoulli distribution."""

from __future__ import annotations

import math
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import Odds, TRIAL, forwarded
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.exp_family import ExponentialFamily
from torchshim.distributions.utils import broadcast_all
from torchshim.nn import functional as F


class Bernoulli(Odds, ExponentialFamily):
    """1 with probability `probs`, and otherwise 0."""

    arg_constraints, support, has_enumerate_support = TRIAL, constraints.boolean, True
    mean = forwarded("probs")
    mode = property(lambda self: (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan))
    variance = property(lambda self: self.probs * (1 - self.probs))

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._keep(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return self.probs.expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        logits, value = broadcast_all(self.logits, self._checked(value))
        return -F.binary_cross_entropy_with_logits(logits, value, reduction="none")

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none")

    def _outcomes(self) -> Tensor:
        return self._param.new_tensor([0, 1])
