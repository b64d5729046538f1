"""Batches of independent draws, taken as one event."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions._transform import with_event_dim
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.utils import _sum_rightmost


class Independent(Distribution):
    """Another distribution, with its last batch dimensions counted into the event."""

    arg_constraints: Any = {}
    has_rsample = forwarded("base_dist.has_rsample")
    mean, mode, variance = forwarded("base_dist.mean"), forwarded("base_dist.mode"), forwarded("base_dist.variance")

    def __init__(self, base_distribution: Distribution, reinterpreted_batch_ndims: int,
                 validate_args: bool | None = None) -> None:
        batch = base_distribution.batch_shape
        cut = len(batch) - reinterpreted_batch_ndims
        if cut < 0:
            raise ValueError(f"cannot reinterpret {reinterpreted_batch_ndims} dimensions of the batch shape "
                             f"{list(batch)}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        super().__init__(batch[:cut], (*batch[cut:], *base_distribution.event_shape), validate_args)

    @property
    def has_enumerate_support(self) -> bool:
        """Only if no dimension is reinterpreted."""
        return not self.reinterpreted_batch_ndims and self.base_dist.has_enumerate_support

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        """That of the base, for every element of an event."""
        inner = self.base_dist.support
        return with_event_dim(inner, inner.event_dim + self.reinterpreted_batch_ndims)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            return self._lacks("enumerate_support over reinterpreted dimensions")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
