"""Private modules that stored pickles name, and where their contents are now.

A plain pickle of a tensor names two. A file of `torch.save` names one if it holds, say, a ReduceOp.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
from collections.abc import Sequence
from typing import Any

_HOMES = {
    "_ops.pickling": "_api.pickling",
    "_ops.storage_objects": "_api.storage_objects",
    "_ops.exchange": "_api.exchange",
    "_engine.report": "_engine.runtime.report",
    "distributed._reductions": "distributed._c10d.reductions",
    "distributed._world": "distributed._c10d.world",
}


def present_home(module: str) -> str:
    """The module that has what a pickle expects in this one. Both are named under `torch`, or under `torchshim`."""
    top, _, rest = module.partition(".")
    return f"{top}.{_HOMES[rest]}" if top in ("torch", "torchshim") and rest in _HOMES else module


class RelocationFinder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Lets Python's own unpickler, which imports what a pickle names, find those contents."""

    def find_spec(self, fullname: str, path: Sequence[str] | None,
                  target: Any = None) -> importlib.machinery.ModuleSpec | None:
        """A spec for a module that has moved."""
        del path, target
        moved = fullname.startswith("torchshim.") and present_home(fullname) != fullname
        return importlib.machinery.ModuleSpec(fullname, self) if moved else None

    def exec_module(self, module: Any) -> None:
        """Have it take its names from the present one."""
        module.__getattr__ = importlib.import_module(present_home(module.__name__)).__getattribute__
