"""One-hot draws made continuous, so that they have a gradient."""

from __future__ import annotations

import math

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import CATEGORIES, forwarded
from torchshim.distributions._scalar_transforms import ExpTransform
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.one_hot_categorical import _OverCategories
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.utils import clamp_probs


class ExpRelaxedCategorical(_OverCategories):
    """The logarithm of a draw from `RelaxedOneHotCategorical`."""

    support, has_rsample = constraints.real_vector, True

    def __init__(self, temperature: Tensor, probs: Tensor | None = None, logits: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        self.temperature = temperature
        super().__init__(probs, logits, validate_args)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        waits = -clamp_probs(self._noise(self._param, sample_shape).uniform_()).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        shares, count = (self.logits - self._checked(value) * self.temperature).log_softmax(-1), self.event_shape[0]
        return shares.sum(-1) + (count - 1) * self.temperature.log() + math.lgamma(count)


class RelaxedOneHotCategorical(TransformedDistribution):
    """A point on the simplex that approaches a one-hot draw as the temperature falls: the Gumbel-softmax."""

    arg_constraints, support, has_rsample = CATEGORIES, constraints.simplex, True
    temperature = forwarded("base_dist.temperature")
    probs, logits = forwarded("base_dist.probs"), forwarded("base_dist.logits")

    def __init__(self, temperature: Tensor, probs: Tensor | None = None, logits: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        super().__init__(ExpRelaxedCategorical(temperature, probs, logits, False), ExpTransform(), validate_args)
