"""The geometric distribution."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import Odds, TRIAL
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.utils import broadcast_all
from torchshim.nn import functional as F


class Geometric(Odds):
    """The number of failures before the first success."""

    arg_constraints, support = TRIAL, constraints.nonnegative_integer
    mean = property(lambda self: 1 / self.probs - 1)
    mode = property(lambda self: torch.zeros_like(self.probs))
    variance = property(lambda self: self.mean / self.probs)

    def __init__(self, probs: Any = None, logits: Any = None, validate_args: bool | None = None) -> None:
        self._keep(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)
        if self._validate_args and probs is not None:
            self._validate("parameter probs", self.probs, constraints.positive)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        chance = self._noise(self.probs, sample_shape).uniform_(torch.finfo(self.probs.dtype).tiny, 1)
        return (chance.log() / (-self.probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        value, probs = broadcast_all(self._checked(value), self.probs)
        return probs.log() + value * (-probs.masked_fill(value == 0, 0)).log1p()

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logits, self.probs, reduction="none") / self.probs
