"""The base classes of DataPipes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, TypeVar

from torchshim._catalog.missing import module_getattr
from torchshim._catalog.records import constrained
from torchshim.utils.data.dataset import Dataset, IterableDataset

_Item = TypeVar("_Item")
_Item_co = TypeVar("_Item_co", covariant=True)


class DataChunk(list[_Item]):
    """The list that `batch` gives, and that `unbatch` opens."""

    def __init__(self, items: Iterable[_Item]) -> None:
        super().__init__(items)
        self.items = items

    def as_str(self, indent: str = "") -> str:
        """The items as text."""
        return f"{indent}[{', '.join(map(str, self))}]"

    def raw_iterator(self) -> Iterator[_Item]:
        """The items that it was made from."""
        return iter(self.items)


class _Chainable:
    """Has a method for each registered step."""

    functions: ClassVar[dict[str, Callable[..., Any]]]

    def __getattr__(self, name: str) -> Any:
        if name not in self.functions:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}. The steps that torchshim "
                                 f"has for it are {', '.join(sorted(self.functions))}.")
        return functools.partial(self.functions[name], self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.functions]

    def __repr__(self) -> str:
        return type(self).__qualname__

    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None:
        """Make `pipe.function_name(...)` call `function(pipe, ...)`."""
        cls.functions[function_name] = function

    @classmethod
    def register_datapipe_as_function(cls, function_name: str, cls_to_register: Callable[..., Any]) -> None:
        """As `register_function`, for a name that must be new."""
        if function_name in cls.functions:
            raise ValueError(f"DataPipes already have a step called {function_name!r}")
        cls.register_function(function_name, cls_to_register)


@constrained(differences="The built-in steps are `batch`, `collate`, `concat`, `filter`, `map`, `sharding_filter`, "
             "`shuffle`, `unbatch` and `zip`. A new iterator does not invalidate an older one.")
class IterDataPipe(_Chainable, IterableDataset[_Item_co]):  # pylint: disable=abstract-method
    """A stream that further steps can be chained to. A subclass defines `__iter__`."""

    functions = {}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if begin := vars(cls).get("__iter__"):
            @functools.wraps(begin)
            def from_the_start(self: Any) -> Any:
                if type(self).__iter__ is from_the_start:  # and not a parent's, called through `super()`
                    self.reset()
                return begin(self)

            setattr(cls, "__iter__", from_the_start)

    def reset(self) -> None:
        """Called at the start of each pass, for a subclass to clear what the last one left."""


@constrained(differences="The built-in steps are `batch`, `concat`, `map`, `shuffle` and `zip`.")
class MapDataPipe(_Chainable, Dataset[_Item_co]):  # pylint: disable=abstract-method
    """Items by index, to which further steps can be chained. A subclass defines `__getitem__` and `__len__`."""

    functions = {}


__getattr__ = module_getattr(__name__)
