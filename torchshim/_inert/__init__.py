"""Names of PyTorch's compilers and internals that exist so that libraries import. None does PyTorch's work."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from torchshim._inert.tables import TABLE


@functools.cache
def member(module: str, name: str) -> Any:
    """The object for an entry of the table, such as ("torch.fx", "Tracer")."""
    entry = TABLE[module][name]
    if not isinstance(entry, str):
        return entry(f"{module}.{name}")
    home, _, name = entry.rpartition(".")
    return getattr(importlib.import_module(home.replace("torch", "torchshim", 1)), name)
