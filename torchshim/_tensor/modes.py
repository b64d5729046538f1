"""The switches that PyTorch keeps per thread."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any


class _Mode(threading.local):
    grad = True
    inference = False
    default_devices: tuple[Any, ...] = ()


mode = _Mode()


@contextlib.contextmanager
def grad_enabled(enabled: bool) -> Iterator[None]:
    """Switch the tape on or off for a while."""
    previous, mode.grad = mode.grad, enabled
    try:
        yield
    finally:
        mode.grad = previous
