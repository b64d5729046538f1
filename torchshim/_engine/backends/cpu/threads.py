"""CPU devices with fewer threads than cores, or whose launches wait. XLA can choose that only for a whole client.

A short training step takes a quarter longer on the usual client. Their arrays reach other devices, and the user's own
JAX, through NumPy.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import jax

from torchshim._engine.backends.xla import clients, private
from torchshim._engine.runtime.switches import InForce

_THREADS = "PJRT_NPROC"
_made: dict[Any, int] = {}
_waiting: set[Any] = set()


def usual_device() -> Any:
    """The device with as many threads as the user allows."""
    threads = InForce.switches.threads
    return _limited(threads, True) if threads and threads < clients.core_count() else clients.cpu_device()


def solo_device() -> Any:
    """A device that computes on one thread of its own."""
    return usual_device() if clients.core_count() == 1 or _THREADS in os.environ else _limited(1, True)


def sparing_device() -> Any:
    """A device that leaves one core to the thread that records."""
    spare = clients.core_count() - 1
    limited = not spare or _THREADS in os.environ or 0 < (InForce.switches.threads or 0) <= spare
    return usual_device() if limited else _limited(spare, True)


def inline_device() -> Any:
    """A device that computes on the calling thread."""
    return usual_device() if clients.core_count() == 1 or _THREADS in os.environ else _limited(1, False)


def waiting_device() -> Any:
    """A device with all the usual threads, whose launches take their memory on the calling thread and wait."""
    usual, given = usual_device(), os.environ.get(_THREADS, "")
    if clients.core_count() == 1:
        return usual
    return _limited(threads_of(usual) or (int(given) if given.isdecimal() else 0) or clients.core_count(), False)


@functools.cache
def _limited(threads: int, asynchronous: bool) -> Any:
    clients.start()  # the usual client comes first, since the variable below is the only way to size a client's pool
    given, os.environ[_THREADS] = os.environ.get(_THREADS), str(threads)
    try:
        (device,) = private.cpu_devices(1, asynchronous and jax.config.read(clients.ASYNCHRONOUS))
    finally:
        if given is None:
            del os.environ[_THREADS]
        else:
            os.environ[_THREADS] = given
    _made[device] = threads
    if not asynchronous:
        _waiting.add(device)
    return device


def threads_of(device: Any) -> int | None:
    """The number of threads of a device that was made here; None for one of JAX's own."""
    return _made.get(device)


def waits(device: Any) -> bool:
    """Whether a device was made here for launches that wait."""
    return device in _waiting


def foreign(arrays: Sequence[Any], device: Any) -> list[int]:
    """The places of those JAX arrays that belong to another client than `device`."""
    if not _made:
        return []
    own = clients.sharding_on(device)  # two of them are compared in Python, so most arrays have this very one
    return [place for place, array in enumerate(arrays)
            if (sharding := getattr(array, "sharding", own)) is not own and sharding != own]
