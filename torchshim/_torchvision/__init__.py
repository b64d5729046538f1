"""torchshim's own operators in place of torchvision's two native libraries.

torchvision's Python code loads those by path, and then adds the derivatives, the autocast rules and the meta kernels.
"""

from __future__ import annotations

import functools
import importlib
from pathlib import Path

from torchshim import library

_LIBRARIES = {"_C": ("torchvision", "operators"), "image": ("image", "images")}


@functools.cache
def _define(namespace: str, module: str) -> None:
    for schema, kernel in importlib.import_module(f"torchshim._torchvision.{module}").OPERATORS.items():
        name = library.Library(namespace, "FRAGMENT").define(schema)
        library.register_kernel(f"{namespace}::{name}", None, kernel)


def load(path: Path) -> bool:
    """Define the operators of the library at `path`, if it is one of torchvision's. Returns whether it is."""
    found = _LIBRARIES.get(path.name.partition(".")[0]) if path.parent.name == "torchvision" else None
    if found:
        _define(*found)
    return found is not None
