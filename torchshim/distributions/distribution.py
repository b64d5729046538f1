"""The base class of all distributions."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Self

import torchshim as torch
from torchshim._ops.validation import enforce, validate
from torchshim._tensor.layouts import Size
from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions.utils import lazy_property

_Shape = Sequence[int]
_SCALAR = Size()


class Distribution:
    """A batch of probability distributions. A sample has the shape sample_shape + batch_shape + event_shape."""

    # pylint infers the placeholders that subclasses replace.
    # pylint: disable=not-an-iterable,unsupported-membership-test,unsubscriptable-object
    has_rsample: Any = False
    has_enumerate_support: Any = False
    _validate_args = __debug__

    def __init__(self, batch_shape: _Shape = _SCALAR, event_shape: _Shape = _SCALAR,
                 validate_args: bool | None = None) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in (self._declared("arg_constraints") or {}).items():
                if not constraints.is_dependent(constraint) and (name in vars(self) or not self._is_lazy(name)):
                    self._record_check(f"parameter {name}", getattr(self, name), constraint)
            enforce()
        super().__init__()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions check their parameters and samples, unless told otherwise."""
        if value not in (True, False):
            raise ValueError(f"validate_args must be True or False, not {value!r}")
        Distribution._validate_args = value

    def _is_lazy(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), lazy_property)

    def _declared(self, name: str) -> Any:
        try:
            return getattr(self, name)
        except NotImplementedError:
            warnings.warn(f"{type(self)} does not define `{name}`, so that is not validated. Define it, or pass "
                          "validate_args=False.", stacklevel=3)
            return None

    def _validate(self, what: str, value: Any, constraint: constraints.Constraint) -> None:
        self._record_check(what, value, constraint)
        enforce()

    def _record_check(self, what: str, value: Any, constraint: constraints.Constraint) -> None:
        value = value.detach() if isinstance(value, Tensor) else torch.as_tensor(value)
        valid = constraint.check(value)
        shown = isinstance(constraint, constraints.Constraint) and not any(
            isinstance(item, (Tensor, constraints.Constraint)) for item in vars(constraint).values())
        # The message is part of the kernel, so it must not hold numbers that change from step to step.
        name = repr(constraint) if shown else type(constraint).__name__.removeprefix("_")
        witness = value if valid.shape == value.shape else None
        validate(valid, witness, f"{what} of {type(self).__name__} has to satisfy {name}, "
                 "but holds invalid values" + ("" if witness is None else " such as {}"))

    def _validate_sample(self, value: Tensor) -> None:
        """Raise unless `value` has the event shape, broadcasts with the batch and lies in the support."""
        if not isinstance(value, Tensor):
            raise ValueError(f"The value argument must be a Tensor, not {type(value).__name__}")
        whole = self._extended_shape()
        if value.shape[max(0, value.ndim - len(self._event_shape)):] != self._event_shape or any(
                1 != given != size != 1 for given, size in zip(reversed(value.shape), reversed(whole))):
            raise ValueError(f"A value of shape {list(value.shape)} must end in the event_shape "
                             f"{list(self._event_shape)} and broadcast with the batch_shape {list(self._batch_shape)}")
        support = self._declared("support")
        if support is not None:
            self._validate("the value", value, support)

    def _checked(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return value

    def _extended_shape(self, sample_shape: _Shape = _SCALAR) -> Size:
        return Size((*sample_shape, *self._batch_shape, *self._event_shape))

    def _noise(self, like: Tensor, sample_shape: _Shape) -> Tensor:
        """A tensor in the shape of a sample, to be filled with draws."""
        return like.new_empty(self._extended_shape(sample_shape))

    def _get_checked_instance(self, cls: type[Any], _instance: Any = None) -> Any:
        if _instance is not None:
            return _instance
        if type(self).__init__ is not cls.__init__:
            raise NotImplementedError(f"{type(self).__name__} defines its own __init__(), so it must also define "
                                      "expand().")
        return type(self).__new__(type(self))

    def expand(self, batch_shape: _Shape, _instance: Any = None) -> Self:
        """The same distribution with its parameters expanded, without copying, to a larger batch shape."""
        batch_shape = Size(batch_shape)
        if torch.broadcast_shapes(batch_shape, self._batch_shape) != batch_shape:
            raise RuntimeError(f"the batch shape {list(self._batch_shape)} cannot be expanded to {list(batch_shape)}")
        own: Any = next(cls for cls in type(self).__mro__ if cls.__module__.startswith(f"{__package__}."))
        new = self._get_checked_instance(own, _instance)
        # A subclass that names other parameters expands those itself, and leaves the inherited ones to this method.
        inherited = {} if own.arg_constraints is Distribution.arg_constraints else own.arg_constraints
        declared = {**self.arg_constraints, **(inherited if isinstance(inherited, dict) else inherited.fget(self))}
        for name, item in vars(self).items():
            if name in vars(new):
                continue
            if isinstance(item, Distribution):
                item = item.expand((*batch_shape, *item.batch_shape[len(self._batch_shape):]))
            elif isinstance(item, Tensor) and name in declared:
                item = item.expand((*batch_shape, *item.shape[item.ndim - declared[name].event_dim:]))
            elif self._is_lazy(name):
                continue
            vars(new)[name] = item
        new._batch_shape = batch_shape
        return new

    @property
    def batch_shape(self) -> Size:
        """The shape over which the distributions differ."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw from one distribution."""
        return self._event_shape

    def _lacks(self, name: str) -> Any:
        owner = type(self).__name__
        raise NotImplementedError(f"{owner} does not implement {name}")

    # Subclasses replace these by plain attributes, or by properties of their own.
    arg_constraints: Any = property(lambda self: self._lacks("arg_constraints"), doc="Each parameter's constraint.")
    support: Any = property(lambda self: self._lacks("support"), doc="The constraint that samples satisfy.")
    mean: Any = property(lambda self: self._lacks("mean"), doc="The expected value.")
    mode: Any = property(lambda self: self._lacks("mode"), doc="The most likely value.")
    variance: Any = property(lambda self: self._lacks("variance"), doc="The variance of each element.")
    stddev: Any = property(lambda self: self.variance.sqrt(), doc="The standard deviation of each element.")

    def sample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        """Draws that carry no gradient."""
        with torch.no_grad():
            return self._draw(sample_shape)

    def _draw(self, sample_shape: _Shape) -> Tensor:
        return self.rsample(sample_shape)

    def rsample(self, sample_shape: _Shape = _SCALAR) -> Tensor:
        """Draws that are differentiable in the parameters."""
        del sample_shape
        return self._lacks("rsample")

    def sample_n(self, n: int) -> Tensor:
        """The older spelling of `sample((n,))`."""
        return self.sample(Size((n,)))

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the density, or of the probability, at a value."""
        del value
        return self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw up to a value."""
        del value
        return self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        del value
        return self._lacks("icdf")

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every possible value, along a new first dimension. Without `expand` the batch dimensions have size 1."""
        values = self._outcomes()
        values = values.reshape(len(values), *[1] * len(self._batch_shape), *self._event_shape)
        return values.expand(self._extended_shape(values.shape[:1])) if expand else values

    def _outcomes(self) -> Tensor:
        return self._lacks("enumerate_support")

    def entropy(self) -> Tensor:
        """The entropy in nats."""
        return self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def __repr__(self) -> str:
        given = {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}
        fields = (f"{name}: {item if item.numel() == 1 else item.shape}" for name, item in given.items())
        return f"{type(self).__name__}({', '.join(fields)})"
