"""The custom operators of `torch.library`, as `torch.ops.NAMESPACE.NAME`."""

from __future__ import annotations

import functools as _functools
from typing import Any as _Any

from torchshim._catalog.records import constrained as _constrained
from torchshim.library import _operators

__all__ = ["load_library"]

_NATIVE = "torchshim cannot run operators that were compiled against PyTorch's C++ library."


class _Overloads:
    """All overloads of one name. A call goes to the first that takes its arguments."""

    def __init__(self, qualified: str) -> None:
        self._qualified, self.__name__ = qualified, qualified.partition("::")[2]

    def __repr__(self) -> str:
        return self._qualified.replace("::", ".")

    def overloads(self) -> list[str]:
        """The name of each overload; "default" for the one without."""
        return list(_operators.overloads(self._qualified))

    def __getattr__(self, name: str) -> _operators.Operator:
        if name.startswith("_") or name not in self.overloads():
            raise AttributeError(f"the operator has no overload {name!r}")
        return _operators.overloads(self._qualified)[name]

    def __call__(self, /, *args: _Any, **kwargs: _Any) -> _Any:
        return _operators.call(list(_operators.REGISTRY[self._qualified].values()), args, kwargs, self)


_overloads = _functools.cache(_Overloads)


class _Namespace:
    """The operators that are defined under one name. As in PyTorch, every namespace exists."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _Overloads:
        if name.startswith("__"):
            raise AttributeError(name)
        if not _operators.overloads(f"{self.__name__}::{name}"):
            remedy = "Call the function in `torch` instead." if self.__name__ == "aten" else _NATIVE
            raise AttributeError(f"torch.ops.{self.__name__}.{name} is not defined: torch.ops holds only what "
                                 f"torch.library has defined in Python. {remedy}")
        return _overloads(f"{self.__name__}::{name}")


@_constrained(inert=f"It raises OSError. {_NATIVE}")
def load_library(path: _Any) -> None:
    """Raise OSError, as for any library that cannot be loaded."""
    raise OSError(f"Could not load {path}: {_NATIVE}")


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _Namespace(name))
