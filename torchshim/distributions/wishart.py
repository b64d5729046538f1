"""The Wishart distribution."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._covariance import Covariance, half_log_det, whitened
from torchshim.distributions.chi2 import Chi2
from torchshim.distributions.distribution import _SCALAR, _Shape
from torchshim.distributions.exp_family import ExponentialFamily
from torchshim.distributions.utils import _diagonal


@constrained(differences="`kl_divergence` of two of them is the true divergence, from which PyTorch's departs.")
class Wishart(Covariance, ExponentialFamily):
    """The sum of the outer products of `df` draws from a centred multivariate normal distribution."""

    support, has_rsample = constraints.positive_definite, True
    arg_constraints = property(lambda self: {**Covariance.arg_constraints,
                                             "df": constraints.greater_than(self.event_shape[-1] - 1)})
    mean = property(lambda self: self.df[..., None, None] * self.covariance_matrix)

    def __init__(self, df: Any, covariance_matrix: Tensor | None = None,  # pylint: disable=super-init-not-called
                 precision_matrix: Tensor | None = None, scale_tril: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        matrices = [item for item in (covariance_matrix, precision_matrix, scale_tril) if item is not None]
        if len(matrices) != 1:
            raise AssertionError("Exactly one of covariance_matrix, precision_matrix and scale_tril must be specified.")
        self.df = df if isinstance(df, Tensor) else matrices[0].new_tensor(df)
        self._start(self.df.shape, 2, validate_args, covariance_matrix=covariance_matrix,
                    precision_matrix=precision_matrix, scale_tril=scale_tril)
        self.df = self.df.expand(self.batch_shape)
        if not self._validate_args:
            self._validate("parameter df", self.df, self.arg_constraints["df"])

    @property
    def mode(self) -> Tensor:
        """NaN unless df exceeds the size by more than 1."""
        excess = self.df - self.event_shape[-1] - 1
        return excess.masked_fill(excess <= 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        own = _diagonal(self.covariance_matrix)
        return self.df[..., None, None] * (self.covariance_matrix.square() + own.unsqueeze(-1) * own.unsqueeze(-2))

    def _row_freedom(self) -> Tensor:
        return self.df[..., None] - torch.arange(self.event_shape[-1], dtype=self.df.dtype, device=self.df.device)

    def _bartlett(self, sample_shape: _Shape) -> Tensor:
        lower = self._unbroadcasted_scale_tril
        lengths = Chi2(self._row_freedom().to(lower.dtype), False).rsample(sample_shape).sqrt()
        root = lower @ (self._noise(lower, sample_shape).normal_().tril(-1)
                        + lengths.clamp(min=torch.finfo(lower.dtype).eps).diag_embed())
        return root @ root.mT

    def rsample(self, sample_shape: _Shape = _SCALAR, max_try_correction: int | None = None) -> Tensor:
        """Differentiable draws. One that rounding made singular is drawn again, by default up to 10 times."""
        draws = self._bartlett(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            regular = self.support.check(draws)
            if regular.all():
                break
            draws = torch.where(regular[..., None, None], draws, self._bartlett(sample_shape))
        return draws

    def _log_scale(self) -> Tensor:
        size = self.event_shape[-1]
        return self.df * (half_log_det(self._unbroadcasted_scale_tril) + size * math.log(2) / 2) + (
            self.df / 2).mvlgamma(size)

    def _cross_entropy(self, other: Wishart) -> Tensor:
        lower = self._unbroadcasted_scale_tril
        mean_log_det = ((self._row_freedom() / 2).digamma() + math.log(2)).sum(-1) + 2 * half_log_det(lower)
        return other._log_scale() + (self.df * whitened(other._unbroadcasted_scale_tril, lower)
                                     - (other.df - self.event_shape[-1] - 1) * mean_log_det) / 2

    def log_prob(self, value: Tensor) -> Tensor:
        spread = _diagonal(self._checked(value).cholesky_solve(self._unbroadcasted_scale_tril)).sum(-1)
        return ((self.df - self.event_shape[-1] - 1) * value.slogdet()[1] - spread) / 2 - self._log_scale()

    def entropy(self) -> Tensor:
        return self._cross_entropy(self)
