"""The multivariate normal distribution whose covariance is diagonal but for a few directions."""

from __future__ import annotations

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._covariance import half_log_det, whitened
from torchshim.distributions._location_scale import LOG_TWO_PI
from torchshim.distributions._odds import forwarded
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.multivariate_normal import MultivariateNormal
from torchshim.distributions.utils import lazy_property


class LowRankMultivariateNormal(Distribution):
    """The Gaussian with mean `loc` and covariance cov_factor @ cov_factor.mT + diag(cov_diag).

    Densities cost time in proportion to the size of an event, since only a matrix of the factor's rank is factorised.
    """

    arg_constraints = {"loc": constraints.real_vector, "cov_factor": constraints.independent(constraints.real, 2),
                       "cov_diag": constraints.independent(constraints.positive, 1)}
    support, has_rsample = constraints.real_vector, True
    mean = mode = forwarded("loc")
    variance = property(lambda self: (self._factor.square().sum(-1) + self._diag).expand_as(self.loc))

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        event = loc.shape[-1:]
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            raise ValueError("loc, cov_factor and cov_diag must have the shapes (*, n), (*, n, rank) and (*, n), but "
                             f"have {list(loc.shape)}, {list(cov_factor.shape)} and {list(cov_diag.shape)}")
        try:
            batch = torch.broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(f"Incompatible batch shapes of loc, cov_factor and cov_diag: {error}") from None
        self._factor, self._diag = cov_factor, cov_diag
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        super().__init__(batch, event, validate_args)
        self._scaled = cov_factor.mT / cov_diag.unsqueeze(-2)
        identity = torch.eye(cov_factor.shape[-1], dtype=cov_factor.dtype, device=cov_factor.device)
        self._core = torch.linalg.cholesky(identity + self._scaled @ cov_factor)  # of the Woodbury identity

    def _covariance(self) -> Tensor:
        return self._factor @ self._factor.mT + self._diag.diag_embed()

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._covariance().expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return torch.linalg.cholesky(self._covariance()).expand(*self.batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        root = torch.linalg.solve_triangular(self._core, self._scaled, upper=False)
        return (self._diag.reciprocal().diag_embed() - root.mT @ root).expand(*self.batch_shape, -1, -1)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        shared = self.loc.new_empty(*sample_shape, *self.batch_shape, 1, self._factor.shape[-1]).normal_()
        own = self._noise(self.loc, sample_shape).normal_()
        return self.loc + (shared @ self._factor.mT).squeeze(-2) + own * self._diag.sqrt()

    def _whitened(self, columns: Tensor) -> Tensor:
        return (columns.square().sum(-1) / self._diag).sum(-1) - whitened(self._core, self._scaled @ columns)

    def _precision_diagonal(self) -> Tensor:
        return 1 / self._diag - torch.linalg.solve_triangular(self._core, self._scaled, upper=False).square().sum(-2)

    def _log_scale(self) -> Tensor:
        return half_log_det(self._core) + (self._diag.log() + LOG_TWO_PI).sum(-1) / 2

    log_prob, entropy = MultivariateNormal.log_prob, MultivariateNormal.entropy
