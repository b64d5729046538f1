"""Asking a rank's program to stop, once and at a moment when that cuts short none of its own cleaning up."""

from __future__ import annotations

import ctypes
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType

from torchshim._ranks import forking

_SAVING = ("torchshim.serialization.", "torchshim.distributed.checkpoint.")


class _Program:
    handler: Callable[[int, FrameType | None], None] | None = None
    asked = False
    shielded = False


def notice() -> int:
    """The signal that says that another rank has failed. Windows lacks it, so it is looked up only by a job.

    Unlike SIGTERM it is ours to handle, and harmless to a process that does not.
    """
    return signal.SIGURG


def listen(handler: Callable[[int, FrameType | None], None]) -> None:
    """Have the main thread call `handler` on `notice()`. Only that thread can arrange it."""
    if threading.current_thread() is threading.main_thread():
        _Program.handler = handler
        signal.signal(notice(), handler)


def _is_listening() -> bool:
    return _Program.handler is not None and signal.getsignal(notice()) is _Program.handler


def shield() -> None:
    """Ignore the launcher's SIGTERM, which would come at any moment, since `ask` takes its place."""
    if _is_listening():  # `signal.signal` works only in the main thread, and would forget the program's handler
        _Program.shielded = True
        ctypes.CDLL(None).signal(int(signal.SIGTERM), ctypes.c_void_p(int(signal.SIG_IGN)))


def wake() -> None:
    """Get the main thread to call the handler, also out of a sleep, unless the program knows already."""
    main = threading.main_thread()
    if not _Program.asked and _is_listening() and main.ident is not None:
        signal.pthread_kill(main.ident, notice())


def note_error() -> None:
    """Say that this thread is about to raise the news as an error, which asks as well."""
    _Program.asked |= threading.current_thread() is threading.main_thread()


def _is_busy_ending(frame: FrameType | None) -> bool:
    """Whether the main thread handles an exception or SIGTERM, writes a checkpoint or has finished the program."""
    if sys.exception() is not None or not threading.main_thread().is_alive():
        return True
    handler = signal.getsignal(signal.SIGTERM)
    handler = getattr(handler, "func", handler)
    code = getattr(handler, "__code__", None) or getattr(type(handler).__call__, "__code__", None)
    return any(item.f_code is code or item.f_globals.get("__name__", "").startswith(_SAVING)
               for item, _ in traceback.walk_stack(frame))


def ask(frame: FrameType | None, status: int | None) -> None:
    """In the main thread: call the program's handler of SIGTERM, or without one exit with `status` if that is given."""
    if _Program.asked or _is_busy_ending(frame):
        return
    if callable(handler := signal.getsignal(signal.SIGTERM)):
        _Program.asked = True
        handler(signal.SIGTERM, frame)
    elif status is not None:
        _Program.asked = True
        sys.exit(status)


def _forget() -> None:
    if _Program.shielded:
        signal.signal(signal.SIGTERM, signal.getsignal(signal.SIGTERM) or signal.SIG_DFL)
    _Program.asked = _Program.shielded = False


forking.in_each_child(_forget)
