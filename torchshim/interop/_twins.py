"""Copies of modules that hold other tensors. A traced call runs on these, so no thread ever sees the module change."""

from __future__ import annotations

import collections
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.module import Module

_CONTAINERS = (list, set, dict, collections.OrderedDict, collections.defaultdict, collections.deque)
_ATOMS = frozenset({bool, int, float, str, bytes, type(None)})


def _is_plain_object(item: Any) -> bool:
    """Whether an object's attributes are all that there is to it."""
    kind = type(item)
    return isinstance(item, (Module, types.SimpleNamespace)) or (
        kind.__new__ is object.__new__ and hasattr(item, "__dict__") and not hasattr(kind, "__del__")
        and not any(vars(base).get("__slots__") for base in kind.__mro__))


def _contents(cell: types.CellType) -> list[Any]:
    try:
        return [cell.cell_contents]
    except ValueError:  # a variable that has not been set yet
        return []


def _parts(item: Any) -> Iterable[Any]:
    """What a copy of an object would refer to."""
    kind = type(item)
    if kind in _CONTAINERS or kind is tuple:
        return [*item.keys(), *item.values()] if isinstance(item, dict) else list(item)
    if kind is types.MethodType:
        return item.__self__, item.__func__
    if kind is functools.partial:
        return item.func, *item.args, *item.keywords.values()
    if kind is types.FunctionType:
        return *(item.__closure__ or ()), *(item.__defaults__ or ())
    if kind is types.CellType:
        return _contents(item)
    return list(vars(item).values()) if _is_plain_object(item) else ()


class Twins:
    """The copies of what some objects lead to: modules, their tensors and containers, and whatever refers to those.

    That takes in bound methods, closures and helper objects, so that a wrapped `forward` finds the copy as well.
    """

    def __init__(self, root: Any, replace: Callable[[Tensor], Tensor]) -> None:
        self._replace = replace
        self._copies: dict[int, Any] = {}
        self._seen: dict[int, Any] = {id(root): root}  # held, so that the ids stay theirs
        holders: dict[int, list[int]] = collections.defaultdict(list)
        stack, own = [root], []
        while stack:
            item = stack.pop()
            if isinstance(item, Module):
                own += [id(item), *(id(part) for part in (*vars(item).values(), *item._parameters.values(),
                                                          *item._buffers.values())
                                    if type(part) in _CONTAINERS or isinstance(part, Tensor))]
            for part in _parts(item):
                if type(part) not in _ATOMS:
                    holders[id(part)].append(id(item))
                    if id(part) not in self._seen:
                        self._seen[id(part)] = part
                        stack.append(part)
        self._copied: set[int] = set()
        while own:
            if (key := own.pop()) not in self._copied:
                self._copied.add(key)
                own += holders[key]

    def of(self, item: Any) -> Any:
        """The copy of an object, or the object itself if it has to do with no module."""
        if id(item) not in self._copied:
            return item
        if id(item) not in self._copies:
            self._copies.setdefault(id(item), self._shell(item))
            self._fill(item, self._copies[id(item)])
        return self._copies[id(item)]

    def _shell(self, item: Any) -> Any:
        """The copy, still empty if it can be filled afterwards, as one that refers to itself needs."""
        kind = type(item)
        if isinstance(item, Tensor):
            return self._replace(item)
        if kind is types.FunctionType:
            cells = item.__closure__ and tuple(map(self.of, item.__closure__))
            return types.FunctionType(item.__code__, item.__globals__, item.__name__, None, cells)
        makers: dict[type, Callable[[], Any]] = {
            tuple: lambda: tuple(map(self.of, item)),
            types.MethodType: lambda: types.MethodType(self.of(item.__func__), self.of(item.__self__)),
            functools.partial: lambda: functools.partial(self.of(item.func), *map(self.of, item.args), **{
                name: self.of(part) for name, part in item.keywords.items()}),
            collections.defaultdict: lambda: collections.defaultdict(item.default_factory),
            collections.deque: lambda: collections.deque(maxlen=item.maxlen),
            **{plain: plain for plain in (list, set, dict, collections.OrderedDict, types.CellType,
                                          types.SimpleNamespace)}}
        return makers[kind]() if kind in makers else object.__new__(kind)

    def _fill(self, item: Any, copy: Any) -> None:
        kind = type(item)
        if kind is types.CellType:
            copy.cell_contents = self.of(item.cell_contents)
        elif kind is types.FunctionType:
            copy.__defaults__ = item.__defaults__ and tuple(map(self.of, item.__defaults__))
            copy.__kwdefaults__ = item.__kwdefaults__
            functools.update_wrapper(copy, item)
            if not hasattr(item, "__wrapped__"):
                del copy.__wrapped__
            vars(copy).update(vars(item))
        elif kind is functools.partial:
            vars(copy).update(vars(item))
        elif kind in _CONTAINERS:
            if isinstance(item, dict):
                copy.update([(self.of(key), self.of(part)) for key, part in list(item.items())])
            else:
                (copy.update if kind is set else copy.extend)(map(self.of, list(item)))
        elif not isinstance(item, Tensor) and _is_plain_object(item):
            vars(copy).update({name: self.of(part) for name, part in list(vars(item).items())})
