"""Known differences from PyTorch on its module database, as data with a reason each.

Each module here has a list `ENTRIES` of `Difference` and `Tolerance` records, as for operators. `names` are class names
such as "Conv2d", and `when` tests PyTorch's ModuleInput. The `parts` of a Difference are any of: construction values
gradients errors.
"""

import importlib
import pkgutil

from testing.opinfo.known import Difference, Tolerance

__all__ = ["Difference", "Tolerance", "entries"]


def entries():
    """Every entry, by the name of its layer."""
    found = {}
    for module in pkgutil.iter_modules(__path__):
        for entry in importlib.import_module(f"{__name__}.{module.name}").ENTRIES:
            for name in entry.names.split():
                found.setdefault(name, []).append(entry)
    return found
