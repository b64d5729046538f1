"""The signatures of `aten`'s overloads: whether a call fits one, and its arguments as a dispatcher passes them."""

from __future__ import annotations

import ast
import numbers
import re
from typing import Any, NamedTuple

import numpy as np

from torchshim._tensor import devices, dtypes, layouts
from torchshim._tensor.tensor import Tensor

Call = tuple[tuple[Any, ...], dict[str, Any]]

_ARGUMENT = re.compile(r"(\w+)(?:\(.*?\))?(\??)(\[\d*\])?(\??) (\w+)(?:=(.*))?")
_COMMA = re.compile(r", (?![^\[]*\])")
_NUMBERS = (numbers.Number, np.bool_)
_CLASSES: dict[str, Any] = {
    "Tensor": Tensor, "int": numbers.Integral, "SymInt": numbers.Integral, "float": numbers.Real, "Scalar": _NUMBERS,
    "bool": (bool, np.bool_), "str": str, "ScalarType": dtypes.dtype, "Layout": layouts.layout,
    "MemoryFormat": layouts.memory_format, "Device": (devices.device, str, int)}


class Argument(NamedTuple):
    """One parameter of an overload."""

    name: str
    kind: str  # of the argument, or of each item if it is a list
    many: str  # "", "[]", or such as "[2]" where one number stands for a list
    optional: bool
    optional_items: bool
    default: str | None
    kwarg_only: bool

    def accepts(self, item: Any) -> bool:
        """Whether an object can be passed for it."""
        if item is None:
            return self.optional
        if self.many and isinstance(item, (list, tuple)):
            return all(self.optional_items if part is None else self._is_one(part) for part in item)
        return self.many != "[]" and self._is_one(item)

    def _is_one(self, item: Any) -> bool:
        return isinstance(item, _CLASSES.get(self.kind, object)) and not (
            isinstance(item, bool) and self.kind in ("int", "SymInt"))

    def passed(self, item: Any) -> Any:
        """An object that it accepts, in the usual form."""
        if not self.many or item is None:
            return item
        return list(item) if isinstance(item, (list, tuple)) else [item] * int(self.many[1:-1])

    def is_default(self, item: Any) -> bool:
        """Whether an object says no more than leaving the argument out."""
        return self.default is not None and (item is None or isinstance(item, (int, float, str))) and (
            item == ast.literal_eval(self.default))


class Schema:
    """A parsed signature, such as "(Tensor self, int dim=0) -> Tensor"."""

    def __init__(self, name: str, overload_name: str, text: str) -> None:
        self.name, self.overload_name, self._text = name, overload_name, text
        inside, _, self.results = text[1:].rpartition(") -> ")
        self.is_mutable = "!" in inside
        self.arguments: list[Argument] = []
        kwarg_only = False
        for part in _COMMA.split(inside):
            kwarg_only = kwarg_only or part == "*"
            if found := _ARGUMENT.search(part):
                kind, inner, many, outer, label, default = found.groups()
                self.arguments.append(Argument(label, kind, many or "", bool(outer if many else inner),
                                               bool(many and inner), default, kwarg_only))

    def __repr__(self) -> str:
        return ".".join(filter(None, (self.name, self.overload_name))) + self._text

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any], numbers_as_tensors: bool) -> Call | None:
        """A call with all that may be so in positions, and without last defaults. None if it does not fit."""
        positional = [item for item in self.arguments if not item.kwarg_only]
        given = dict(zip((item.name for item in positional), args))
        if len(args) > len(positional) or given.keys() & kwargs.keys():
            return None
        given.update(kwargs)
        if given.keys() - {item.name for item in self.arguments}:
            return None
        for item in self.arguments:
            if item.name not in given:
                if item.default is None:
                    return None
            elif item.is_default(given[item.name]):
                del given[item.name]
            elif item.accepts(given[item.name]):
                given[item.name] = item.passed(given[item.name])
            elif not (numbers_as_tensors and item.kind == "Tensor" and isinstance(given[item.name], _NUMBERS)):
                return None
        while positional and positional[-1].name not in given:
            positional.pop()
        return tuple(given.pop(item.name) if item.name in given else ast.literal_eval(item.default or "")
                     for item in positional), given
