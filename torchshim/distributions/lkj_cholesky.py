"""The LKJ distribution."""

from __future__ import annotations

import math
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._event_transforms import correlation_factor
from torchshim.distributions.beta import Beta
from torchshim.distributions.distribution import Distribution, _Shape
from torchshim.distributions.utils import _diagonal, broadcast_all
from torchshim.nn import functional as F


@constrained(differences="Samples follow the density of `log_prob`; PyTorch's depart from it for a `dim` above 2.")
class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix M, whose density is proportional to det(M) ** (concentration - 1)."""

    arg_constraints, support = {"concentration": constraints.positive}, constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Any = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"a correlation matrix needs dim >= 2, but got {dim}")
        self.dim, (self.concentration,) = dim, broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _column_shapes(self) -> Tensor:
        """For each column but the last, the shape of the symmetric beta law of its partial correlations."""
        return self.concentration[..., None] + self.concentration.new_tensor(list(range(self.dim - 1))).flip(0) / 2

    def _draw(self, sample_shape: _Shape) -> Tensor:
        shapes = self._column_shapes().unsqueeze(-2).expand(*self.batch_shape, self.dim, -1)
        return correlation_factor(F.pad(2 * Beta(shapes, shapes, False).sample(sample_shape) - 1, (0, 1)))

    def log_prob(self, value: Tensor) -> Tensor:
        shapes = self._column_shapes()
        height = ((2 * shapes - 2) * _diagonal(self._checked(value))[..., 1:].log()).sum(-1)
        scales = self.dim * math.log(math.pi) / 4 + shapes.lgamma() - (shapes[..., :1] + 0.5).lgamma()
        return height - scales.sum(-1)
