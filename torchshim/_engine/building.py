"""Having XLA compile a function: its options, and the disk cache."""

from __future__ import annotations

import contextlib
import functools
import pickle
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.experimental import serialize_executable

from torchshim._engine import disk_cache
from torchshim._engine.devices import jax_device, sharding_on
from torchshim._engine.program import jax_settings
from torchshim._engine.values import CPU

_OPTIONS = {"xla_allow_excess_precision": False}
_CPU_OPTIONS = {
    # XLA's default adds convolutions, whose gradients that library computes three times slower.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
    "xla_cpu_enable_fast_min_max": False,
    "xla_cpu_prefer_vector_width": 256,  # at 512 bits XLA's arctangent returns garbage
    # Otherwise a donated weight is copied, in case its update should run before its last reader.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}

Signature = Sequence[tuple[Sequence[int], Any]]  # a shape and a dtype for each argument


class Built(NamedTuple):
    """A function, compiled for each of some devices."""

    copies: Sequence[Any]
    from_disk: bool

    def scratch(self) -> int:
        """The bytes that a run of every copy takes, beside arguments and results."""
        return len(self.copies) * getattr(self.copies[0].memory_analysis(), "temp_size_in_bytes", 0)


def build(function: Callable[..., Any], signature: Signature, devices: Sequence[Any], persist: bool,
          donated: int = 0) -> Built:
    """Compile a function once, for devices that are alike. It may overwrite its first `donated` arguments."""
    first, *others = devices
    sharding, usual = sharding_on(first), jax_device(CPU) if first.platform == "cpu" else first

    def load(payload: bytes, device: Any) -> Any:
        return serialize_executable.deserialize_and_load(payload, lowered.in_tree, lowered.out_tree, device.client,
                                                         [device])

    with jax_settings(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some donated buffers were not usable")
        jitted = jax.jit(function, donate_argnums=tuple(range(donated)), out_shardings=sharding)
        lowered = jitted.lower(*(jax.ShapeDtypeStruct(*item, sharding=sharding) for item in signature))
        path = disk_cache.path_for(lowered, options(usual), first, first is not usual) if persist else None
        if path and (kept := disk_cache.read(path)):
            with contextlib.suppress(jax.errors.JaxRuntimeError):
                return Built([load(kept, device) for device in devices], True)
        compiled = lowered.compile(options(usual))
        if path:
            with contextlib.suppress(OSError, ValueError, pickle.PicklingError, jax.errors.JaxRuntimeError):
                disk_cache.store(path, serialize_executable.serialize(compiled)[0])
        return Built([compiled, *(load(serialize_executable.serialize(compiled)[0], item) for item in others)], False)


@functools.cache
def options(device: Any) -> dict[str, Any]:
    """Our compiler options, less those that this version of XLA does not know."""
    wanted = {**_OPTIONS, **(_CPU_OPTIONS if device.platform == "cpu" else {})}
    probe = jax.jit(lambda: 0, out_shardings=jax.sharding.SingleDeviceSharding(device)).lower()

    def accepted(chosen: dict[str, Any]) -> bool:
        try:
            probe.compile(chosen)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return wanted if accepted(wanted) else {name: item for name, item in wanted.items() if accepted({name: item})}
