"""The contexts and decorators that switch the tape on and off."""

from __future__ import annotations

import contextlib
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = ["enable_grad", "inference_mode", "is_multithreading_enabled", "no_grad", "set_grad_enabled",
           "set_multithreading_enabled"]


@constrained(inert="A backward pass always runs in the thread that asks for it.")
class set_multithreading_enabled(contextlib.ContextDecorator):
    """Set what `is_multithreading_enabled` answers, at once or for a block."""

    current = True

    def __init__(self, mode: bool) -> None:
        self._previous, set_multithreading_enabled.current = set_multithreading_enabled.current, mode

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        set_multithreading_enabled.current = self._previous


@constrained(inert="A backward pass always runs in the thread that asks for it.")
def is_multithreading_enabled() -> bool:
    """What `set_multithreading_enabled` was last given."""
    return set_multithreading_enabled.current
