"""The continuous Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import Odds, TRIAL
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.exp_family import ExponentialFamily
from torchshim.distributions.utils import clamp_probs


class ContinuousBernoulli(Odds, ExponentialFamily):
    """The density on [0, 1] proportional to exp(logits * x). For `probs` within `lims`, series replace closed forms."""

    arg_constraints, support, has_rsample = TRIAL, constraints.unit_interval, True

    def __init__(self, probs: Any = None, logits: Any = None, lims: tuple[float, float] = (0.499, 0.501),
                 validate_args: bool | None = None) -> None:
        self._keep(probs, logits)
        self._lims = lims
        super().__init__(self.param_shape, validate_args=validate_args)
        if probs is not None:
            vars(self)["probs"] = clamp_probs(self.probs)

    def _either(self, closed: Callable[[Tensor], Tensor], series: Tensor) -> Tensor:
        """A closed form in the logits, or its series near zero, where the closed form is 0 / 0."""
        near = (self.probs > self._lims[0]) & (self.probs <= self._lims[1])
        return torch.where(near, series, closed(self.logits.masked_fill(near, 1)))

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        return 0.5 + self._either(lambda t: 0.5 / (t / 2).tanh() - 1 / t, self.logits / 12 - self.logits ** 3 / 720)

    @property
    def variance(self) -> Tensor:
        """The variance."""
        return self._either(lambda t: t ** -2 - (2 * (t / 2).sinh()) ** -2, 1 / 12 - self.logits.square() / 240)

    def _log_scale(self) -> Tensor:
        square = self.logits.square()
        return self.logits / 2 + self._either(lambda t: t.abs() / 2 + (-(-t.abs()).expm1() / t.abs()).log(),
                                              square / 24 - square.square() / 2880)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.icdf(self._noise(self.probs, sample_shape).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        return self._checked(value) * self.logits - self._log_scale()

    def cdf(self, value: Tensor) -> Tensor:
        inside = self._checked(value).clamp(0, 1)
        return self._either(lambda t: (t.clamp(min=0) * (inside - 1)).exp() * (-t.abs() * inside).expm1()
                            / (-t.abs()).expm1(), inside)

    def icdf(self, value: Tensor) -> Tensor:
        def quantile(t: Tensor) -> Tensor:
            # A rising density is the mirror image of a falling one, for which nothing overflows.
            falling = (torch.where(t > 0, 1 - value, value) * (-t.abs()).expm1()).log1p() / -t.abs()
            return torch.where(t > 0, 1 - falling, falling).clamp(0, 1)

        return self._either(quantile, value)

    def entropy(self) -> Tensor:
        return self._log_scale() - self.logits * self.mean
