"""The half-Cauchy distribution."""

from __future__ import annotations

from torchshim.distributions._location_scale import Folded
from torchshim.distributions._odds import forwarded
from torchshim.distributions.cauchy import Cauchy


class HalfCauchy(Folded):
    """The absolute value of a Cauchy draw with median 0."""

    _family = Cauchy
    mean = variance = forwarded("base_dist.variance")  # both are infinite
