"""The top-level functions that read and set the state of autocast."""

from __future__ import annotations

import threading

from torchshim._catalog.records import constrained
from torchshim._tensor import dtypes
from torchshim._tensor.autocasting import configure, settings
from torchshim._tensor.publish import TORCH, export

_NO_CACHE = "Weights are converted at each use, and the compiler merges the repeats, so there is no cache."


class _Counters(threading.local):
    cache_enabled = True
    nesting = 0


_counters = _Counters()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether autocast is on for a type of device."""
    return settings(device_type)[0]


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Switch autocast on or off for a type of device; given only the flag, for "cuda"."""
    name, flag = ("cuda", device_type) if enabled is None else (str(device_type), enabled)
    if not isinstance(flag, bool):
        raise TypeError(f"enabled must be a bool, not {type(flag).__name__}")
    configure(name, flag, settings(name)[1])


def get_autocast_dtype(device_type: str) -> dtypes.dtype:
    """The narrow dtype of autocast on a type of device."""
    return settings(device_type)[1]


def set_autocast_dtype(device_type: str, dtype: dtypes.dtype) -> None:
    """Set the narrow dtype of autocast on a type of device."""
    configure(device_type, settings(device_type)[0], dtypes.as_dtype(dtype))


def _old_spellings(device_type: str) -> None:
    """Publish the four functions above under their names for one type of device, such as `get_autocast_cpu_dtype`."""

    def is_enabled() -> bool:
        return is_autocast_enabled(device_type)

    def set_enabled(enabled: bool) -> None:
        set_autocast_enabled(device_type, enabled)

    def get_dtype() -> dtypes.dtype:
        return get_autocast_dtype(device_type)

    def set_dtype(dtype: dtypes.dtype) -> None:
        set_autocast_dtype(device_type, dtype)

    for function in (is_enabled, set_enabled, get_dtype, set_dtype):
        verb, noun = function.__name__.split("_")
        function.__name__ = function.__qualname__ = f"{verb}_autocast_{device_type}_{noun}"
        function.__doc__, function.__module__ = f'`{verb}_autocast_{noun}` for "{device_type}".', "torchshim"
        export(TORCH, function.__name__, function)


def get_autocast_gpu_dtype() -> dtypes.dtype:
    """The narrow dtype of autocast on accelerators."""
    return get_autocast_dtype("cuda")


def set_autocast_gpu_dtype(dtype: dtypes.dtype) -> None:
    """Set the narrow dtype of autocast on accelerators."""
    set_autocast_dtype("cuda", dtype)


@constrained(inert=_NO_CACHE)
def is_autocast_cache_enabled() -> bool:
    """What `set_autocast_cache_enabled` was last given."""
    return _counters.cache_enabled


@constrained(inert=_NO_CACHE)
def set_autocast_cache_enabled(enabled: bool) -> None:
    """Set what `is_autocast_cache_enabled` answers."""
    _counters.cache_enabled = enabled


@constrained(inert=_NO_CACHE)
def clear_autocast_cache() -> None:
    """Nothing to do."""


def autocast_increment_nesting() -> int:
    """Count one more open autocast block, and return the count."""
    _counters.nesting += 1
    return _counters.nesting


def autocast_decrement_nesting() -> int:
    """Count one open autocast block less, and return the count."""
    _counters.nesting -= 1
    return _counters.nesting


for _function in (is_autocast_enabled, set_autocast_enabled, get_autocast_dtype, set_autocast_dtype,
                  get_autocast_gpu_dtype, set_autocast_gpu_dtype, is_autocast_cache_enabled, set_autocast_cache_enabled,
                  clear_autocast_cache, autocast_increment_nesting, autocast_decrement_nesting):
    export(TORCH, _function.__name__, _function)
for _kind in ("cpu", "ipu", "xla"):
    _old_spellings(_kind)
