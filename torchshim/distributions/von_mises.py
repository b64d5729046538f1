"""The von Mises distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim import special
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._location_scale import LOG_TWO_PI
from torchshim.distributions._odds import forwarded
from torchshim.distributions.distribution import Distribution, _Shape
from torchshim.distributions.utils import broadcast_all


class VonMises(Distribution):
    """The density of angles proportional to exp(concentration * cos(x - loc)). Samples lie in [-pi, pi)."""

    arg_constraints, support = {"loc": constraints.real, "concentration": constraints.positive}, constraints.real
    mean = mode = forwarded("loc")

    def __init__(self, loc: Any, concentration: Any, validate_args: bool | None = None) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def log_prob(self, value: Tensor) -> Tensor:
        height = self.concentration * (torch.cos(self._checked(value) - self.loc) - 1)
        return height - special.i0e(self.concentration).log() - LOG_TWO_PI

    def _draw(self, sample_shape: _Shape) -> Tensor:
        """Rejection from a wrapped Cauchy distribution (Best and Fisher, 1979)."""
        kappa = self.concentration.double()
        envelope = (1 + (1 + 4 * kappa.square()).sqrt()) / (2 * kappa)
        angles = self._noise(kappa, sample_shape).fill_(math.nan)
        waiting = angles.isnan() & envelope.isfinite()
        while waiting.any():
            turn, chance = angles.new_empty(2, *angles.shape).uniform_()
            proposal = torch.cos(2 * math.pi * turn)
            cosine = (1 + envelope * proposal) / (envelope + proposal)
            gap = kappa * (envelope - cosine)
            taken = waiting & ~((gap / chance).log() + 1 < gap)
            angles, waiting = torch.where(taken, (turn - 0.5).sign() * cosine.acos(), angles), waiting & ~taken
        return ((angles + self.loc + math.pi) % (2 * math.pi) - math.pi).to(self.loc.dtype)
