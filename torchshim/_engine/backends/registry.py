"""The back end behind each device name."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from typing import Any

from torchshim._engine.backends.accelerator import Accelerator
from torchshim._engine.backends.base import Backend
from torchshim._engine.backends.cpu.backend import Host
from torchshim._engine.backends.null import NullDevice
from torchshim._engine.backends.virtual import VirtualGpu
from torchshim._engine.backends.xla import clients
from torchshim._engine.ir.values import CPU, on_host

HOST = Host(CPU)
_accelerators: dict[str, Accelerator] = {}


def _virtual_count() -> int:
    text = os.environ.get("TORCHSHIM_VIRTUAL_GPUS") or "0"
    if not text.isdecimal():
        raise ValueError(f"TORCHSHIM_VIRTUAL_GPUS must be a whole number, but is {text!r}")
    return int(text)


def accelerator_count() -> int:
    """The number of "cuda" devices."""
    if isinstance(_accelerators.get("cuda:0"), NullDevice):
        return 1
    return _virtual_count() or clients.accelerator_count()


def accelerators_started() -> bool:
    """Whether there is an accelerator, and counting them would start nothing."""
    return bool(_virtual_count() or clients.accelerator_count.cache_info().currsize) and accelerator_count() > 0


def may_have_accelerators() -> bool:
    """False where it is clear without starting JAX that there is none."""
    return bool(_virtual_count()) or any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))


def accelerators_in_use() -> list[Accelerator]:
    """The back ends that have been asked for."""
    return list(_accelerators.values())


def accelerator(name: str) -> Accelerator:
    """The back end of a device "cuda:N"."""
    return _accelerators.get(name) or _accelerators.setdefault(
        name, (VirtualGpu if _virtual_count() else Accelerator)(name))


def backend_of(name: str) -> Backend:
    """The back end of any device that computes."""
    return HOST if on_host(name) else accelerator(name)


def name_of(device: Any) -> str:
    """The name of one of JAX's devices. The arrays of a virtual GPU count as the host's."""
    return CPU if device.platform == "cpu" else f"cuda:{clients.index_of(device)}"


def wait() -> None:
    """Return once every device has finished what was launched."""
    for backend in (HOST, *_accelerators.values()):
        backend.wait()


@contextlib.contextmanager
def null_device() -> Iterator[NullDevice]:
    """Have one accelerator for a while, which computes nothing. No tensor on "cuda" may enter or leave the block."""
    others, device = dict(_accelerators), NullDevice("cuda:0")
    _accelerators[device.name] = device
    try:
        yield device
    finally:
        _accelerators.clear()
        _accelerators.update(others)
