"""Building a module without initializing it."""

from __future__ import annotations

import inspect
from typing import Any

from torchshim.nn.modules.module import Module


def skip_init(module_cls: type[Any], *args: Any, **kwargs: Any) -> Any:
    """A module whose tensors have unspecified contents. Its class must take a `device` argument."""
    if not issubclass(module_cls, Module) or "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(f"skip_init needs a Module class that takes a 'device' argument, but got {module_cls}")
    build: Any = module_cls
    return build(*args, **{**kwargs, "device": "meta"}).to_empty(device=kwargs.get("device", "cpu"))
