"""Keeping a forked child from acting on its parent's state."""

from __future__ import annotations

import os
from collections.abc import Callable


def in_each_child(hook: Callable[[], None]) -> None:
    """Have the child of every fork call `hook`. Windows does not fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)
