"""What the top-level namespace says about this installation."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchshim._tensor.publish import TORCH, export


def get_file_path(*path_components: str) -> str:
    """A path below the folder that the package is installed in."""
    return os.path.join(Path(__file__).parents[2], *path_components)


class _OfClass:
    def __init__(self, getter: Any) -> None:
        self._getter = getter if isinstance(getter, (classmethod, staticmethod)) else classmethod(getter)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self._getter.__get__(instance, owner or type(instance))()


def classproperty(func: Callable[..., Any]) -> Any:
    """A decorator for a property that is computed from the class, and can be read on it."""
    return _OfClass(func)


# LAPACK comes with SciPy, and XLA has Fourier transforms and a pool of threads of its own.
for _name, _item in {"has_lapack": True, "has_spectral": True, "has_mkl": False, "has_openmp": False,
                     "get_file_path": get_file_path, "classproperty": classproperty}.items():
    export(TORCH, _name, _item)
