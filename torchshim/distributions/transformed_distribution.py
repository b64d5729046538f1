"""Distributions of transformed draws."""

from __future__ import annotations

import functools
import operator
from typing import Any

from torchshim._tensor.layouts import Size
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._combined_transforms import ComposeTransform, event_dims
from torchshim.distributions._odds import forwarded
from torchshim.distributions._transform import Transform, needing, with_event_dim
from torchshim.distributions.distribution import Distribution, _SCALAR, _Shape
from torchshim.distributions.independent import Independent
from torchshim.distributions.utils import _sum_rightmost


class TransformedDistribution(Distribution):
    """The distribution of a draw from another, after one transform or a list of them."""

    arg_constraints: Any = {}
    has_rsample = forwarded("base_dist.has_rsample")

    def __init__(self, base_distribution: Distribution, transforms: Transform | list[Transform],
                 validate_args: bool | None = None) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(item, Transform) for item in self.transforms):
            raise ValueError(f"`transforms` takes one Transform or a list of them, but got {transforms!r}")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        base_rank = len(base.event_shape)
        ranks = event_dims(self.transforms, base_rank)
        shape = whole.forward_shape(Size(needing(ranks[0], base._extended_shape())))
        needed = whole.inverse_shape(shape)  # larger than the base's, where a transform's parameters broadcast
        if tuple(needed) != base._extended_shape():
            base = base.expand(needed[:len(needed) - base_rank])
        self.base_dist: Any = Independent(base, ranks[0] - base_rank) if ranks[0] > base_rank else base
        cut = len(shape) - ranks[-1]
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> constraints.Constraint:
        """The codomain of the last transform."""
        if not self.transforms:
            return self.base_dist.support
        return with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        value, terms = self._checked(value), []
        ranks = event_dims(self.transforms, len(self.base_dist.event_shape))
        for item, rank in reversed([*zip(self.transforms, ranks)]):
            before = item.inv(value)
            terms.append(_sum_rightmost(item.log_abs_det_jacobian(before, value), rank - item.domain.event_dim))
            value = before
        return functools.reduce(operator.sub, terms, self.base_dist.log_prob(value))

    def _oriented(self, probability: Tensor) -> Tensor:
        """The complement of a probability, where the transforms fall."""
        sign = ComposeTransform(self.transforms).sign
        return probability if isinstance(sign, int) and sign == 1 else 0.5 + (probability - 0.5) * sign

    def cdf(self, value: Tensor) -> Tensor:
        value = ComposeTransform(self.transforms).inv(value)
        if self._validate_args:
            self.base_dist._validate_sample(value)
        return self._oriented(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._oriented(value)))
