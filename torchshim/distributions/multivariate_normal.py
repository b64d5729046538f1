"""The multivariate normal distribution."""

from __future__ import annotations

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._covariance import Covariance, half_log_det, whitened
from torchshim.distributions._location_scale import LOG_TWO_PI
from torchshim.distributions._odds import forwarded
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape

__all__ = ["Distribution", "MultivariateNormal"]  # botorch takes the base class from here


class MultivariateNormal(Covariance):
    """The Gaussian with mean `loc`, given its covariance, the inverse of that, or its lower Cholesky factor."""

    arg_constraints = {"loc": constraints.real_vector, **Covariance.arg_constraints}
    support, has_rsample = constraints.real_vector, True
    mean = mode = forwarded("loc")
    variance = property(lambda self: self._unbroadcasted_scale_tril.square().sum(-1).expand_as(self.loc))

    def __init__(self, loc: Tensor, covariance_matrix: Tensor | None = None,  # pylint: disable=super-init-not-called
                 precision_matrix: Tensor | None = None, scale_tril: Tensor | None = None,
                 validate_args: bool | None = None) -> None:
        if not loc.ndim:
            raise ValueError("loc is a vector or a batch of them, but has no dimensions. "
                             "Use Normal for single numbers.")
        self.loc = loc
        self._start(loc.shape[:-1], 1, validate_args, covariance_matrix=covariance_matrix,
                    precision_matrix=precision_matrix, scale_tril=scale_tril)
        self.loc = loc.expand(self._extended_shape())

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        noise = self._noise(self.loc, sample_shape).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._unbroadcasted_scale_tril.mT).squeeze(-2)

    def _whitened(self, columns: Tensor) -> Tensor:
        return whitened(self._unbroadcasted_scale_tril, columns)

    def _log_scale(self) -> Tensor:
        return half_log_det(self._unbroadcasted_scale_tril) + self.event_shape[0] * LOG_TWO_PI / 2

    def log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._whitened((self._checked(value) - self.loc).unsqueeze(-1)) - self._log_scale()

    def entropy(self) -> Tensor:
        return (self._log_scale() + self.event_shape[0] / 2).expand(self.batch_shape)
