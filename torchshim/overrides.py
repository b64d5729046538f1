"""Tools for code that takes over torch calls through `__torch_function__`, or lets others take over its own."""

from __future__ import annotations

import functools
import importlib
import inspect
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor import overrides
from torchshim._tensor.publish import EXPORTS, TENSOR
from torchshim._tensor.tensor import Tensor

__all__ = ["BaseTorchFunctionMode", "TorchFunctionMode", "get_ignored_functions", "get_overridable_functions",
           "get_testing_overrides", "handle_torch_function", "has_torch_function", "has_torch_function_unary",
           "has_torch_function_variadic", "is_tensor_like", "is_tensor_method_or_property", "redispatch_function",
           "resolve_name", "wrap_torch_function"]


class _Redispatch(threading.local):
    pending = False  # the next question whether to hand a call over is answered with no


_redispatch = _Redispatch()


class TorchFunctionMode:
    """A context in which every torch call goes to `__torch_function__`. Inside that method the mode is off."""

    def __torch_function__(self, func: Callable[..., Any], types: Sequence[type], args: Sequence[Any] = (),
                           kwargs: dict[str, Any] | None = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> TorchFunctionMode:
        overrides.install()
        overrides.state.modes += (self,)
        return self

    def __exit__(self, *_: Any) -> None:
        overrides.state.modes = overrides.state.modes[:-1]


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that passes every call on."""

    def __torch_function__(self, func: Callable[..., Any], types: Sequence[type], args: Sequence[Any] = (),
                           kwargs: dict[str, Any] | None = None) -> Any:
        return func(*args, **(kwargs or {}))


def has_torch_function(relevant_args: Iterable[Any], /) -> bool:
    """Whether a mode or one of the arguments would take over a call."""
    if _redispatch.pending:
        _redispatch.pending = False
        return False
    return bool(overrides.state.enabled and overrides.state.modes or overrides.overriding(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function` of the arguments."""
    return has_torch_function(args)


def has_torch_function_unary(obj: Any, /) -> bool:
    """`has_torch_function` of one argument."""
    return has_torch_function((obj,))


def handle_torch_function(public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any,
                          **kwargs: Any) -> Any:
    """Hand the call `public_api(*args, **kwargs)` to the mode or the argument that takes it over."""
    return overrides.hand_over(public_api, overrides.overriding(relevant_args), args, kwargs)


def redispatch_function(func: Callable[..., Any], types: Sequence[type], args: Sequence[Any],
                        kwargs: dict[str, Any] | None) -> Any:
    """Run the function that `__torch_function__` was offered. The calls that its Python code makes are offered too."""
    del types
    if getattr(func, "__module__", "torchshim").partition(".")[0] == "torchshim":
        with overrides.setting("enabled", False):
            return func(*args, **(kwargs or {}))
    try:
        _redispatch.pending = True
        return func(*args, **(kwargs or {}))
    finally:
        _redispatch.pending = False


def wrap_torch_function(dispatcher: Callable[..., Iterable[Any]]) -> Callable[..., Any]:
    """Make a function overridable by those of its arguments that `dispatcher` returns."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(overridable, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate


def is_tensor_like(inp: Any) -> bool:
    """Whether an object is a tensor or has a `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def is_tensor_method_or_property(func: Callable[..., Any]) -> bool:
    """Whether the `func` that `__torch_function__` was given belongs to Tensor."""
    return func.__name__ == "__get__" or getattr(Tensor, func.__name__, None) is func


def resolve_name(f: Any) -> str | None:
    """The full name of a torch function, such as "torch.Tensor.add"; None for any other object."""
    if isinstance(getattr(f, "__self__", None), property):
        return next((f"{TENSOR}.{name}.__get__" for name, item in vars(Tensor).items() if item is f.__self__), None)
    name = getattr(f, "__name__", "")
    return next((f"{namespace}.{name}" for namespace, items in EXPORTS.items() if items.get(name) is f), None)


def _published(overridable: bool) -> dict[str, list[Callable[..., Any]]]:
    """By namespace, the public functions that `__torch_function__` sees, or those that it does not."""
    return {namespace: [item for name, item in items.items() if inspect.isfunction(item) and overridable == (
        "_result_type" in vars(item) and name not in overrides._NOT_OVERRIDABLE)]
            for namespace, items in EXPORTS.items()}


@constrained(differences="It lists torchshim's functions and methods, and no property.")
def get_overridable_functions() -> dict[Any, list[Callable[..., Any]]]:
    """The functions that `__torch_function__` can take over, by the module or class that has them."""
    return {Tensor if name == TENSOR else importlib.import_module(name.replace("torch", "torchshim", 1)): functions
            for name, functions in _published(True).items() if functions}


def get_ignored_functions() -> set[Callable[..., Any]]:
    """The functions of `torch` and methods of Tensor that `__torch_function__` never sees."""
    return {item for functions in _published(False).values() for item in functions}


def get_testing_overrides() -> dict[Callable[..., Any], Callable[..., int]]:
    """For each function that can be taken over, one with its signature that returns -1."""
    return {item: functools.wraps(item, updated=())(lambda *_args, **_kwargs: -1)
            for functions in _published(True).values() for item in functions}


_populate(globals())
