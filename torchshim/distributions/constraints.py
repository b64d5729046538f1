"""The sets of values on which distributions and transforms are defined."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim import linalg
from torchshim._tensor.tensor import Tensor
from torchshim.distributions.utils import _diagonal

__all__ = [
    "Constraint", "MixtureSameFamilyConstraint", "boolean", "cat", "corr_cholesky", "dependent", "dependent_property",
    "greater_than", "greater_than_eq", "half_open_interval", "independent", "integer_interval", "interval",
    "is_dependent", "less_than", "lower_cholesky", "lower_triangular", "multinomial", "nonnegative",
    "nonnegative_integer", "one_hot", "positive", "positive_definite", "positive_integer", "positive_semidefinite",
    "real", "real_vector", "simplex", "square", "stack", "symmetric", "unit_interval"]


class Constraint:
    """A set of values. One member spans the last `event_dim` dimensions of a tensor."""

    is_discrete: Any = False
    event_dim: Any = 0
    _shown: tuple[str, ...] = ()

    def check(self, value: Tensor) -> Tensor:
        """Whether each member of a batch is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)}" for name in self._shown)
        return f"{type(self).__name__.removeprefix('_')}({fields})"


class _Dependent(Constraint):
    """Stands for a set that depends on other parameters, of which only the given traits are known."""

    def __init__(self, *, is_discrete: Any = NotImplemented, event_dim: Any = NotImplemented) -> None:
        self._traits = {"is_discrete": is_discrete, "event_dim": event_dim}

    def _trait(self, name: str) -> Any:
        if self._traits[name] is NotImplemented:
            raise NotImplementedError(f".{name} cannot be determined statically")
        return self._traits[name]

    is_discrete = property(lambda self: self._trait("is_discrete"))
    event_dim = property(lambda self: self._trait("event_dim"))

    def __call__(self, **traits: Any) -> Any:
        return _Dependent(**self._traits | traits)

    def check(self, value: Tensor) -> Tensor:
        raise ValueError("a dependent constraint is known only with its distribution's parameters. "
                         "Check against an instance's support.")


class _DependentProperty(property, _Dependent):
    """A property that, on the class, counts as a dependent constraint. It decorates with or without its traits."""

    def __init__(self, fn: Callable[..., Any] | None = None, *, is_discrete: Any = NotImplemented,
                 event_dim: Any = NotImplemented) -> None:
        property.__init__(self, fn)
        _Dependent.__init__(self, is_discrete=is_discrete, event_dim=event_dim)

    def __call__(self, fn: Callable[..., Any] | None = None, **traits: Any) -> Any:
        return _DependentProperty(fn, **self._traits | traits)


def is_dependent(constraint: Constraint) -> bool:
    """Whether a constraint only stands for one that depends on other parameters."""
    return isinstance(constraint, _Dependent)


class _IndependentConstraint(Constraint):
    """Another constraint, with more dimensions counted into one member."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        if reinterpreted_batch_ndims < 0:
            raise AssertionError(f"reinterpreted_batch_ndims must be at least 0, but is {reinterpreted_batch_ndims}")
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims

    is_discrete = property(lambda self: self.base_constraint.is_discrete)
    event_dim = property(lambda self: self.base_constraint.event_dim + self.reinterpreted_batch_ndims)

    def check(self, value: Tensor) -> Tensor:
        valid, count = self.base_constraint.check(value), self.reinterpreted_batch_ndims
        if valid.ndim < count:
            raise ValueError(f"Expected value.dim() >= {self.event_dim} but got {value.ndim}")
        return valid.flatten(-count).all(-1) if count else valid

    def __repr__(self) -> str:
        return f"IndependentConstraint({self.base_constraint!r}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamilyConstraint(Constraint):
    """The values that every component of a mixture allows."""

    def __init__(self, base_constraint: Constraint) -> None:
        self.base_constraint = base_constraint

    is_discrete = property(lambda self: self.base_constraint.is_discrete)
    event_dim = property(lambda self: self.base_constraint.event_dim)

    def check(self, value: Tensor) -> Tensor:
        if value.ndim < self.event_dim:
            raise ValueError(f"Expected value.dim() >= {self.event_dim} but got {value.ndim}")
        return self.base_constraint.check(value.unsqueeze(-1 - self.event_dim)).all(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamilyConstraint({self.base_constraint!r})"


class _Real(Constraint):
    def check(self, value: Tensor) -> Tensor:
        return ~value.isnan()


class _Boolean(Constraint):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return (value == 0) | (value == 1)


class _Bounded(Constraint):
    """Numbers that pass a comparison with each bound."""

    _tests: tuple[Callable[[Any, Any], Any], ...]

    def check(self, value: Tensor) -> Tensor:
        results = [test(value, getattr(self, name)) for test, name in zip(self._tests, self._shown)]
        if self.is_discrete and value.is_floating_point():
            results.append(value % 1 == 0)
        return functools.reduce(operator.and_, results)


class _Above(_Bounded):
    _shown = ("lower_bound",)

    def __init__(self, lower_bound: Any) -> None:
        self.lower_bound = lower_bound


class _Between(_Bounded):
    _shown = ("lower_bound", "upper_bound")

    def __init__(self, lower_bound: Any, upper_bound: Any) -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound


class _GreaterThan(_Above):
    """The numbers above a bound."""

    _tests = (operator.gt,)


class _GreaterThanEq(_Above):
    """The numbers from a bound up."""

    _tests = (operator.ge,)


class _IntegerGreaterThan(_Above):
    is_discrete, _tests = True, (operator.ge,)


class _LessThan(_Bounded):
    """The numbers below a bound."""

    _shown, _tests = ("upper_bound",), (operator.lt,)

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound


class _Interval(_Between):
    """The numbers between two bounds, both included."""

    _tests = (operator.ge, operator.le)


class _HalfOpenInterval(_Between):
    """The numbers between two bounds, the upper one left out."""

    _tests = (operator.ge, operator.lt)


class _IntegerInterval(_Between):
    """The integers between two bounds, both included."""

    is_discrete, _tests = True, (operator.ge, operator.le)


class _OneHot(Constraint):
    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return boolean.check(value).all(-1) & (value.sum(-1) == 1)


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-6)


class _Multinomial(Constraint):
    """The vectors of counts whose sum is at most a bound."""

    is_discrete, event_dim = True, 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerTriangular(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).flatten(-2).all(-1)


class _LowerCholesky(_LowerTriangular):
    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (_diagonal(value) > 0).all(-1)


class _CorrCholesky(_LowerCholesky):
    def check(self, value: Tensor) -> Tensor:
        slack = 10 * value.shape[-1] * torch.finfo(value.dtype).eps
        return super().check(value) & ((value.detach().norm(dim=-1) - 1).abs() <= slack).all(-1)


class _Square(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        if value.shape[-1] != value.shape[-2]:
            return value.new_zeros(value.shape[:-2], dtype=torch.bool)
        return self._check_square(value.detach())

    def _check_square(self, value: Tensor) -> Tensor:
        return value.new_ones(value.shape[:-2], dtype=torch.bool)


class _Symmetric(_Square):
    def _check_square(self, value: Tensor) -> Tensor:
        return torch.isclose(value, value.mT, atol=1e-6).flatten(-2).all(-1)


class _PositiveSemidefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        return super()._check_square(value) & (linalg.eigvalsh(value.nan_to_num()) >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    def _check_square(self, value: Tensor) -> Tensor:
        return super()._check_square(value) & (linalg.cholesky_ex(value)[1] == 0)


class _Joined(Constraint):  # pylint: disable=abstract-method
    def __init__(self, cseq: Sequence[Constraint], dim: int = 0) -> None:
        self.cseq, self.dim = list(cseq), dim

    is_discrete = property(lambda self: any(item.is_discrete for item in self.cseq))
    event_dim = property(lambda self: max(item.event_dim for item in self.cseq))


class _Cat(_Joined):
    """A constraint for each consecutive piece along a dimension. The lengths of the pieces default to 1."""

    def __init__(self, cseq: Sequence[Constraint], dim: int = 0, lengths: Sequence[int] | None = None) -> None:
        super().__init__(cseq, dim)
        self.lengths = [1] * len(self.cseq) if lengths is None else list(lengths)
        if len(self.lengths) != len(self.cseq):
            raise AssertionError(f"got {len(self.lengths)} lengths for {len(self.cseq)} constraints")

    def check(self, value: Tensor) -> Tensor:
        pieces = value.split(self.lengths, self.dim)
        return torch.cat([item.check(piece) for item, piece in zip(self.cseq, pieces)], self.dim)


class _Stack(_Joined):
    """A constraint for each index of a dimension."""

    @property
    def event_dim(self) -> int:
        """One more than that of the parts, if they are stacked inside a member."""
        inner = super().event_dim
        return inner + (self.dim + inner < 0)

    def check(self, value: Tensor) -> Tensor:
        return torch.stack([item.check(piece) for item, piece in zip(self.cseq, value.unbind(self.dim))], self.dim)


dependent_property: Any = _DependentProperty
independent, cat, stack, multinomial = _IndependentConstraint, _Cat, _Stack, _Multinomial
greater_than, greater_than_eq, less_than = _GreaterThan, _GreaterThanEq, _LessThan
interval, half_open_interval, integer_interval = _Interval, _HalfOpenInterval, _IntegerInterval

dependent = _Dependent()
real, boolean, one_hot, simplex = _Real(), _Boolean(), _OneHot(), _Simplex()
real_vector = independent(real, 1)
positive, nonnegative, unit_interval = greater_than(0.0), greater_than_eq(0.0), interval(0.0, 1.0)
positive_integer, nonnegative_integer = _IntegerGreaterThan(1), _IntegerGreaterThan(0)
lower_triangular, lower_cholesky, corr_cholesky = _LowerTriangular(), _LowerCholesky(), _CorrCholesky()
square, symmetric = _Square(), _Symmetric()
positive_semidefinite, positive_definite = _PositiveSemidefinite(), _PositiveDefinite()
