"""The import hook that makes `import torch` give torchshim."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import torchshim
from torchshim._alias._mpi import MpiFinder
from torchshim._catalog.missing import explain_absent_names, pytorch_name
from torchshim._catalog.records import constrained

# It holds a `torch.py` that calls `alias`, and the record that pip and `importlib.metadata` find for "torch". On
# PYTHONPATH, it carries both into child interpreters.
_BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))
_COMMANDS = str(Path(__file__).with_name("bin"))  # our `torchrun`, which an installation must not put over PyTorch's


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives `torch.x` the very module object of `torchshim.x`."""

    def find_spec(self, fullname: str, path: Sequence[str] | None = None,
                  target: ModuleType | None = None) -> importlib.machinery.ModuleSpec | None:
        """A spec for each `torch` module that has a counterpart."""
        del path, target
        if fullname.partition(".")[0] != "torch":
            return None
        own = "torchshim" + fullname.removeprefix("torch")
        try:
            found = getattr(sys.modules[own], "__spec__", None) if own in sys.modules else importlib.util.find_spec(own)
            if found is None and own not in sys.modules:
                return None
        except ModuleNotFoundError:  # the error explains an import; a library that only probes expects None
            if sys._getframe(2).f_globals.get("__name__") != "importlib.util":
                raise
            return None
        spec = importlib.machinery.ModuleSpec(fullname, self, loader_state=own)
        if found is not None:
            spec.origin, spec.submodule_search_locations = found.origin, found.submodule_search_locations
        return spec

    def get_code(self, fullname: str) -> CodeType | None:
        """The counterpart's code, which `python -m` runs."""
        spec: Any = importlib.util.find_spec("torchshim" + fullname.removeprefix("torch"))
        return spec.loader.get_code(spec.name) if hasattr(spec.loader, "get_code") else None

    def exec_module(self, module: Any) -> None:
        """Put the counterpart in the place of the empty module that the import system made."""
        importlib.import_module(module.__spec__.loader_state)
        _register_loaded()


def _register_loaded() -> None:
    """Enter every loaded module under both names.

    Importing one again under its other name would rebind it in its parent, hiding a function of the same name.
    """
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "torchshim":
            sys.modules[pytorch_name(name)] = module
            explain_absent_names(name)


def inheritance() -> dict[str, str]:
    """The variables that carry the alias into child processes."""
    found = {"TORCHSHIM_PYTHON": sys.executable}
    for name, first, default in (("PYTHONPATH", _BOOTSTRAP, ""), ("PATH", _COMMANDS, os.defpath)):
        inherited = [entry for entry in os.environ.get(name, default).split(os.pathsep) if entry not in ("", first)]
        found[name] = os.pathsep.join([first, *inherited])
    return found


@constrained(extension="It makes `import torch` give torchshim, for programs that `torchshim run` does not start.")
def alias() -> None:
    """Make `import torch` give torchshim, in this process and in the Python processes that it starts."""
    loaded = sys.modules.get("torch")
    if loaded not in (None, torchshim) and os.path.dirname(getattr(loaded, "__file__", None) or "") != _BOOTSTRAP:
        raise RuntimeError("PyTorch is already imported here. Call torchshim.alias() before the first `import torch`; "
                           "in a notebook, restart the kernel first.")
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path[:0] = [_Finder(), MpiFinder()]
    torchshim.__name__ = "torch"  # libraries check it, and build the paths of submodules from it
    _register_loaded()
    os.environ.update(inheritance())
    if _BOOTSTRAP not in sys.path:  # multiprocessing hands this list to the children that it spawns
        sys.path.insert(1, _BOOTSTRAP)
