"""Exponential families."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim import autograd
from torchshim._tensor.tensor import Tensor
from torchshim.distributions.distribution import Distribution
from torchshim.distributions.utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """Densities exp(<t(x), natural parameters> - log normaliser + k(x)).

    A subclass that defines `_natural_params`, `_log_normalizer` and `_mean_carrier_measure` (the mean of k) gets its
    entropy, and its KL divergence from others of its class, by differentiating the normaliser.
    """

    # pylint infers the placeholders that subclasses replace.
    # pylint: disable=not-an-iterable,not-callable,invalid-unary-operand-type
    _natural_params: Any = property(lambda self: self._lacks("_natural_params"))
    _mean_carrier_measure: Any = property(lambda self: self._lacks("_mean_carrier_measure"))
    _log_normalizer: Any = property(lambda self: self._lacks("_log_normalizer"))

    def _expected_exponent(self, other: ExponentialFamily) -> Tensor:
        """The mean of <t(x), the natural parameters of `other`> - its log normaliser."""
        with torch.enable_grad():
            own = [item.clone() if item.requires_grad else item.detach().requires_grad_()
                   for item in self._natural_params]
            total = self._log_normalizer(*own).sum()
        statistics = autograd.grad(total, own, create_graph=any(
            item.requires_grad for item in self._natural_params))
        result = -other._log_normalizer(*other._natural_params)
        for mean, natural in zip(statistics, other._natural_params):
            result = result + _sum_rightmost(mean * natural, mean.ndim - len(self.batch_shape))
        return result

    def entropy(self) -> Tensor:
        return -self._mean_carrier_measure - self._expected_exponent(self)
