"""The uniform distribution."""

from __future__ import annotations

import math
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.utils import broadcast_all


class Uniform(Distribution):
    """Every value in [low, high) equally likely."""

    has_rsample = True
    support = constraints.dependent_property(lambda self: constraints.interval(self.low, self.high),
                                             is_discrete=False, event_dim=0)
    arg_constraints = property(lambda self: {"low": constraints.less_than(self.high),
                                             "high": constraints.greater_than(self.low)})
    mean = property(lambda self: (self.low + self.high) / 2)
    mode = property(lambda self: self.high * math.nan)
    stddev = property(lambda self: self._width / math.sqrt(12))
    variance = property(lambda self: self._width.square() / 12)

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def _width(self) -> Tensor:
        return self.high - self.low

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.icdf(self._noise(self.low, sample_shape).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        inside = (self.low <= self._checked(value)) & (self.high > value)
        return inside.to(self.low.dtype).log() - self.entropy()

    def cdf(self, value: Tensor) -> Tensor:
        return ((self._checked(value) - self.low) / self._width).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return self.low + self._width * value

    def entropy(self) -> Tensor:
        return self._width.log()
