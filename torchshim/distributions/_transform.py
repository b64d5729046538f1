"""The base class of transforms, and their inverses."""

from __future__ import annotations

from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributions import constraints
from torchshim.distributions._odds import forwarded
from torchshim.distributions.distribution import _Shape


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) or isinstance(second, Tensor):
        return first is second or bool((first == second).all())
    return first == second


class Transform:
    """A map from `domain` to `codomain`. A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last pair of tensors, so that inverting its own result is exact.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    _settings: tuple[str, ...] | None = None  # the attributes that equality compares; None compares identity
    _cached_x_y: tuple[Any, Any] = (None, None)

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError("a transform remembers no result or its last one: cache_size is 0 or 1, "
                             f"and cannot be {cache_size!r}")
        self._cache_size = cache_size
        self._cached_x_y = (None, None)
        super().__init__()

    @property
    def event_dim(self) -> int:
        """The number of dimensions that the map treats as one event, if that is the same on both sides."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("this transform has no single event_dim. Read that of its domain or of its codomain.")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse map."""
        return Inverse(self)

    def _lacks(self, name: str) -> Any:
        owner = type(self).__name__
        raise NotImplementedError(f"{owner} does not implement {name}")

    sign: Any = property(lambda self: self._lacks("sign"), doc="1 where the map rises and -1 where it falls.")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same map with another cache size."""
        if cache_size == self._cache_size:
            return self
        new = type(self).__new__(type(self))
        vars(new).update(vars(self))
        Transform.__init__(new, cache_size)
        new._share_cache_size()
        return new

    def _share_cache_size(self) -> None:
        """Give the transforms inside this one its cache size."""

    def __eq__(self, other: object) -> bool:
        if self._settings is None or type(self) is not type(other):
            return self is other
        return all(_same(getattr(self, name), getattr(other, name)) for name in self._settings or ())

    def __hash__(self) -> int:
        return hash(type(self))

    def __call__(self, x: Tensor) -> Tensor:
        if not self._cache_size:
            return self._call(x)
        if x is not self._cached_x_y[0]:
            self._cached_x_y = x, self._call(x)
        return self._cached_x_y[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if not self._cache_size:
            return self._inverse(y)
        if y is not self._cached_x_y[1]:
            self._cached_x_y = self._inverse(y), y
        return self._cached_x_y[0]

    def _call(self, x: Tensor) -> Tensor:
        del x
        return self._lacks("_call")

    def _inverse(self, y: Tensor) -> Tensor:
        del y
        return self._lacks("_inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx| for each event, given an input and its output."""
        del x, y
        return self._lacks("log_abs_det_jacobian")

    def forward_shape(self, shape: _Shape) -> _Shape:
        """The shape of the output for an input of this shape."""
        return shape

    def inverse_shape(self, shape: _Shape) -> _Shape:
        """The shape of the input for an output of this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class Inverse(Transform):
    """Another transform, run backwards."""

    _settings = ("_forward",)
    domain, codomain = forwarded("_forward.codomain"), forwarded("_forward.domain")
    bijective, sign = forwarded("_forward.bijective"), forwarded("_forward.sign")
    inv = _inv = forwarded("_forward")

    def __init__(self, forward: Transform) -> None:
        super().__init__(forward._cache_size)
        self._forward = forward

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._forward.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._forward._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(x=y, y=x)

    def forward_shape(self, shape: _Shape) -> _Shape:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: _Shape) -> _Shape:
        return self._forward.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._forward!r})"


def with_event_dim(constraint: constraints.Constraint, count: int) -> constraints.Constraint:
    """A constraint whose members span at least `count` dimensions."""
    extra = count - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


def needing(rank: int, shape: _Shape) -> tuple[int, ...]:
    """A shape, which must have at least `rank` dimensions."""
    if len(shape) < rank:
        raise ValueError(f"Too few dimensions on input: expected at least {rank}, but got the shape {list(shape)}")
    return tuple(shape)
