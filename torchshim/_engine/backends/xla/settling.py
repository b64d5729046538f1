"""Waiting for XLA's threads to fall asleep, as a fork needs it.

A thread lets go of a launch's arguments only after the results are ready, and takes a lock of JAX for each. A fork
stops it at its next `malloc`, so the child would inherit that lock as taken.
"""

from __future__ import annotations

import contextlib
import threading
import time
from pathlib import Path

_PATIENCE, _NAP = 1.0, 0.0005  # seconds
_restless: set[str] = set()  # the threads that have outlasted a wait, as those of a library that polls do


def _running() -> set[str]:
    """The threads that are neither Python's nor asleep. Only Linux tells."""
    passed_over, found = {str(item.native_id) for item in threading.enumerate()} | _restless, set()
    for task in Path("/proc/self/task").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended
            if task.name not in passed_over and (task / "stat").read_bytes().rpartition(b") ")[2][:1] in (b"R", b"D"):
                found.add(task.name)
    return found - {str(threading.get_native_id())}


def wait_for_threads() -> None:
    """Return once no thread of a native library is at work, or after a second."""
    end = time.monotonic() + _PATIENCE
    while running := _running():
        if time.monotonic() > end:
            _restless.update(running)
            return
        time.sleep(_NAP)
