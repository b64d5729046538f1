"""The Dirichlet distribution."""

from __future__ import annotations

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._ops.random.sampling import _standard_gamma
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.exp_family import ExponentialFamily


@constrained(differences="`rsample` normalises gamma draws, also for `Beta`. Its gradient has the same mean as "
             "PyTorch's, but is not the same function of the sample.")
class Dirichlet(ExponentialFamily):
    """The density on the simplex proportional to prod(x ** (concentration - 1))."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.simplex, True
    mean = property(lambda self: self.concentration / self._total)
    variance = property(lambda self: self.mean * (1 - self.mean) / (self._total + 1))

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not concentration.ndim:
            raise ValueError("`concentration` needs a last dimension that holds the categories, but has no dimensions")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def mode(self) -> Tensor:
        """The first corner, if every concentration is below 1."""
        excess = (self.concentration - 1).clamp(min=0)
        corner = torch.eye(1, excess.shape[-1], dtype=excess.dtype, device=excess.device)[0]
        excess = torch.where((self.concentration < 1).all(-1, keepdim=True), corner, excess)
        return excess / excess.sum(-1, keepdim=True)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        shapes = self.concentration.expand(self._extended_shape(sample_shape))
        # A gamma draw of small shape underflows. Its logarithm is that of one with shape + 1, less Exp(1) / shape.
        logs = _standard_gamma(shapes + 1).log() - self._noise(shapes, sample_shape).exponential_() / shapes
        limits = torch.finfo(shapes.dtype)
        return logs.softmax(-1).clamp(limits.tiny, 1 - limits.eps / 2)

    def _log_beta(self) -> Tensor:
        return self.concentration.lgamma().sum(-1) - self.concentration.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    def log_prob(self, value: Tensor) -> Tensor:
        return torch.xlogy(self.concentration - 1, self._checked(value)).sum(-1) - self._log_beta()

    def entropy(self) -> Tensor:
        return self._log_beta() - ((self.concentration - 1) * self._mean_log()).sum(-1)
