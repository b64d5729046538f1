"""Transforms from unconstrained numbers onto each constraint.

`biject_to(constraint)` is a bijection with a Jacobian. `transform_to(constraint)` need not be, and suits optimisation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._combined_transforms import (CatTransform, ComposeTransform, IndependentTransform,
                                                          StackTransform)
from torchshim.distributions._event_transforms import (CorrCholeskyTransform, LowerCholeskyTransform,
                                                       PositiveDefiniteTransform, SoftmaxTransform,
                                                       StickBreakingTransform)
from torchshim.distributions._scalar_transforms import AffineTransform, ExpTransform, SigmoidTransform
from torchshim.distributions._transform import Transform
from torchshim.distributions.transforms import identity_transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """A table from the classes of constraints to functions that make a transform for one."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transform] | None = None) -> Any:
        """Add a factory for a constraint or its class. Without `factory`, a decorator that does so."""
        if factory is None:
            return functools.partial(self.register, constraint)
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, constraints.Constraint):
            raise TypeError(f"Expected a Constraint or a subclass of it, but got {constraint!r}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: constraints.Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints; register() a factory")
        return self._registry[type(constraint)](constraint)


def _beyond(bound: Any, direction: int) -> Transform:
    return ComposeTransform([ExpTransform(), AffineTransform(bound, direction)])


def _between(constraint: Any) -> Transform:
    low, high = constraint.lower_bound, constraint.upper_bound
    if not isinstance(low, Tensor) and not isinstance(high, Tensor) and (low, high) == (0, 1):
        return SigmoidTransform()
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


def _registry(onto_simplex: type[Transform]) -> ConstraintRegistry:
    table = ConstraintRegistry()
    table.register(constraints.real, lambda _: identity_transform)
    table.register(constraints.greater_than, lambda given: _beyond(given.lower_bound, 1))
    table.register(constraints.greater_than_eq, lambda given: _beyond(given.lower_bound, 1))
    table.register(constraints.less_than, lambda given: _beyond(given.upper_bound, -1))
    table.register(constraints.interval, _between)
    table.register(constraints.half_open_interval, _between)
    table.register(constraints.simplex, lambda _: onto_simplex())
    table.register(constraints.corr_cholesky, lambda _: CorrCholeskyTransform())
    table.register(constraints.independent,
                   lambda given: IndependentTransform(table(given.base_constraint), given.reinterpreted_batch_ndims))
    table.register(constraints.cat, lambda given: CatTransform(list(map(table, given.cseq)), given.dim, given.lengths))
    table.register(constraints.stack, lambda given: StackTransform(list(map(table, given.cseq)), given.dim))
    return table


biject_to = _registry(StickBreakingTransform)
transform_to = _registry(SoftmaxTransform)
transform_to.register(constraints.lower_cholesky, lambda _: LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: PositiveDefiniteTransform())
