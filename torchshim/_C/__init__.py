"""The private names of PyTorch's native module that other libraries rely on. The inert ones are in `_inert`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torchshim as _torch
from torchshim._catalog.missing import module_getattr as _module_getattr
from torchshim._tensor import overrides as _overrides
from torchshim._tensor.modes import mode as _mode

# PyTorch defines these here, and editors often import them from here. OneFlow has the last two here.
_PUBLIC = frozenset({"Event", "FileCheck", "Future", "Generator", "OutOfMemoryError", "PyTorchFileReader",
                     "PyTorchFileWriter", "Size", "Stream", "Tag", "default_generator", "device", "dtype", "finfo",
                     "iinfo", "layout", "memory_format", "amp_black_identity", "amp_white_identity"})

TensorBase = _TensorBase = _torch.Tensor
_TensorMeta = type(_torch.Tensor)
_disabled_torch_function_impl = _overrides.disabled_torch_function


def DisableTorchFunctionSubclass() -> contextlib.AbstractContextManager[None]:
    """A context in which no argument's `__torch_function__` is called. Modes still are."""
    return _overrides.setting("subclasses", False)


def DisableTorchFunction() -> contextlib.AbstractContextManager[None]:
    """A context in which no `__torch_function__` is called at all."""
    return _overrides.setting("enabled", False)


@contextlib.contextmanager
def _ExcludeDispatchKeyGuard(keyset: Any) -> Iterator[None]:
    """A context without autocast for some types of device, as an operator's own autocast kernel needs."""
    names = [key.name.lower() for key in keyset.keys]
    if not all(name.startswith("autocast") for name in names):
        raise NotImplementedError(f"torchshim can exclude only the dispatch keys of autocast, but got {sorted(names)}")
    previous = _mode.autocast
    _mode.autocast = {kind: (on and f"autocast{kind}" not in names, dtype) for kind, (on, dtype) in previous.items()}
    try:
        yield
    finally:
        _mode.autocast = previous


def _is_torch_function_enabled() -> bool:
    return _overrides.state.enabled and _overrides.state.subclasses


def _get_accelerator() -> _torch.device:
    return _torch.device("cuda" if _torch.cuda.is_available() else "cpu")


def _is_torch_function_mode_enabled() -> bool:
    return _overrides.state.enabled and bool(_overrides.state.modes)


def _len_torch_function_stack() -> int:
    return len(_overrides.state.modes)


def _are_functorch_transforms_active() -> bool:
    return bool(_mode.levels)


def _is_any_autocast_enabled() -> bool:
    return any(enabled for enabled, _ in _mode.autocast.values())


def _is_alias_of(first: _torch.Tensor, second: _torch.Tensor) -> bool:
    return first._storage is second._storage


def _get_default_device() -> str:
    return _torch.get_default_device().type


_explain = _module_getattr(__name__)


def __getattr__(name: str) -> Any:
    return getattr(_torch, name) if name in _PUBLIC else _explain(name)
