"""The operations, one file per family. Importing this package publishes every one of them."""

import importlib
import pkgutil
from typing import Any

from torchshim import _deferred
from torchshim._catalog import missing

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)


def __getattr__(name: str) -> Any:
    """Under the alias this package is also `torch._ops`, where libraries look for the classes of operators."""
    if name in ("OperatorBase", "OpOverload", "OpOverloadPacket"):
        return getattr(_deferred.module("library._overloads"), name)
    return missing.module_getattr(__name__)(name)
