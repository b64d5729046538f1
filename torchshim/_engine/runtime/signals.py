"""Holding back signal handlers while values are in a state that they must not see."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps this in enum conversions that cost 10 us a step
import inspect
import itertools
import threading
import traceback
from typing import Any

_NUMBERS = sorted(_signal.valid_signals())


class Uninterrupted:
    """A block in which no Python signal handler runs. Those that were due run at its end.

    Masking would not do: another thread would take the signal, and Python would still call the handler on this one.
    """

    def __init__(self) -> None:
        self.handlers: dict[int, Any] = {}
        self.due: list[tuple[int, Any]] = []
        self.holding = False

    def __enter__(self) -> None:
        if threading.get_ident() == threading.main_thread().ident:
            handlers = list(map(_signal.getsignal, _NUMBERS))
            self.handlers = dict(itertools.compress(zip(_NUMBERS, handlers), map(callable, handlers)))
            for number in self.handlers:
                _signal.signal(number, self._stand_in)
            self.holding = True

    def __exit__(self, *_: Any) -> None:
        self.holding = False
        try:
            for number, handler in self.handlers.items():
                if _signal.getsignal(number) == self._stand_in:  # pylint: disable=comparison-with-callable
                    _signal.signal(number, handler)
        finally:
            self._run_due()

    def _stand_in(self, number: int, frame: Any) -> None:
        if self.holding:
            self.due.append((number, frame))
        else:  # another handler may raise while they are being swapped, and leave this one in place
            _signal.signal(number, self.handlers[number])
            self.handlers[number](number, frame)

    def _run_due(self) -> None:
        if self.due:
            number, frame = self.due.pop(0)
            try:
                self.handlers[number](number, frame)
            finally:
                self._run_due()


def from_signal_handler(error: BaseException) -> bool:
    """Whether an exception is an interruption, such as a time limit's, and no failure of the work that it ended.

    A handler is known by its argument, the frame that it interrupted, which is also its caller.
    """
    for frame, _ in traceback.walk_tb(error.__traceback__):
        given = inspect.getargvalues(frame)
        arguments = [*map(given.locals.get, given.args), *(given.varargs and given.locals.get(given.varargs) or ())]
        if frame.f_back is not None and any(item is frame.f_back for item in arguments):
            return True
    return False
