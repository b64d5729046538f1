"""Having XLA compile a function: its options, its threads, and the disk cache."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
from jax.experimental import serialize_executable

from torchshim._engine.backends.xla import cache, clients, private
from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.ir.program import jax_settings

_OPTIONS = {"xla_allow_excess_precision": False}

Signature = Sequence[tuple[Sequence[int], Any]]  # a shape and a dtype for each argument


class Target(NamedTuple):
    """What a program is compiled for. `threads` are those of a CPU device that is not one of JAX's own.

    A program for a `mesh` runs on `device` and on those of other processes at once.
    """

    device: Any
    lowering: Lowering
    options: dict[str, Any]
    threads: int | None = None
    mesh: Any = None


class _Process:
    ending = False


_unfinished: set[Job] = set()
# One compilation keeps a few cores busy by itself, and each takes memory.
_turns = threading.Semaphore(max(2, clients.core_count() // 2))


class Job:
    """The compilation of a function that may overwrite its first `donated` arguments.

    It runs on a thread of its own, so that the program can go on meanwhile. Unlike XLA, the wait for a thread can also
    be interrupted. One that is `brief` does not wait for its turn.
    """

    def __init__(self, function: Callable[..., Any], signature: Signature, target: Target, persist: bool = False,
                 donated: int = 0, *, brief: bool = False) -> None:
        device = target.device
        devices = [device] if target.mesh is None else list(target.mesh.devices.flat)
        sharding = clients.sharding_on(device) if target.mesh is None else jax.NamedSharding(target.mesh, jax.P())
        chosen = known_options(device, **target.options)
        with jax_settings(), private.without_mesh(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            # The text is the cache's key, so it must also show the arguments that the function does not read.
            jitted = jax.jit(function, donate_argnums=tuple(range(donated)), out_shardings=sharding, keep_unused=True)
            lowered = jitted.lower(*(jax.ShapeDtypeStruct(*item, sharding=sharding) for item in signature))
        private.forget_lowerings()
        self.digest = b"" if target.mesh is None else hashlib.sha256(lowered.as_text().encode()).digest()
        key = chosen if target.mesh is None else {**chosen, "mesh": [item.id for item in devices]}
        self.path = cache.path_for(lowered, key, device, target.threads) if persist else None
        self.compiled: Any = None
        self.error: Exception | None = None
        self.done = threading.Event()
        if self.path and (kept := cache.read(self.path)):
            with contextlib.suppress(jax.errors.JaxRuntimeError), jax_settings():
                self.compiled = serialize_executable.deserialize_and_load(kept, lowered.in_tree, lowered.out_tree,
                                                                          device.client, devices)
        self.from_disk = self.compiled is not None
        if self.from_disk:
            self.done.set()
        else:
            _unfinished.add(self)
            threading.Thread(target=self._compile, args=(lowered, chosen, brief), name="torchshim compiler",
                             daemon=True).start()

    def _compile(self, lowered: Any, chosen: dict[str, Any], brief: bool) -> None:
        try:
            with contextlib.nullcontext() if brief else _turns, jax_settings():
                if _Process.ending:
                    raise jax.errors.JaxRuntimeError("the process is ending")
                self.compiled = lowered.compile(chosen)
        except Exception as error:  # pylint: disable=broad-exception-caught
            self.error = error
        finally:
            self.done.set()
            _unfinished.discard(self)

    def finish(self) -> Job:
        """Wait for the end, and raise the error if there is one."""
        try:
            self.done.wait()
        except KeyboardInterrupt:
            _unfinished.discard(self)  # or the user would have to interrupt the end of the program too
            raise
        if self.error is not None:
            raise self.error
        return self

    def store(self) -> None:
        """Keep the machine code for later runs, which will trust it."""
        if self.path and not self.from_disk:
            with contextlib.suppress(OSError, ValueError, pickle.PicklingError, jax.errors.JaxRuntimeError):
                cache.store(self.path, serialize_executable.serialize(self.compiled)[0])


def wait_for_all(ending: bool = False) -> None:
    """Return once XLA's compiler is idle, as a fork needs it. Where the process is `ending`, no more jobs begin."""
    _Process.ending = ending
    if ending and isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        return  # Ctrl-C has ended the program, though not within `finish`
    for job in list(_unfinished):
        job.done.wait()
    _Process.ending = False


def finished(jobs: Iterable[Job]) -> list[Job]:
    """Wait for jobs that start as they are taken from the iterable, with one at a time for each core."""
    started: list[Job] = []
    running: list[Job] = []
    for job in jobs:
        started.append(job)
        running = [item for item in (*running, job) if not item.done.is_set()]
        if len(running) >= clients.core_count():
            running[0].done.wait()
    for job in running:
        job.done.wait()
    return started


@functools.cache
def known_options(device: Any, **given: Any) -> dict[str, Any]:
    """Our compiler options with these, less those that this version of XLA does not know."""
    wanted = _OPTIONS | given
    with private.without_mesh():
        probe = jax.jit(lambda: 0, out_shardings=clients.sharding_on(device)).lower()

    def accepted(chosen: dict[str, Any]) -> bool:
        try:
            probe.compile(chosen)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return wanted if accepted(wanted) else {name: item for name, item in wanted.items() if accepted({name: item})}
