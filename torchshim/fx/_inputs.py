"""The placeholders for the parameters of a traced function."""

from __future__ import annotations

import functools
import inspect
import operator
import types
import warnings
from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim.fx.node import found_in
from torchshim.fx.proxy import Proxy, TracerBase

_STARS: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


class PHBase:
    """Marks a part of a `concrete_args` value that is traced all the same."""

    def __repr__(self) -> str:
        return "PH"


PH = PHBase()


def _fixed(proxy: Proxy, value: Any, name: str) -> Any:
    """What the function gets for an input that `concrete_args` has, with nodes that refuse any other value later."""
    if isinstance(value, PHBase):
        return proxy
    if type(value) in (tuple, list, dict) and found_in(value, PHBase):
        keys = value if isinstance(value, dict) else range(len(value))
        parts = [_fixed(operator.getitem(proxy, key), value[key], f"{name}[{key!r}]")  # type: ignore[call-overload]
                 for key in keys]
        return dict(zip(keys, parts)) if isinstance(value, dict) else type(value)(parts)
    message = f"this graph was traced for {name}={value!r}, and holds for no other value"
    if value is None:
        torch._assert(proxy.tracer.create_proxy("call_function", operator.is_, (proxy, None), {}), message)
    elif type(value) in (bool, int, float, str):
        torch._assert(proxy == value, message)
    else:
        warnings.warn(f"The graph holds only for the {type(value).__name__} that {name} is traced with, and cannot "
                      "check that it gets the same one.", stacklevel=2)
    return value


def _without_stars(function: Any) -> Callable[..., Any]:
    """The function with only ordinary parameters, so that one proxy can be all of its `args` or `kwargs`."""
    code, stars = function.__code__, inspect.CO_VARARGS | inspect.CO_VARKEYWORDS  # pylint: disable=no-member
    count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags & stars).bit_count()
    flat = code.replace(co_argcount=count, co_posonlyargcount=0, co_kwonlyargcount=0, co_flags=code.co_flags & ~stars)
    return types.FunctionType(flat, function.__globals__, function.__name__, None, function.__closure__)


def create_inputs(tracer: TracerBase, function: Callable[..., Any], leading: list[Any],
                  concrete_args: Any) -> tuple[Callable[..., Any], list[Any]]:
    """A function to call, and its arguments: `leading`, and then a proxy or a fixed value for each parameter."""
    parameters = list(inspect.signature(function).parameters.values())[len(leading):]
    plain = isinstance(function, types.FunctionType) and not hasattr(function, "__wrapped__")
    starred = plain and any(item.kind in _STARS for item in parameters)
    parameters = [item for item in parameters if starred or item.kind not in _STARS]
    labels = [_STARS.get(item.kind, "") + item.name for item in parameters]
    fixed = dict(zip(labels, concrete_args) if isinstance(concrete_args, tuple) else concrete_args or {})
    if unknown := fixed.keys() - labels:
        raise RuntimeError(f"concrete_args has {sorted(unknown)}, but the traced function takes {labels}")
    proxies = []
    for item, label in zip(parameters, labels):
        kind = None if item.annotation is item.empty else item.annotation
        proxies.append(tracer.create_proxy("placeholder", label, (), {}, f"{item.name}_1" if label in fixed else None,
                                           kind))
        proxies[-1].node.args = () if item.default is item.empty else (item.default,)
    values = [_fixed(proxy, fixed[label], label) if label in fixed else proxy for proxy, label in zip(proxies, labels)]

    @functools.wraps(function)
    def call(*given: Any) -> Any:
        named = {item.name: value for item, value in zip(parameters, given[len(leading):])
                 if starred or item.kind is item.KEYWORD_ONLY}
        return (_without_stars(function) if starred else function)(*given[:len(given) - len(named)], **named)

    return call, [*leading, *values]
