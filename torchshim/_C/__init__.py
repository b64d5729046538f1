"""The private names of PyTorch's native module that other libraries rely on. The inert ones are in `_inert`."""

from __future__ import annotations

import contextlib

import torchshim as _torch
from torchshim._catalog.missing import module_getattr as _module_getattr
from torchshim._tensor import overrides as _overrides

_disabled_torch_function_impl = _overrides.disabled_torch_function


def DisableTorchFunctionSubclass() -> contextlib.AbstractContextManager[None]:
    """A context in which no argument's `__torch_function__` is called. Modes still are."""
    return _overrides.setting("subclasses", False)


def DisableTorchFunction() -> contextlib.AbstractContextManager[None]:
    """A context in which no `__torch_function__` is called at all."""
    return _overrides.setting("enabled", False)


def _is_torch_function_enabled() -> bool:
    return _overrides.state.enabled and _overrides.state.subclasses


def _get_accelerator() -> _torch.device:
    return _torch.device("cuda" if _torch.cuda.is_available() else "cpu")


__getattr__ = _module_getattr(__name__)
