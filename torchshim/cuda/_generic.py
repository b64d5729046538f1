"""`torch.Event` and `torch.Stream`, which serve any device."""

from __future__ import annotations

from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._tensor import devices
from torchshim.cuda import _devices, streams


def _chosen(device: Any) -> devices.device:
    return devices.device(("cuda" if _devices.is_available() else "cpu") if device is None else device)


@constrained(differences="It has the constraints of `cuda.Event`.")
class Event(streams.Event):
    """A mark in the order of a device's work, by default the accelerator's. The CPU's cannot be recorded."""

    __module__ = "torchshim"

    def __init__(self, device: Any = None, *, enable_timing: bool = False, blocking: bool = False,
                 interprocess: bool = False) -> None:
        super().__init__(enable_timing, blocking, interprocess)
        self.device = _chosen(device)

    def record(self, stream: streams.Stream | None = None) -> None:
        if self.device.type != "cuda":
            raise RuntimeError(f"{self.device.type} backend doesn't support events.")
        super().record(stream)


@constrained(differences="It has the constraints of `cuda.Stream`.")
class Stream(streams.Stream):
    """A name for the one queue of a device's work, by default the accelerator's."""

    __module__ = "torchshim"

    def __init__(self, device: Any = None, *, priority: int = 0) -> None:
        self.device, self.priority = _chosen(device), priority
        if self.device.type == "cuda":
            super().__init__(self.device, priority)

    def synchronize(self) -> None:
        _engine.synchronize("Stream.synchronize()")

    def __enter__(self) -> streams.Stream:
        return super().__enter__() if self.device.type == "cuda" else self

    def __exit__(self, *_: Any) -> None:
        if self.device.type == "cuda":
            super().__exit__()
