"""How device names ("cpu", "cuda:0") map to JAX's devices, and whether this process may use XLA."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
from jax._src import xla_bridge
from jaxlib import xla_client

from torchshim._engine.ir.values import CPU, NUMBER
from torchshim._engine.runtime.switches import InForce

_ASYNCHRONOUS = "jax_cpu_enable_async_dispatch"
_THREADS = "PJRT_NPROC"


class _Process:
    forked_from_xla = False
    threads: dict[Any, int] = {}  # of each CPU device whose client we made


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
    grows = os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false") == "false"
    if grows and "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # that is the other name of this:
        os.environ.setdefault("XLA_PYTHON_CLIENT_MEM_FRACTION", "1")  # XLA would leave a quarter of a card unused
    platforms = jax.config.values["jax_platforms"]
    if platforms and "cpu" not in platforms.split(","):  # the host's tensors need it too
        jax.config.update("jax_platforms", f"{platforms},cpu")
    # On a single core nothing can overlap, and handing a graph to another thread only costs time.
    previous = jax.config.read(_ASYNCHRONOUS)
    jax.config.update(_ASYNCHRONOUS, previous and (core_count() > 1 or _ASYNCHRONOUS.upper() in os.environ))
    try:
        jax.local_devices()
    finally:
        jax.config.update(_ASYNCHRONOUS, previous)


def compute_device(device: str) -> Any:
    """The JAX device on which compiled graphs run: on the host, one with as many threads as the user allows."""
    threads = InForce.switches.threads
    return _limited(threads, True) if device == CPU and threads and threads < core_count() else jax_device(device)


def solo_device() -> Any:
    """A CPU device that computes on one thread of its own."""
    return compute_device(CPU) if core_count() == 1 or _THREADS in os.environ else _limited(1, True)


def inline_device() -> Any:
    """A CPU device that computes on the calling thread."""
    return compute_device(CPU) if core_count() == 1 or _THREADS in os.environ else _limited(1, False)


@functools.cache
def _limited(threads: int, asynchronous: bool) -> Any:
    """The device of a new CPU client. Its arrays reach other devices, and the user's own JAX, through NumPy."""
    jax_device(CPU)  # the usual client comes first, since the variable below is the only way to size a client's pool
    given, os.environ[_THREADS] = os.environ.get(_THREADS), str(threads)
    try:
        client: Any = xla_client.make_cpu_client(asynchronous=asynchronous and jax.config.read(_ASYNCHRONOUS),
                                                 num_devices=1)
    finally:
        if given is None:
            del os.environ[_THREADS]
        else:
            os.environ[_THREADS] = given
    (device,) = client.devices()
    _Process.threads[device] = threads
    return device


def threads_of(device: Any) -> int | None:
    """The number of threads of a device whose client we made; None for one of JAX's own."""
    return _Process.threads.get(device)


def foreign(arrays: Sequence[Any], device: Any) -> list[int]:
    """The places of those JAX arrays that belong to another of the CPU's clients than `device`."""
    if not _Process.threads or device.platform != "cpu":
        return []
    own = sharding_on(device)
    return [place for place, array in enumerate(arrays) if getattr(array, "sharding", own) != own]


@functools.cache
def sharding_on(device: Any) -> Any:
    """What places arrays on a JAX device."""
    return jax.sharding.make_single_device_sharding(device)


@functools.cache
def _accelerators() -> list[Any]:
    _start()
    return [device for device in jax.local_devices() if device.platform != "cpu"]


def accelerator_count() -> int:
    """The number of "cuda" devices."""
    return virtual_count() or len(_accelerators())


on_host = frozenset({CPU, NUMBER}).__contains__  # whether NumPy computes for a device


def jax_device(device: str) -> Any:
    """The JAX device behind a name. This starts JAX's backends."""
    require_xla(f"Computing on {device}")
    _start()
    if on_host(device) or virtual_count():
        return jax.local_devices(backend="cpu")[0]
    return _accelerators()[int(device.partition(":")[2])]


@functools.cache
def memory_of(device: str) -> int:
    """The bytes that XLA may use on an accelerator; 0 for a device that has no memory of its own."""
    return 0 if not device.startswith("cuda") else (jax_device(device).memory_stats() or {}).get("bytes_limit", 0)


def capability(device: str) -> tuple[int, int]:
    """The compute capability of an NVIDIA GPU; (0, 0) for any other device."""
    found = getattr(jax_device(device), "compute_capability", "") if device.startswith("cuda") else ""
    major, _, minor = str(found).partition(".")
    return (int(major), int(minor)) if major.isdecimal() and minor.isdecimal() else (0, 0)
