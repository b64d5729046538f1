"""Starting JAX's clients, and whether this process may use them."""

from __future__ import annotations

import functools
import os
from typing import Any

import jax

from torchshim._engine.backends.cpu import allocator
from torchshim._engine.backends.xla import private

ASYNCHRONOUS = "jax_cpu_enable_async_dispatch"


class _Process:
    forked_from_xla = False


def note_fork() -> None:
    """Called in a forked child. XLA's threads did not survive the fork, so new work would hang."""
    _Process.forked_from_xla = _Process.forked_from_xla or private.has_started()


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


@functools.cache
def start() -> None:
    """Start JAX's clients, unless the user's own JAX has, with the settings that can only be chosen then."""
    allocator.tunable()
    grows = os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false") == "false"
    if grows and "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # that is the other name of this:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "1")  # XLA would leave a quarter of a card unused
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):  # the host's tensors need it too
        jax.config.update("jax_platforms", f"{platforms},cpu")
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
def accelerators() -> list[Any]:
    """This process's GPUs or TPUs."""
    start()
    return [device for device in jax.local_devices() if device.platform != "cpu"]


@functools.cache
def sharding_on(device: Any) -> Any:
    """What places arrays on a JAX device."""
    return jax.sharding.make_single_device_sharding(device)
