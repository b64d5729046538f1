"""How much of an accelerator's memory is in use, from JAX's allocator. The figures are 0 for a virtual device."""

from __future__ import annotations

import os
from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim.cuda import _devices

__all__ = ["empty_cache", "get_allocator_backend", "get_per_process_memory_fraction", "max_memory_allocated",
           "max_memory_cached", "max_memory_reserved", "mem_get_info", "memory_allocated", "memory_cached",
           "memory_reserved", "memory_stats", "memory_stats_as_nested_dict", "memory_summary",
           "reset_peak_memory_stats"]
_JAX_FRACTION = 0.75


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


memory_cached, max_memory_cached = memory_reserved, max_memory_reserved  # their old names


@constrained(differences="It has only the current and the peak figure of `allocated_bytes.all`, `active_bytes.all` and "
             "`reserved_bytes.all`.")
def memory_stats(device: Any = None) -> dict[str, int]:
    """The allocator's figures under PyTorch's names; none without an accelerator."""
    allocated = memory_allocated(device), max_memory_allocated(device)
    figures = {"active": allocated, "allocated": allocated,
               "reserved": (memory_reserved(device), max_memory_reserved(device))} if _devices.is_available() else {}
    return {f"{kind}_bytes.all.{moment}": count for kind, counts in figures.items()
            for moment, count in zip(("current", "peak"), counts)}


def memory_stats_as_nested_dict(device: Any = None) -> dict[str, Any]:
    """`memory_stats`, with a level for each part of a name."""
    nested: dict[str, Any] = {}
    for name, count in memory_stats(device).items():
        kind, pool, moment = name.split(".")
        nested.setdefault(kind, {}).setdefault(pool, {})[moment] = count
    return nested


@constrained(ignored={"abbreviated": "There are no pools to list."},
             differences="It shows the figures of `memory_stats`.")
def memory_summary(device: Any = None, abbreviated: bool = False) -> str:
    """A table of the memory that is allocated and reserved, now and at its peak."""
    del abbreviated
    title, figures = f"cuda:{_devices.index_of(device)}", memory_stats(device)
    return "\n".join([f"{title:<16}{'Current':>16}{'Peak':>16}", *(
        f"{kind.title():<16}" + "".join(f"{figures[f'{kind}_bytes.all.{moment}'] / 2 ** 20:>12.1f} MiB"
                                        for moment in ("current", "peak")) for kind in ("allocated", "reserved")), ""])


@constrained(differences="The total is what JAX may use, and other processes' use is not counted.")
def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The free and the total bytes."""
    total = _devices.get_device_properties(device).total_memory
    return total - memory_allocated(device), total


@constrained(differences="JAX's variables set it before the start: XLA_PYTHON_CLIENT_MEM_FRACTION.")
def get_per_process_memory_fraction(device: Any = None) -> float:
    """The share of an accelerator's memory that this process may take."""
    _devices.index_of(device)
    grows = os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE", "false") == "false"
    return float(os.environ.get("XLA_CLIENT_MEM_FRACTION") or os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION")
                 or (1 if grows else _JAX_FRACTION))


@constrained(differences='XLA_PYTHON_CLIENT_ALLOCATOR chooses it, and "native" is any of XLA\'s own.')
def get_allocator_backend() -> str:
    """"cudaMallocAsync" if CUDA's asynchronous allocator is in use, and otherwise "native"."""
    return "cudaMallocAsync" if os.environ.get("XLA_PYTHON_CLIENT_ALLOCATOR") == "cuda_async" else "native"


@constrained(inert="JAX's allocator keeps the memory that it has taken, and reuses it.")
def empty_cache() -> None:
    """Has no effect."""


@constrained(inert="JAX cannot reset its peaks, so they always count from the start of the process.")
def reset_peak_memory_stats(device: Any = None) -> None:
    """Has no effect, beyond checking the device."""
    _devices.index_of(device)
