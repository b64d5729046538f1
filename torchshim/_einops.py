"""Telling einops about torchshim's tensors, for programs that import torchshim under its own name.

einops picks a backend by the modules that are loaded, and offers no way for a tensor to name one.
"""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from typing import Any

_BACKENDS = "einops._backends"


def _add_backend(backends: Any) -> None:
    def start(backend: Any) -> None:
        backend.torch = sys.modules["torchshim"]

    if hasattr(backends, "TorchBackend"):  # einops finds it among the subclasses, as long as something holds it
        backends.TorchshimBackend = type("TorchshimBackend", (backends.TorchBackend,),
                                         {"framework_name": "torchshim", "__init__": start})


class _Watcher(importlib.abc.MetaPathFinder):
    """Adds the backend as soon as einops has defined its own."""

    def find_spec(self, fullname: str, path: Sequence[str] | None,
                  target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """The usual spec of that one module, with a loader that goes on to add the backend."""
        spec = importlib.machinery.PathFinder.find_spec(fullname, path, target) if fullname == _BACKENDS else None
        if spec is None or not spec.origin or not isinstance(spec.loader, importlib.machinery.SourceFileLoader):
            return None
        spec.loader = _Loader(fullname, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        _add_backend(module)


def register() -> None:
    """Give einops a backend now, or when it is imported. This does not import it."""
    if _BACKENDS in sys.modules:
        _add_backend(sys.modules[_BACKENDS])
    else:
        sys.meta_path.insert(0, _Watcher())
