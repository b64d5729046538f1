"""Functions that become one node of a trace, and the replacing of names for a trace's length."""

from __future__ import annotations

import builtins
import contextlib
import functools
import sys
from collections.abc import Callable, Container
from typing import Any

from torchshim.fx._codegen import WRAPPED
from torchshim.fx.node import found_in
from torchshim.fx.proxy import Proxy, catching_calls

_ORIGINAL = "_unwrapped_by_fx"
_wrapped: dict[tuple[int, str], dict[str, Any]] = {}  # the globals in which `wrap` was given each name


def wrap(fn_or_name: Any) -> Any:
    """Have a function's calls from this file recorded as one node. Use it at the top level, or as a decorator there."""
    name = fn_or_name if isinstance(fn_or_name, str) else getattr(fn_or_name, "__name__", None)
    if name is None:
        raise RuntimeError(f"wrap() takes a function or its name, not {type(fn_or_name).__name__}")
    caller = sys._getframe(1)
    if caller.f_code.co_name != "<module>":
        raise NotImplementedError("wrap() replaces a global name during traces, so call it at the top level of a file")
    _wrapped[id(caller.f_globals), name] = caller.f_globals
    return fn_or_name


def _recording(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        proxies = found_in((args, kwargs), Proxy)
        if not proxies:
            return function(*args, **kwargs)
        result = proxies[0].tracer.create_proxy("call_function", function, args, kwargs)
        result.node.meta["is_wrapped"] = True
        return result

    setattr(call, _ORIGINAL, function)
    return call


class Patcher(contextlib.ExitStack):
    """The block of a trace. What is replaced through it is put back at its end."""

    def __init__(self) -> None:
        super().__init__()
        self.searched: dict[int, Any] = {}

    def __enter__(self) -> Patcher:
        self.enter_context(catching_calls())
        return self

    def patch_method(self, cls: type, name: str, new_fn: Callable[..., Any], deduplicate: bool = True) -> None:
        """Replace a method. With `deduplicate`, one that is that function already is left alone."""
        if deduplicate and getattr(cls, name) is new_fn:
            return
        if name in vars(cls):
            self.callback(setattr, cls, name, vars(cls)[name])
        else:
            self.callback(delattr, cls, name)
        setattr(cls, name, new_fn)

    def record_calls(self, scope: dict[str, Any], name: str) -> None:
        """Have the function that goes by a name in some globals, or the built-in one, recorded as one node."""
        function = scope.get(name, vars(builtins).get(name))
        if callable(function) and not hasattr(function, _ORIGINAL):
            if name in scope:
                self.callback(scope.__setitem__, name, function)
            else:
                self.callback(scope.pop, name)
            scope[name] = _recording(function)


def patch_wrapped(patcher: Patcher) -> None:
    """Have everything that `wrap` was given recorded."""
    for (_, name), scope in list(_wrapped.items()):
        patcher.record_calls(scope, name)


def patch_chosen(patcher: Patcher, scope: dict[str, Any], function_ids: Container[int]) -> None:
    """Have the chosen functions among some globals recorded, and those that were so where generated code came from."""
    if id(scope) not in patcher.searched:
        patcher.searched[id(scope)] = scope
        for name, item in list(scope.items()):
            if id(item) in function_ids and not name.startswith("_") or name in scope.get(WRAPPED, ()):
                patcher.record_calls(scope, name)
