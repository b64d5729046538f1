"""Transforms made of other transforms."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions._transform import Transform, needing, with_event_dim
from torchshim.distributions.distribution import _Shape
from torchshim.distributions.utils import _sum_rightmost


def event_dims(parts: Sequence[Transform], least: int = 0) -> list[int]:
    """The rank of an event before each transform of a chain, and after the last. The first is at least `least`."""
    shifts = list(itertools.accumulate((part.codomain.event_dim - part.domain.event_dim for part in parts), initial=0))
    start = max([least, *(part.domain.event_dim - shift for part, shift in zip(parts, shifts))])
    return [start + shift for shift in shifts]


class ComposeTransform(Transform):
    """Several transforms, one after another."""

    _settings = ("parts",)
    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))
    inv = property(lambda self: ComposeTransform([part.inv for part in reversed(self.parts)]))

    def __init__(self, parts: list[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = parts
        if cache_size:
            self._share_cache_size()

    def _share_cache_size(self) -> None:
        self.parts = [part.with_cache(self._cache_size) for part in self.parts]

    @constraints.dependent_property(is_discrete=False)
    def domain(self) -> constraints.Constraint:
        """That of the first part, on events as large as any part needs."""
        return with_event_dim(self.parts[0].domain, event_dims(self.parts)[0]) if self.parts else constraints.real

    @constraints.dependent_property(is_discrete=False)
    def codomain(self) -> constraints.Constraint:
        """That of the last part, on events as large as any part gives."""
        return with_event_dim(self.parts[-1].codomain, event_dims(self.parts)[-1]) if self.parts else constraints.real

    def __call__(self, x: Tensor) -> Tensor:
        return functools.reduce(lambda value, part: part(value), self.parts, x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        if not self.parts:
            return torch.zeros_like(x)
        stages = [*itertools.accumulate(self.parts[:-1], lambda value, part: part(value), initial=x), y]
        return functools.reduce(operator.add, (
            _sum_rightmost(part.log_abs_det_jacobian(*pair), rank - part.domain.event_dim)
            for part, pair, rank in zip(self.parts, itertools.pairwise(stages), event_dims(self.parts))))

    def forward_shape(self, shape: _Shape) -> _Shape:
        return functools.reduce(lambda given, part: part.forward_shape(given), self.parts, shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return functools.reduce(lambda given, part: part.inverse_shape(given), reversed(self.parts), shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


class IndependentTransform(Transform):
    """Another transform, with more dimensions counted into one event."""

    bijective, sign = forwarded("base_transform.bijective"), forwarded("base_transform.sign")

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = base_transform, reinterpreted_batch_ndims
        self.domain, self.codomain = (constraints.independent(side, reinterpreted_batch_ndims)
                                      for side in (base_transform.domain, base_transform.codomain))
        self._share_cache_size()

    def _share_cache_size(self) -> None:
        self.base_transform = self.base_transform.with_cache(self._cache_size)

    def _call(self, x: Tensor) -> Tensor:
        needing(self.domain.event_dim, x.shape)
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        needing(self.codomain.event_dim, y.shape)
        return self.base_transform.inv(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_transform!r}, {self.reinterpreted_batch_ndims})"


class _Piecewise(Transform):
    """A transform for each piece of a tensor."""

    bijective = property(lambda self: all(item.bijective for item in self.transforms))

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        if cache_size:
            self._share_cache_size()

    def _share_cache_size(self) -> None:
        self.transforms = [item.with_cache(self._cache_size) for item in self.transforms]

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        if value.size(self.dim) != len(self.transforms):
            raise AssertionError(f"dimension {self.dim} has size {value.size(self.dim)}, but there are "
                                 f"{len(self.transforms)} transforms")
        return value.unbind(self.dim)

    def _join(self, pieces: Sequence[Tensor]) -> Tensor:
        return torch.stack(pieces, self.dim)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([item(piece) for item, piece in zip(self.transforms, self._pieces(x))])

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([item.inv(piece) for item, piece in zip(self.transforms, self._pieces(y))])

    def _log_jacobians(self, x: Tensor, y: Tensor) -> list[Tensor]:
        return [item.log_abs_det_jacobian(*pair) for item, *pair in zip(self.transforms, *map(self._pieces, (x, y)))]


class StackTransform(_Piecewise):
    """A transform for each index of a dimension."""

    domain = property(lambda self: constraints.stack([item.domain for item in self.transforms], self.dim))
    codomain = property(lambda self: constraints.stack([item.codomain for item in self.transforms], self.dim))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self._join(self._log_jacobians(x, y))


class CatTransform(_Piecewise):
    """A transform for each consecutive piece along a dimension. The lengths of the pieces default to 1."""

    event_dim = property(lambda self: max(item.event_dim for item in self.transforms))
    length = property(lambda self: sum(self.lengths), doc="The size of the dimension that is cut.")

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None,
                 cache_size: int = 0) -> None:
        super().__init__(tseq, dim, cache_size)
        self.domain = constraints.cat([item.domain for item in self.transforms], dim, lengths)
        self.codomain = constraints.cat([item.codomain for item in self.transforms], dim, lengths)
        self.lengths = self.domain.lengths

    def _pieces(self, value: Tensor) -> Sequence[Tensor]:
        if value.size(self.dim) != self.length:
            raise AssertionError(f"dimension {self.dim} has size {value.size(self.dim)}, but the lengths are "
                                 f"{self.lengths}")
        return value.split(self.lengths, self.dim)

    def _join(self, pieces: Sequence[Tensor]) -> Tensor:
        return torch.cat(pieces, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [_sum_rightmost(term, self.event_dim - item.event_dim)
                 for item, term in zip(self.transforms, self._log_jacobians(x, y))]
        dim = self.dim % x.ndim - x.ndim + self.event_dim
        return torch.cat(terms, dim) if dim < 0 else functools.reduce(operator.add, terms)
