"""The one way up the layers: public names that a higher layer implements, and that load when a program uses them."""

from __future__ import annotations

import importlib
from typing import Any


def module(name: str) -> Any:
    """One of torchshim's modules, by its name within the package. Call it from a function, never during an import."""
    return importlib.import_module(f"torchshim.{name}")
