"""From a function's annotations to its schema."""

from __future__ import annotations

import collections.abc
import inspect
import types
import typing
from collections.abc import Callable, Iterable
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained

_PLAIN = {torch.Tensor: "Tensor", int: "SymInt", float: "float", bool: "bool", str: "str", torch.dtype: "ScalarType",
          torch.device: "Device"}
_RESULTS = ("Tensor", "Tensor[]", "SymInt", "float", "bool", "Scalar")
# What an annotation in quotes may name without its module having imported it.
_SCOPE = {"torch": torch, "typing": typing, "Tensor": torch.Tensor, "dtype": torch.dtype, "device": torch.device,
          **{name: getattr(typing, name) for name in ("List", "Optional", "Sequence", "Tuple", "Union")}}


def _type_name(annotation: Any) -> str:
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        options = set(parts) - {types.NoneType}
        if len(options) == 1 or options == {int, float, bool}:
            return (_type_name(*options) if len(options) == 1 else "Scalar") + "?" * (types.NoneType in parts)
    if origin in (list, collections.abc.Sequence) and parts:
        return _type_name(parts[0]) + "[]"
    if annotation not in _PLAIN:
        raise ValueError(f"a schema has no type for {annotation}. It takes tensors, numbers, strings, dtypes and "
                         "devices, each also optional or in a list.")
    return _PLAIN[annotation]


def _default(value: Any) -> str:
    if isinstance(value, (str, torch.device)):
        return f'"{value}"'
    if value is not None and not isinstance(value, (int, float, torch.dtype)):
        raise ValueError(f"a schema cannot hold the default {value!r}. Make the parameter optional, with None.")
    return str(value).removeprefix("torch.")


def _results(annotation: Any) -> str:
    several = typing.get_origin(annotation) is tuple
    if annotation is types.NoneType:
        return "()"
    names = list(map(_type_name, typing.get_args(annotation) if several else [annotation]))
    if not set(names) <= set(_RESULTS):
        raise ValueError(f"an operator returns tensors, lists of tensors or numbers, not {annotation}")
    return names[0] if not several else f"(({names[0]}))" if len(names) == 1 else f"({', '.join(names)})"


@constrained(unsupported={"tags": "The in-place and `out=` forms need a schema written by hand."})
def infer_schema(prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str],
                 op_name: str | None = None, tags: Any = ()) -> str:
    """The schema of an annotated function, such as "(Tensor x, SymInt n=1) -> Tensor"."""
    del tags
    parameters, unknown = inspect.signature(prototype_function).parameters, mutates_args == "unknown"
    scope = {**_SCOPE, **getattr(inspect.unwrap(prototype_function), "__globals__", {})}
    try:
        hints = typing.get_type_hints(prototype_function, scope)
    except NameError as error:
        raise ValueError(f"an annotation of {prototype_function.__name__} cannot be resolved: {error}") from None
    if absent := [name for name in (*parameters, "return") if name not in hints]:
        raise ValueError(f"{prototype_function.__name__} needs type annotations for {absent}")
    names = {name: _type_name(hints[name]) for name in parameters}
    tensors = {name for name, kind in names.items() if kind.startswith("Tensor")}
    mutated = tensors if unknown else set(mutates_args)
    if isinstance(mutates_args, str) and not unknown or not mutated <= tensors:
        raise ValueError(f'mutates_args is "unknown" or a list from {sorted(tensors)}, but got {mutates_args!r}')
    words: list[str] = []
    for place, (name, item) in enumerate(parameters.items()):
        if item.kind not in (item.POSITIONAL_OR_KEYWORD, item.KEYWORD_ONLY):
            raise ValueError(f"each parameter of an operator must be one that can be passed by name, and {item} is not")
        words += ["*"] * (item.kind is item.KEYWORD_ONLY and "*" not in words)
        kind = names[name].replace("Tensor", f"Tensor(a{place}!)") if name in mutated else names[name]
        words.append(f"{kind} {name}" + ("" if item.default is item.empty else f"={_default(item.default)}"))
    return f"{op_name or ''}({', '.join(words)}) -> {_results(hints['return'])}"
