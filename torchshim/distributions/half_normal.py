"""The half-normal distribution."""

from __future__ import annotations

import math

from torchshim.distributions._location_scale import Folded
from torchshim.distributions.normal import Normal


class HalfNormal(Folded):
    """The absolute value of a normal draw with mean 0."""

    _family = Normal
    mean = property(lambda self: math.sqrt(2 / math.pi) * self.scale)
    variance = property(lambda self: (1 - 2 / math.pi) * self.scale.square())
