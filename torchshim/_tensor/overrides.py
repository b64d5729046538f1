"""`__torch_function__`: how Tensor subclasses, tensor-like objects and modes take over public calls."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from torchshim._tensor import devices, dtypes, interception, layouts
from torchshim._tensor.aliasing import Regather, make_view
from torchshim._tensor.nodes import Node
from torchshim._tensor.routing import Routed
from torchshim._tensor.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

# Public functions that ask about objects or settings, and that nobody can override.
_NOT_OVERRIDABLE = frozenset({
    "as_subclass", "is_tensor", "is_storage", "typename", "from_numpy", "manual_seed", "seed", "initial_seed",
    "get_rng_state", "set_rng_state", "get_default_dtype", "set_default_dtype", "get_default_device",
    "set_default_device", "is_autocast_enabled", "is_anomaly_enabled", "promote_types", "can_cast"})
# The attributes that give a new tensor. Others, such as `shape`, are read too often to pass through here.
_TENSOR_ATTRIBUTES = ("T", "mT", "H", "mH", "real", "imag", "data")
# The classes of nearly all arguments. None of them overrides anything. `Parameter` adds itself.
ORDINARY: set[type] = {Tensor, bool, int, float, complex, str, slice, type(None), type(...), layouts.Size,
                       layouts.memory_format, dtypes.dtype, devices.device}


class _State(threading.local):
    modes: tuple[Any, ...] = ()
    subclasses = True  # whether arguments are asked
    enabled = True  # whether anybody is


state = _State()


@contextlib.contextmanager
def setting(name: str, value: Any) -> Iterator[None]:
    """Change a field of the state for a while."""
    previous = getattr(state, name)
    setattr(state, name, value)
    try:
        yield
    finally:
        setattr(state, name, previous)


def disabled_torch_function(func: Callable[..., Any], types: Any, args: Sequence[Any] = (),
                            kwargs: Mapping[str, Any] | None = None) -> Any:
    """The `__torch_function__` of a subclass that takes no part: results are plain tensors."""
    del types
    with setting("subclasses", False):
        return func(*args, **(kwargs or {}))


def overrides(kind: type) -> bool:
    """Whether instances of a class take over the calls that they are passed to."""
    handler = disabled_torch_function if kind is Tensor else getattr(kind, "__torch_function__", None)
    # PyTorch's own tensors would hand every call straight back.
    return handler not in (None, disabled_torch_function) and getattr(handler, "__module__", "") != "torch._tensor"


def overriding(items: Iterable[Any]) -> list[Any]:
    """One argument per class that takes over calls: subclasses before their bases, and else from left to right."""
    found: list[Any] = []
    for item in items if state.subclasses and state.enabled else ():
        for part in overriding(item) if item.__class__ in (list, tuple) else (item,):
            kind = type(part)
            if overrides(kind) and kind not in map(type, found):
                found.insert(next((place for place, other in enumerate(found) if issubclass(kind, type(other))),
                                  len(found)), part)
    return found


def _all_ordinary(items: Collection[Any]) -> bool:
    for item in items:
        kind = type(item)
        if kind not in ORDINARY and (kind is not tuple and kind is not list or not _all_ordinary(item)):
            return False
    return True


def passes_by(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether it is plain at a glance that nobody takes a call over. Most libraries define some class that would."""
    return not state.modes and _all_ordinary(args) and (not kwargs or _all_ordinary(kwargs.values()))


def hand_over(func: Callable[..., Any], handlers: Sequence[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Offer a call to the innermost mode and then to each of `handlers`, until one takes it."""
    types = tuple(map(type, handlers))
    if state.modes:
        innermost = state.modes[-1]
        with setting("modes", state.modes[:-1]):
            result = innermost.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    for handler in handlers:
        result = handler.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    if func.__name__.startswith("__") and len(args) == 2 and func.__name__ != "__getitem__":
        return NotImplemented  # an operator: Python goes on to ask the other operand
    raise TypeError(f"the __torch_function__ of each of {list(types)} returned NotImplemented for "
                    f"'{func.__module__}.{func.__name__}'. Handle it in one of them, or pass plain tensors.")


def _layer(target: interception.Target, args: tuple[Any, ...], kwargs: dict[str, Any],
           proceed: Callable[..., Any]) -> Any:
    handlers = overriding((*args, *kwargs.values()) if kwargs else args)
    if (handlers or state.modes and state.enabled) and target.public.__name__ not in _NOT_OVERRIDABLE:
        return hand_over(target.public, handlers, args, kwargs)
    return proceed(args, kwargs)


def overridable(function: Function) -> Function:
    """Let the arguments of a Python function that is not published as an op take its calls over."""

    @functools.wraps(function)
    def offered(*args: Any, **kwargs: Any) -> Any:
        handlers = overriding((*args, *kwargs.values())) if interception.LAYERS else ()
        return hand_over(offered, handlers, args, kwargs) if handlers else function(*args, **kwargs)

    return offered  # type: ignore[return-value]


def _watch_attribute(name: str) -> None:
    plain: Any = getattr(Tensor, name)

    def read(tensor: Tensor) -> Any:
        handlers = overriding((tensor,))
        if handlers or state.modes and state.enabled:
            return hand_over(getattr(Tensor, name).__get__, handlers, (tensor,), {})
        return plain.fget(tensor)

    read.__doc__ = plain.__doc__
    read.__dict__.update(plain.fget.__dict__)
    setattr(Tensor, name, plain.getter(read))


def install() -> None:
    """Have every public call look for overrides from now on."""
    if interception.install(_layer, interception.OVERRIDES_DEPTH):
        for name in _TENSOR_ATTRIBUTES:
            if isinstance(getattr(Tensor, name, None), property):
                _watch_attribute(name)


def discovers(args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """After a call has failed: whether that was for an overriding argument that nobody had been looking for."""
    if not overriding((*args, *kwargs.values())):
        return False
    install()
    return True


class _Alias(Node):
    """Hands on a gradient whose storage cannot be read, as that of another view would be."""

    __slots__ = ()

    def name(self) -> str:
        return "AliasBackward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return grads


def as_subclass(self: Tensor, cls: type[Any]) -> Any:
    """A view of the whole tensor, with its history, as an instance of another Tensor class."""
    if not isinstance(cls, type) or not issubclass(cls, Tensor):
        raise TypeError(f"the class to make has to derive from Tensor, which {cls!r} does not")
    result = make_view(self, "Alias", lambda layout: (layout, 0))
    if isinstance(self._storage, Routed) and result._edge and isinstance(node := result._edge[0], Regather):
        result._edge = _Alias(node.edges, node.layouts), 0
    result.__class__ = cls
    return result


def _converted(result: Any, cls: type[Tensor]) -> Any:
    if isinstance(result, Tensor):
        return result if isinstance(result, cls) else as_subclass(result, cls)
    if isinstance(result, (tuple, list)) and any(isinstance(item, (Tensor, tuple, list)) for item in result):
        items = [_converted(item, cls) for item in result]
        return type(result)(*items) if hasattr(result, "_fields") else type(result)(items)
    return result


def keep_class(cls: type[Tensor], func: Callable[..., Any], types: Sequence[type], args: Sequence[Any] = (),
               kwargs: Mapping[str, Any] | None = None) -> Any:
    """Make the call, and give the tensors that it returns this class. A subclass inherits this."""
    if not all(issubclass(cls, kind) for kind in types):
        return NotImplemented
    result = disabled_torch_function(func, types, args, kwargs)
    return (_converted(item, cls) for item in result) if func.__name__ == "__iter__" else _converted(result, cls)
