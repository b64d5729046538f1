"""The CPU, with the functions of `torch.cuda` that device-agnostic code calls."""

from __future__ import annotations

from typing import Any as _Any

from torchshim import _engine
from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate
from torchshim.cpu._capabilities import get_capabilities
from torchshim.cpu._streams import Event, Stream, StreamContext, current_stream, stream

_ONE_CPU = {"device": "There is one CPU device."}


def is_available() -> bool:
    """Always True."""
    return True


def is_initialized() -> bool:
    """Always True."""
    return True


def device_count() -> int:
    """Always 1."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"


@_constrained(ignored=_ONE_CPU)
def set_device(device: _Any) -> None:
    """Has no effect, as in PyTorch."""
    del device


@_constrained(ignored=_ONE_CPU)
def synchronize(device: _Any = None) -> None:
    """Run all recorded work and wait for it. Call it before reading a clock."""
    del device
    _engine.synchronize("cpu.synchronize()")


__all__ = ["Event", "Stream", "StreamContext", "current_device", "current_stream", "device_count", "get_capabilities",
           "is_available", "is_initialized", "set_device", "stream", "synchronize"]
_populate(globals())
