"""Bernoulli draws made continuous, so that they have a gradient."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import Odds, TRIAL, forwarded
from torchshim.distributions._scalar_transforms import SigmoidTransform
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.transformed_distribution import TransformedDistribution
from torchshim.distributions.utils import probs_to_logits
from torchshim.nn import functional as F


class LogitRelaxedBernoulli(Odds):
    """The logit of a draw from `RelaxedBernoulli`."""

    arg_constraints, support = TRIAL, constraints.real

    def __init__(self, temperature: Tensor, probs: Any = None, logits: Any = None,
                 validate_args: bool | None = None) -> None:
        self.temperature = temperature
        self._keep(probs, logits)
        super().__init__(self.param_shape, validate_args=validate_args)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        noise = probs_to_logits(self._noise(self._param, sample_shape).uniform_(), True)
        return (noise + probs_to_logits(self.probs, True)) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        noise = self._checked(value) * self.temperature - self.logits
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + self.temperature.log()


class RelaxedBernoulli(TransformedDistribution):
    """A number in (0, 1) that approaches a Bernoulli draw as the temperature falls."""

    arg_constraints, support, has_rsample = TRIAL, constraints.unit_interval, True
    temperature = forwarded("base_dist.temperature")
    probs, logits = forwarded("base_dist.probs"), forwarded("base_dist.logits")

    def __init__(self, temperature: Tensor, probs: Any = None, logits: Any = None,
                 validate_args: bool | None = None) -> None:
        super().__init__(LogitRelaxedBernoulli(temperature, probs, logits, False), SigmoidTransform(), validate_args)
