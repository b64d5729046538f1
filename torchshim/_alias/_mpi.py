"""Making an mpi4py that has no MPI library look absent, which is the one case that libraries provide for."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
from collections.abc import Sequence
from typing import Any


class MpiFinder(importlib.abc.MetaPathFinder):
    """Turns the RuntimeError with which mpi4py's own finder reports that case into an ImportError."""

    def find_spec(self, fullname: str, path: Sequence[str] | None,
                  target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """What the finders after this one give for `mpi4py.MPI`."""
        if fullname != "mpi4py.MPI":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1:]
        try:
            return next(filter(None, (finder.find_spec(fullname, path, target) for finder in later)), None)
        except RuntimeError as error:
            raise ImportError(f"mpi4py: {error}", name=fullname) from error
