"""Having XLA compile a function: its options, its threads, and the disk cache."""

from __future__ import annotations

import contextlib
import functools
import pickle
import threading
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
from jax._src.interpreters import pxla
from jax.experimental import serialize_executable

from torchshim._engine.backends import devices
from torchshim._engine.backends.xla import cache
from torchshim._engine.ir.program import jax_settings
from torchshim._engine.runtime.switches import InForce

_OPTIONS = {"xla_allow_excess_precision": False}
_PLATFORM_OPTIONS: dict[str, dict[str, Any]] = {
    "cpu": {
        # XLA's default adds convolutions, whose gradients that library computes three times slower.
        "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
        "xla_cpu_enable_fast_min_max": False,
        "xla_cpu_prefer_vector_width": 256,  # at 512 bits XLA's arctangent returns garbage
        # Otherwise a donated weight is copied, in case its update should run before its last reader.
        "xla_cpu_copy_insertion_use_region_analysis": True,
        "xla_disable_hlo_passes": "algsimp",  # its algebra is that of real numbers, and it gains nothing here
    },
}
_DETERMINISTIC_OPTIONS = {"gpu": {"xla_gpu_deterministic_ops": True}}

Signature = Sequence[tuple[Sequence[int], Any]]  # a shape and a dtype for each argument


class Job:
    """The compilation of a function that may overwrite its first `donated` arguments.

    It runs on a thread of its own, since XLA cannot be interrupted and the wait for a thread can.
    """

    def __init__(self, function: Callable[..., Any], signature: Signature, device: Any, persist: bool = False,
                 donated: int = 0) -> None:
        sharding, chosen = devices.sharding_on(device), options(device, InForce.switches.deterministic)
        with jax_settings(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            # The text is the cache's key, so it must also show the arguments that the function does not read.
            jitted = jax.jit(function, donate_argnums=tuple(range(donated)), out_shardings=sharding, keep_unused=True)
            lowered = jitted.lower(*(jax.ShapeDtypeStruct(*item, sharding=sharding) for item in signature))
        # From JAX 0.11 on, `keep_unused` makes this weak cache hold its own keys, and with them every executable.
        pxla._dce_jaxpr.cache_clear()
        self.path = cache.path_for(lowered, chosen, device, devices.threads_of(device)) if persist else None
        self.compiled: Any = None
        self.error: Exception | None = None
        self.done = threading.Event()
        if self.path and (kept := cache.read(self.path)):
            with contextlib.suppress(jax.errors.JaxRuntimeError), jax_settings():
                self.compiled = serialize_executable.deserialize_and_load(kept, lowered.in_tree, lowered.out_tree,
                                                                          device.client, [device])
        self.from_disk = self.compiled is not None
        if self.from_disk:
            self.done.set()
        else:
            threading.Thread(target=self._compile, args=(lowered, chosen), name="torchshim compiler",
                             daemon=True).start()

    def _compile(self, lowered: Any, chosen: dict[str, Any]) -> None:
        try:
            with jax_settings():
                self.compiled = lowered.compile(chosen)
        except Exception as error:  # pylint: disable=broad-exception-caught
            self.error = error
        finally:
            self.done.set()

    def store(self) -> None:
        """Keep the machine code for later runs, which will trust it."""
        if self.path and not self.from_disk:
            with contextlib.suppress(OSError, ValueError, pickle.PicklingError, jax.errors.JaxRuntimeError):
                cache.store(self.path, serialize_executable.serialize(self.compiled)[0])


def finish(job: Job) -> Job:
    """Wait for a job, and raise its error if it has one."""
    job.done.wait()
    if job.error is not None:
        raise job.error
    return job


def finished(jobs: Iterable[Job]) -> list[Job]:
    """Wait for jobs that start as they are taken from the iterable, with one at a time for each core."""
    started: list[Job] = []
    running: list[Job] = []
    for job in jobs:
        started.append(job)
        running = [item for item in (*running, job) if not item.done.is_set()]
        if len(running) >= devices.core_count():
            running[0].done.wait()
    for job in running:
        job.done.wait()
    return started


@functools.cache
def options(device: Any, deterministic: bool) -> dict[str, Any]:
    """Our compiler options, less those that this version of XLA does not know."""
    wanted = {**_OPTIONS, **_PLATFORM_OPTIONS.get(device.platform, {}),
              **(_DETERMINISTIC_OPTIONS.get(device.platform, {}) if deterministic else {})}
    probe = jax.jit(lambda: 0, out_shardings=devices.sharding_on(device)).lower()

    def accepted(chosen: dict[str, Any]) -> bool:
        try:
            probe.compile(chosen)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return wanted if accepted(wanted) else {name: item for name, item in wanted.items() if accepted({name: item})}
