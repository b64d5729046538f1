"""How much of an accelerator's memory is in use, from JAX's allocator. The figures are 0 for a virtual device."""

from __future__ import annotations

from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim.cuda import _devices

__all__ = ["empty_cache", "max_memory_allocated", "max_memory_reserved", "mem_get_info", "memory_allocated",
           "memory_reserved", "reset_peak_memory_stats"]


def _figure(device: Any, *keys: str) -> int:
    if not _devices.is_available():
        return 0
    _engine.synchronize("a question about memory")
    figures = _devices.memory_figures(device)
    return max(figures.get(key, 0) for key in keys)


def memory_allocated(device: Any = None) -> int:
    """The bytes that arrays take up."""
    return _figure(device, "bytes_in_use")


def max_memory_allocated(device: Any = None) -> int:
    """The most bytes that arrays have taken up since the process began."""
    return _figure(device, "peak_bytes_in_use")


def memory_reserved(device: Any = None) -> int:
    """The bytes that the allocator holds."""
    return _figure(device, "pool_bytes", "bytes_in_use")


def max_memory_reserved(device: Any = None) -> int:
    """The most bytes that the allocator has held since the process began."""
    return _figure(device, "peak_pool_bytes", "peak_bytes_in_use")


@constrained(differences="The total is what JAX may use, and other processes' use is not counted.")
def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The free and the total bytes."""
    total = _devices.get_device_properties(device).total_memory
    return total - memory_allocated(device), total


@constrained(inert="JAX's allocator keeps the memory that it has taken, and reuses it.")
def empty_cache() -> None:
    """Has no effect."""


@constrained(inert="JAX cannot reset its peaks, so they always count from the start of the process.")
def reset_peak_memory_stats(device: Any = None) -> None:
    """Has no effect, beyond checking the device."""
    _devices.index_of(device)
