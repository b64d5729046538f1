"""Saying which sizes of an exported program's inputs may vary."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.utils import _pytree

__all__ = ["Dim", "dims"]


class _Hint(NamedTuple):
    """A size whose symbol `export` makes up. Calling it gives one with bounds."""

    kind: str
    min: int | None = None
    max: int | None = None

    def __call__(self, min: int | None = None, max: int | None = None) -> _Hint:
        return _Hint(self.kind, min, max)


@constrained(differences="A size is at least 1. Under `AUTO` and `DYNAMIC`, sizes that are equal in the example stay "
             "equal, and no other relation between sizes is found.")
class Dim:
    """A size that varies between `min` and `max`. `2 * dim + 1` is another, which follows it."""

    AUTO, DYNAMIC, STATIC = map(_Hint, ("AUTO", "DYNAMIC", "STATIC"))

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        self.min: Any = min or 0
        self.max: Any = math.inf if max is None else max
        if not name.isidentifier() or self.min >= self.max:
            raise AssertionError(f"a Dim takes an identifier and a min below its max, but got {name!r}, {min}, {max}")
        self.__name__, self.root, self._factor, self._offset = name, self, 1, 0

    def _derived(self, factor: Any, offset: Any) -> Dim:
        if factor.__class__ is not int or offset.__class__ is not int or factor < 1:
            raise NotImplementedError("a Dim can be multiplied by a positive integer, and shifted by any integer")
        other = copy.copy(self)
        other._factor, other._offset = self._factor * factor, self._offset * factor + offset
        other.min, other.max = self.min * factor + offset, self.max * factor + offset
        other.__name__ = (f"{other._factor}*" * (other._factor != 1) + self.root.__name__
                          + f" {'+-'[other._offset < 0]} {abs(other._offset)}" * bool(other._offset))
        return other

    def __add__(self, other: int) -> Dim:
        return self._derived(1, other)

    def __sub__(self, other: int) -> Dim:
        return self._derived(1, -other if isinstance(other, int) else None)

    def __mul__(self, other: int) -> Dim:
        return self._derived(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return self.__name__


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name, all with the same bounds."""
    return tuple(Dim(name, min=min, max=max) for name in names)


def _marks(argument: Any, given: Any, where: str) -> Iterator[list[Any]]:
    """For each tensor in an argument, what `dynamic_shapes` says of each of its dimensions."""
    if isinstance(argument, Tensor):
        entries = given if isinstance(given, Mapping) else dict(enumerate(given)) if isinstance(
            given, (tuple, list)) and not isinstance(given, _Hint) and len(given) == argument.ndim else None
        if given is not None and (entries is None or any(
                axis not in range(-argument.ndim, argument.ndim) or not isinstance(mark, (Dim, _Hint, int, type(None)))
                for axis, mark in entries.items())):
            raise RuntimeError(f"{where} must give a Dim, an int or None for dimensions of a tensor of shape "
                               f"{list(argument.shape)}, as a dict or one by one, but is {given!r}")
        yield [(entries or {}).get(axis, (entries or {}).get(axis - argument.ndim)) for axis in range(argument.ndim)]
    elif given is None:
        yield from ([None] * item.ndim for item in _pytree.tree_leaves(argument) if isinstance(item, Tensor))
    elif isinstance(argument, Mapping) and isinstance(given, Mapping) and argument.keys() == given.keys():
        for key, item in argument.items():
            yield from _marks(item, given[key], f"{where}[{key!r}]")
    elif (node := _pytree._node_of(argument)) and isinstance(given, (tuple, list)) and (
            len(given) == len(children := node.flatten_fn(argument)[0])):
        for place, item in enumerate(children):
            yield from _marks(item, given[place], f"{where}[{place}]")
    else:
        shown = list(argument) if isinstance(argument, Mapping) else f"a {type(argument).__name__}"
        raise RuntimeError(f"{where} must be nested as the arguments are, which have {shown} there, but is {given!r}")
