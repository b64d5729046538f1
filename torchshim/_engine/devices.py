"""How device names ("cpu", "cuda:0") map to JAX's devices, and whether this process may use XLA."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
from jax._src import xla_bridge
from jaxlib import xla_client

from torchshim._engine.values import CPU, NUMBER

_ASYNCHRONOUS = "jax_cpu_enable_async_dispatch"
_THREADS = "PJRT_NPROC"


class _Process:
    forked_from_xla = False
    solo: Any = None


def note_fork() -> None:
    """Called in a forked child. XLA's threads did not survive the fork, so new work would hang."""
    _Process.forked_from_xla = _Process.forked_from_xla or xla_bridge.backends_are_initialized()


def xla_usable() -> bool:
    """False in a child forked after JAX had started."""
    return not _Process.forked_from_xla


def require_xla(what: str) -> None:
    """Raise, where entering XLA would hang."""
    if _Process.forked_from_xla:
        raise RuntimeError(
            f"{what} needs XLA, which cannot run in a process forked after JAX has started. Start the process with "
            'the "spawn" method: for a DataLoader, pass multiprocessing_context="spawn".')


def virtual_count() -> int:
    """How many CPU-backed "cuda" devices TORCHSHIM_VIRTUAL_GPUS asks for."""
    text = os.environ.get("TORCHSHIM_VIRTUAL_GPUS") or "0"
    if not text.isdecimal():
        raise ValueError(f"TORCHSHIM_VIRTUAL_GPUS must be a whole number, but is {text!r}")
    return int(text)


def core_count() -> int:
    """How many cores this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _start() -> None:
    """Start JAX's backends, unless the user's own JAX has, with the settings that can only be chosen then."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # On a single core nothing can overlap, and handing a graph to another thread only costs time.
    previous = jax.config.read(_ASYNCHRONOUS)
    jax.config.update(_ASYNCHRONOUS, previous and (core_count() > 1 or _ASYNCHRONOUS.upper() in os.environ))
    try:
        jax.local_devices()
    finally:
        jax.config.update(_ASYNCHRONOUS, previous)


@functools.cache
def solo_device() -> Any:
    """A CPU device that computes on one thread of its own. Its arrays reach other devices through NumPy."""
    _Process.solo = _single_threaded(jax.config.read(_ASYNCHRONOUS))
    return _Process.solo or jax_device(CPU)


def is_solo(array: Any) -> bool:
    """Whether a JAX array lies on `solo_device`, where the user's own JAX cannot compute with it."""
    return _Process.solo is not None and array.sharding == sharding_on(_Process.solo)


@functools.cache
def inline_device() -> Any:
    """A CPU device that computes on the calling thread."""
    return _single_threaded(False) or jax_device(CPU)


@functools.cache
def core_device(core: int) -> Any:  # pylint: disable=unused-argument  # it is the cache's key
    """A CPU device with one thread of its own for each core's share of a graph; None if there can be none."""
    return _single_threaded(True)


def _single_threaded(asynchronous: bool) -> Any:
    """The device of a new client; None if there is one core, or the user has chosen the number of XLA's threads."""
    jax_device(CPU)  # the usual client comes first, since the variable below is the only way to size a client's pool
    if core_count() == 1 or _THREADS in os.environ:
        return None
    os.environ[_THREADS] = "1"
    try:
        client: Any = xla_client.make_cpu_client(asynchronous=asynchronous, num_devices=1)
    finally:
        del os.environ[_THREADS]
    return client.devices()[0]


def foreign(arrays: Sequence[Any], device: Any) -> list[int]:
    """The places of those JAX arrays that belong to the CPU's other client than `device`."""
    if _Process.solo is None or device.platform != "cpu":
        return []
    own = sharding_on(device)
    return [place for place, array in enumerate(arrays) if getattr(array, "sharding", own) != own]


@functools.cache
def sharding_on(device: Any) -> Any:
    """What places arrays on a JAX device."""
    return jax.sharding.SingleDeviceSharding(device)


@functools.cache
def _accelerators() -> list[Any]:
    require_xla("Looking for accelerators")
    _start()
    return [device for device in jax.local_devices() if device.platform != "cpu"]


def accelerator_count() -> int:
    """The number of "cuda" devices."""
    return virtual_count() or len(_accelerators())


@functools.cache
def on_host(device: str) -> bool:
    """Whether NumPy can read the device's memory in place."""
    return device in (CPU, NUMBER) or (device.startswith("cuda") and virtual_count() > 0)


def jax_device(device: str) -> Any:
    """The JAX device behind a name. This starts JAX's backends."""
    require_xla(f"Computing on {device}")
    _start()
    if on_host(device):
        return jax.local_devices(backend="cpu")[0]
    return _accelerators()[int(device.partition(":")[2])]
