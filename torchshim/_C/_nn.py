"""The private helper that wrappers of `Module.to` use."""

from __future__ import annotations

from typing import Any

from torchshim._catalog.missing import module_getattr as _module_getattr
from torchshim._ops import conversion as _conversion
from torchshim._tensor import devices as _devices


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, Any]:
    """The device, dtype, `non_blocking` flag and memory format in the arguments of `Module.to`."""
    device, dtype, copy, memory_format = _conversion.parse_to(*args, **kwargs)
    if copy:
        raise RuntimeError("a module's to() has no `copy` argument. Use copy.deepcopy(module).to(...).")
    non_blocking = kwargs.get("non_blocking", any(item is True for item in args))
    return None if device is None else _devices.device(device), dtype, non_blocking, memory_format


__getattr__ = _module_getattr(__name__)
