"""Putting another tensor in a module, whatever is there."""

from __future__ import annotations

from typing import Any

from torchshim._catalog.missing import module_getattr
from torchshim.nn.modules.module import Module

_MISSING: Any = object()


def swap_tensor(module: Module, name: str, tensor: Any, allow_missing: bool = False) -> Any:
    """Set a parameter, buffer or plain attribute without the usual checks, and return what was there."""
    if not name or "." in name:
        raise KeyError(f"{name!r} is not the name of one of a module's own tensors")
    table = next((item for item in (module._parameters, module._buffers) if name in item), vars(module))
    if name not in table and not allow_missing:
        raise AttributeError(f"{type(module).__name__} has no tensor {name!r}")
    previous = table.get(name, _MISSING)
    if tensor is _MISSING:
        table.pop(name, None)
    else:
        table[name] = tensor
    return previous


__getattr__ = module_getattr(__name__)
