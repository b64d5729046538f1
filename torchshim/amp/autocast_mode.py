"""The autocast context, and its decorators for custom Functions."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torchshim as torch
from torchshim import cuda
from torchshim._api import autocast_settings
from torchshim._catalog.records import constrained
from torchshim._tensor import autocasting, dtypes
from torchshim.utils._pytree import tree_map_only

__all__ = ["autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` accepts a type of device."""
    return torch.device(device_type).type in autocasting.DEFAULT_DTYPES


@constrained(ignored={"cache_enabled": "Weights are converted at each use, and the compiler merges the repeats."})
class autocast:
    """A context or decorator in which matrix products run in `dtype`, and sensitive functions in float32."""

    def __init__(self, device_type: str, dtype: dtypes.dtype | None = None, enabled: bool = True,
                 cache_enabled: bool | None = None) -> None:
        if not isinstance(device_type, str):
            raise ValueError(f"device_type is a string such as 'cuda', not {type(device_type).__name__}. "
                             "For a device, pass its .type.")
        self.device = device_type.partition(":")[0]
        current = autocasting.settings(self.device)[1]
        self.fast_dtype = current if dtype is None else dtype
        if enabled and self.device == "cuda" and not cuda.is_available():
            warnings.warn("autocast for 'cuda' is turned off, since this machine has no GPU", stacklevel=2)
            enabled = False
        if enabled and self.device != "cuda" and self.fast_dtype not in (dtypes.bfloat16, dtypes.float16):
            warnings.warn(f"autocast on {self.device} takes bfloat16 or float16, not {self.fast_dtype}. Disabling "
                          "autocast.", stacklevel=2)
            enabled = False
        self._enabled = bool(enabled)
        self._cache_enabled = autocast_settings.is_autocast_cache_enabled() if cache_enabled is None else cache_enabled
        self._previous: tuple[Any, ...] = ()

    def __enter__(self) -> autocast:
        self._previous += ((autocasting.settings(self.device), autocast_settings.is_autocast_cache_enabled()),)
        autocasting.configure(self.device, self._enabled, self.fast_dtype)
        autocast_settings.set_autocast_cache_enabled(self._cache_enabled)
        autocast_settings.autocast_increment_nesting()
        return self

    def __exit__(self, *_: Any) -> None:
        (settings, cache_enabled), self._previous = self._previous[-1], self._previous[:-1]
        autocasting.configure(self.device, *settings)
        autocast_settings.set_autocast_cache_enabled(cache_enabled)
        autocast_settings.autocast_decrement_nesting()

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def call(*args: Any, **kwargs: Any) -> Any:
            with autocast(self.device, self.fast_dtype, self._enabled, self._cache_enabled):  # one per call and thread
                return func(*args, **kwargs)

        return call


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str,
               cast_inputs: dtypes.dtype | None = None) -> Callable[..., Any]:
    """Decorate a Function's `forward`. Under autocast, `cast_inputs` converts its inputs and switches autocast off."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        enabled, ctx._dtype = autocasting.settings(device_type)
        ctx._fwd_used_autocast = enabled and cast_inputs is None
        if not enabled or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        args, kwargs = tree_map_only(lambda item: autocasting.is_eligible(item, device_type),
                                     lambda item: item.to(cast_inputs), (args, kwargs))
        with autocast(device_type, enabled=False):
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Callable[..., Any]:
    """Decorate a Function's `backward`, so that it runs under the autocast state that its `forward` had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        with autocast(device_type, ctx._dtype, ctx._fwd_used_autocast):
            return bwd(ctx, *args, **kwargs)

    return backward
