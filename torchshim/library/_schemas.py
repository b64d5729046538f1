"""What a custom operator takes: a signature whose annotations are the type names of PyTorch's schema language."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor

_SCHEMA = re.compile(r"\s*(?P<name>[\w:.]*)\((?P<arguments>.*?)\)\s*->\s*[(A-Za-z].*", re.DOTALL)
_ARGUMENT = re.compile(r"(?P<type>.*?[\s)\]?])\s*(?P<name>\w+)\s*(?:=(?P<default>.+))?")
_COMMA = re.compile(r",(?![^\[]*\])")  # outside the brackets of a default
_ALIAS = re.compile(r"\([^)]*\)")


def parse(schema: str) -> tuple[str, Signature, bool]:
    """The name, the arguments and whether any is written to, from "name(Tensor(a!) x, *, int n=1) -> Tensor"."""
    whole = _SCHEMA.fullmatch(schema)
    if not whole:
        raise RuntimeError(f'A schema looks like "name(Tensor x, int n=1) -> Tensor", but got "{schema}"')
    parameters = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for text in filter(None, map(str.strip, _COMMA.split(whole["arguments"]))):
        if text == "*":
            kind = Parameter.KEYWORD_ONLY
        elif found := _ARGUMENT.fullmatch(text):
            parameters.append(Parameter(found["name"], kind, annotation=_ALIAS.sub("", found["type"]).strip(),
                                        default=_default(found["default"], schema)))
        else:
            raise RuntimeError(f'Each argument needs a type and a name, but "{schema}" has "{text}"')
    return whole["name"], Signature(parameters), "!" in whole["arguments"]


def _default(text: str | None, schema: str) -> Any:
    if text is not None and text.strip() in dtypes.BY_NAME:
        return dtypes.BY_NAME[text.strip()]
    try:
        return Parameter.empty if text is None else ast.literal_eval(text.strip())
    except (SyntaxError, ValueError):
        raise NotImplementedError(f'torchshim takes only literals and dtypes as defaults, but "{schema}" has '
                                  f'"{text}"') from None


def of_function(function: Callable[..., Any]) -> Signature:
    """The arguments of an annotated function."""
    parameters = []
    for item in inspect.signature(function).parameters.values():
        if item.annotation is item.empty or item.kind in (item.VAR_POSITIONAL, item.VAR_KEYWORD):
            raise ValueError(f"Parameter {item.name} of {function.__name__} must be a single argument with a type "
                             "annotation. Annotate it, or pass schema=.")
        name = item.annotation.__name__ if isinstance(item.annotation, type) else str(item.annotation)
        parameters.append(item.replace(annotation=name.removeprefix("torch.")))
    return Signature(parameters)


def bind(signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Every positional and every keyword-only argument of a call. A TypeError says that the call does not fit."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    for name, value in bound.arguments.items():
        declared = signature.parameters[name].annotation
        if declared == "Tensor" and not isinstance(value, Tensor):
            raise TypeError(f"argument {name!r} must be a Tensor, not {type(value).__name__}")
        if declared in ("int", "SymInt", "float", "bool", "Scalar") and isinstance(value, Tensor):
            value = value.item()
        bound.arguments[name] = float(value) if declared == "float" else list(value) if isinstance(
            value, tuple) else value
    return bound.args, bound.kwargs


def without_defaults(signature: Any, args: tuple[Any, ...],
                     kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """A call as a kernel gets it: keywords and last arguments that equal their defaults are left out."""

    def is_default(name: str, value: Any) -> bool:
        default = signature.parameters[name].default
        return value is default or isinstance(value, (int, float, str, list)) and str(value) == str(default)

    names = list(signature.parameters)
    while args and is_default(names[len(args) - 1], args[-1]):
        args = args[:-1]
    return args, {name: value for name, value in kwargs.items() if not is_default(name, value)}
