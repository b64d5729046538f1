"""The base of distributions with a positive-definite matrix that can be given in three forms."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.distribution import Distribution, _Shape
from torchshim.distributions.utils import _diagonal, lazy_property


def whitened(lower: Tensor, columns: Tensor) -> Tensor:
    """The squared Frobenius norm of inverse(lower) @ columns."""
    return torch.linalg.solve_triangular(lower, columns, upper=False).square().sum((-2, -1))


def half_log_det(lower: Tensor) -> Tensor:
    """Half the log-determinant of the matrix with this Cholesky factor."""
    return _diagonal(lower).log().sum(-1)


class Covariance(Distribution):
    """Works with the Cholesky factor, at the batch shape that it was given in."""

    arg_constraints: Any = {"covariance_matrix": constraints.positive_definite,
                            "precision_matrix": constraints.positive_definite, "scale_tril": constraints.lower_cholesky}
    _unbroadcasted_scale_tril: Tensor

    def _start(self, batch: _Shape, rank: int, validate_args: bool | None, **forms: Tensor | None) -> None:
        """Finish `__init__`, for events that are vectors (rank 1) or matrices (rank 2)."""
        given = {name: matrix for name, matrix in forms.items() if matrix is not None}
        if len(given) != 1:
            raise ValueError(f"Exactly one of {', '.join(forms)} must be specified, but got {len(given)} of them.")
        name, matrix = given.popitem()
        if matrix.ndim < 2:
            raise ValueError(f"{name} must be at least two-dimensional, but has the shape {list(matrix.shape)}")
        batch = torch.broadcast_shapes(batch, matrix.shape[:-2])
        setattr(self, name, matrix)  # validated before it is expanded, and before a factorisation can fail on it
        Distribution.__init__(self, batch, matrix.shape[-1:] * rank, validate_args)
        setattr(self, name, self._over_batch(matrix))
        if name == "precision_matrix":
            # Factorising the reversed matrix gives an upper factor U, and inverse(U).mT is the lower one sought.
            lower = torch.linalg.cholesky(matrix.flip(-2, -1)).flip(-2, -1).mT
            identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
            matrix = torch.linalg.solve_triangular(lower, identity, upper=False)
        self._unbroadcasted_scale_tril = torch.linalg.cholesky(matrix) if name == "covariance_matrix" else matrix

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance."""
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._over_batch(self._unbroadcasted_scale_tril.cholesky_inverse())
