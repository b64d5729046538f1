"""Tracebacks that show the user's frames, without torchshim's own and those of JAX and NumPy below them."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import CodeType, TracebackType
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])

VARIABLE = "TORCHSHIM_TRACEBACK"
_PACKAGE = os.path.dirname(os.path.abspath(__file__)) + os.sep
# Hidden where torchshim called them, and shown where the user did.
_HELPERS = frozenset({"jax", "jaxlib", "numpy", "scipy", "ml_dtypes", "mpi4py", "runpy", "contextlib", "functools",
                      "importlib", "pkgutil"})
_starts: set[CodeType] = set()


def starts_program(function: Function) -> Function:
    """Mark a function that runs the user's program: tracebacks begin after it."""
    _starts.add(function.__code__)
    return function


def _shortened(entry: TracebackType | None, top: bool) -> tuple[TracebackType | None, int]:
    """The user's part of a traceback, and how many frames are missing after its first."""
    kept: list[TracebackType] = []
    whole, hiding, started, hidden = entry, False, False, 0
    while entry is not None:
        frame = entry.tb_frame
        if frame.f_code in _starts:
            kept, started, hidden = [], True, 0
        hiding = frame.f_code.co_filename.startswith(_PACKAGE) or (
            hiding and str(frame.f_globals.get("__name__")).partition(".")[0] in _HELPERS)
        kept += [entry] * (not hiding)
        hidden += hiding and (bool(kept) or not top)
        entry = entry.tb_next
    if top and not kept and not started:  # no code of the user's is to blame
        return whole, 0
    for item in reversed(kept):
        entry = TracebackType(entry, item.tb_frame, item.tb_lasti, item.tb_lineno)
    return entry, hidden


def _linked(error: BaseException) -> list[BaseException]:
    """An error, and all that are printed with it."""
    found: dict[int, BaseException] = {}
    waiting: list[BaseException | None] = [error]
    while waiting:
        if (item := waiting.pop()) is not None and id(item) not in found:
            found[id(item)] = item
            waiting += [item.__cause__, item.__context__]
            waiting += item.exceptions if isinstance(item, BaseExceptionGroup) else ()
    return list(found.values())


@contextlib.contextmanager
def _short(error: BaseException) -> Iterator[str]:
    """Shorten an error's tracebacks for a while, so that a debugger still finds them whole. Gives a line to say so."""
    hidden = 0
    with contextlib.ExitStack() as undo:
        for item in [] if os.environ.get(VARIABLE) == "full" else _linked(error):
            short, count = _shortened(item.__traceback__, item is error)
            undo.callback(BaseException.with_traceback, item, item.__traceback__)
            BaseException.with_traceback(item, short)  # a frozen dataclass would refuse an assignment
            hidden += count
            if count and isinstance(notes := vars(item).get("__notes__"), list):  # JAX adds one on its own frames
                undo.callback(vars(item).update, __notes__=notes)
                vars(item)["__notes__"] = [note for note in notes if "JAX_TRACEBACK_FILTERING" not in str(note)]
        yield f"torchshim left its own frames out of this traceback; {VARIABLE}=full shows them.\n" if hidden else ""


def formatted(error: BaseException) -> str:
    """The traceback as text, for an error that goes to another process."""
    with _short(error):
        return "".join(traceback.format_exception(error))


def install() -> None:
    """Shorten what the present hooks print for an uncaught error."""
    if (setting := os.environ.get(VARIABLE) or "short") not in ("short", "full"):
        raise ValueError(f"{VARIABLE} must be short or full, but is {setting!r}")
    in_main, in_thread = sys.excepthook, threading.excepthook

    def main_hook(kind: type[BaseException], error: BaseException, entry: TracebackType | None) -> None:
        if error is None or entry is not error.__traceback__:  # a caller with a traceback of its own making
            in_main(kind, error, entry)
            return
        with _short(error) as notice:
            print(notice, end="", file=sys.stderr)
            in_main(kind, error, error.__traceback__)

    def thread_hook(given: Any) -> None:
        if given.exc_value is None or isinstance(given.exc_value, SystemExit):
            in_thread(given)
            return
        with _short(given.exc_value) as notice:
            print(notice, end="", file=sys.stderr)
            in_thread(type(given)((given.exc_type, given.exc_value, given.exc_value.__traceback__, given.thread)))

    sys.excepthook, threading.excepthook = main_hook, thread_hook
