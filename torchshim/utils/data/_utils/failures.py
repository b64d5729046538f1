"""Carrying an exception from a worker to the process that waits for it."""

from __future__ import annotations

import pickle
import sys
from typing import Any, NoReturn

from torchshim._tracebacks import formatted


class _Verbatim(str):
    """KeyError shows the repr of its message, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


class ExceptionWrapper:
    """The exception that is being handled, as its type and its traceback, since the object itself may not pickle."""

    def __init__(self, exc_info: Any = None, where: str = "in background") -> None:
        caught: Any = exc_info or sys.exc_info()
        self.exc_type, self.exc_msg, self.where = caught[0], formatted(caught[1]), where

    def __getstate__(self) -> dict[str, Any]:
        kind = self.exc_type
        try:
            pickle.dumps(kind)
        except (pickle.PicklingError, AttributeError):
            kind = next(base for base in kind.__mro__ if base.__module__ == "builtins")
        return {**vars(self), "exc_type": kind}

    def rebuilt(self) -> BaseException:
        """An exception of that type, or a RuntimeError if it cannot be made from a message."""
        text = f"Caught {self.exc_type.__name__} {self.where}.\nOriginal {self.exc_msg}"
        try:
            return self.exc_type(_Verbatim(text))
        except Exception:  # pylint: disable=broad-exception-caught
            return RuntimeError(text)

    def reraise(self) -> NoReturn:
        """Raise it here."""
        raise self.rebuilt()
