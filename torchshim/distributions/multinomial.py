"""The multinomial distribution."""

from __future__ import annotations

import math

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.binomial import Binomial
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.one_hot_categorical import _OverCategories


class Multinomial(_OverCategories):
    """How often each category comes up in `total_count` draws."""

    support = constraints.dependent_property(lambda self: constraints.multinomial(self.total_count), is_discrete=True,
                                             event_dim=1)
    mean = property(lambda self: self.total_count * self.probs)
    variance = property(lambda self: self.mean * (1 - self.probs))

    def __init__(self, total_count: int = 1, probs: Tensor | None = None, logits: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"total_count must be one int for the whole batch, but is {total_count!r}")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape)).scatter_add(-1, draws, torch.ones_like(draws))
        return counts.to(self._param.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        ways = (self._checked(value).sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return ways + (value * torch.where((value == 0) & self.logits.isneginf(), 0, self.logits)).sum(-1)

    def entropy(self) -> Tensor:
        marginal = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginal.enumerate_support(False)
        mean_log_factorial = (marginal.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._categorical.entropy() + mean_log_factorial - math.lgamma(self.total_count + 1)
