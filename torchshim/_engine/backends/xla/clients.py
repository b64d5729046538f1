"""Starting JAX's clients, and whether this process may use them.

A client takes memory on each GPU that it opens. So where ranks share a host with several of NVIDIA's, JAX's own client
gets only the rank's, and any other has a client of its own from when it is first used.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Any

import jax

from torchshim._engine.backends.cpu import allocator
from torchshim._engine.backends.xla import private

ASYNCHRONOUS = "jax_cpu_enable_async_dispatch"
_VISIBLE = "jax_cuda_visible_devices"

_opening = threading.Lock()
_further_gpus: dict[int, Any] = {}


class _Process:
    forked_from_xla = False
    own_gpu: int | None = None


def note_fork() -> None:
    """Called in a forked child. XLA's threads did not survive the fork, so new work would hang."""
    counted = _unopened_gpus.cache_info().currsize and _unopened_gpus()  # nor did NVIDIA's driver
    _Process.forked_from_xla = bool(_Process.forked_from_xla or private.has_started() or counted)


def xla_usable() -> bool:
    """False in a child forked after JAX had started."""
    return not _Process.forked_from_xla


def require_xla(what: str) -> None:
    """Raise, where entering XLA would hang."""
    if _Process.forked_from_xla:
        raise RuntimeError(
            f"{what} needs XLA, which cannot run in a process forked after JAX has started. Start the process with "
            'the "spawn" method: for a DataLoader, pass multiprocessing_context="spawn".')


def core_count() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_to_gpu(index: int) -> None:
    """Say which GPU is this rank's, among those that it shares with others. It counts until JAX starts."""
    _Process.own_gpu = index


def _own_gpu() -> int | None:
    if _Process.own_gpu is None and os.environ.get("LOCAL_WORLD_SIZE", "1") != "1":
        return int(text) if (text := os.environ.get("LOCAL_RANK", "")).isdecimal() else None
    return _Process.own_gpu


@functools.cache
def _unopened_gpus() -> int:
    """How many GPUs NVIDIA's driver has, if there are several and nobody has chosen for JAX among them. Else 0."""
    _configure()
    if private.has_started() or jax.distributed.is_initialized() or jax.config.read(_VISIBLE) != "all":
        return 0
    return count if (count := private.cuda_device_count()) > 1 else 0


def _configure() -> None:
    """The settings that JAX reads as it loads its plugins."""
    grows = os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false") == "false"
    if grows and "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # that is the other name of this:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "1")  # XLA would leave a quarter of a card unused
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):  # the host's tensors need it too
        jax.config.update("jax_platforms", f"{platforms},cpu")


@functools.cache
def start() -> None:
    """Start JAX's clients, unless the user's own JAX has, with the settings that can only be chosen then."""
    allocator.limit_heaps(core_count())
    if (count := _unopened_gpus()) and (own := _own_gpu()) is not None and jax.config.read(_VISIBLE) == "all":
        jax.config.update(_VISIBLE, str(own % count))
    # On a single core nothing can overlap, and handing a graph to another thread only costs time.
    previous = jax.config.read(ASYNCHRONOUS)
    jax.config.update(ASYNCHRONOUS, previous and (core_count() > 1 or ASYNCHRONOUS.upper() in os.environ))
    try:
        jax.local_devices()
    finally:
        jax.config.update(ASYNCHRONOUS, previous)


def cpu_device() -> Any:
    """JAX's own device for the CPU."""
    start()
    return jax.local_devices(backend="cpu")[0]


@functools.cache
def _accelerators() -> list[Any]:
    """The GPUs or TPUs that JAX's own client has in this process."""
    start()
    return [device for device in jax.local_devices() if device.platform != "cpu"]


@functools.cache
def accelerator_count() -> int:
    """How many GPUs or TPUs this process may use."""
    return _unopened_gpus() or len(_accelerators())


@functools.cache
def accelerator(index: int) -> Any:
    """JAX's device for one of them."""
    if found := [device for device in _accelerators() if index_of(device) == index]:
        return found[0]
    with _opening:
        if index not in _further_gpus:
            _further_gpus[index] = private.cuda_device(index)
        return _further_gpus[index]


def index_of(device: Any) -> int:
    """The number by which the program knows one of them."""
    return device.local_hardware_id if _unopened_gpus() else _accelerators().index(device)


@functools.cache
def sharding_on(device: Any) -> Any:
    """What places arrays on a JAX device."""
    return jax.sharding.make_single_device_sharding(device)
