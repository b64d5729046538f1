"""The members of `torch` and of Tensor that are not ops: settings, storages, pickling, printing and exchange."""

import importlib
import pkgutil

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
