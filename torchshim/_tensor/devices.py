"""The `device` class, and the names under which the engine knows devices."""

from __future__ import annotations

import functools
import numbers
import re
from typing import Any

from torchshim._engine.backends.registry import accelerator_count
from torchshim._engine.ir.values import CPU, META
from torchshim._tensor.modes import mode

_TYPES = ("cpu", "cuda", "meta", "mps", "xpu", "xla", "hip", "hpu", "ipu", "mtia", "lazy", "vulkan", "privateuseone")


class Current:
    """The accelerator that a bare "cuda" means."""

    index = 0


class device:
    """Where a tensor lives: "cpu", "cuda:N" (JAX's N-th local accelerator) or "meta"."""

    __module__ = "torchshim"
    __slots__ = ("type", "index")
    type: str
    index: int | None

    def __init__(self, type: Any, index: int | None = None) -> None:
        if isinstance(type, device):
            type = str(type)
        elif isinstance(type, numbers.Integral):
            type, index = "cuda", int(type)
        if not isinstance(type, str):
            raise TypeError(f"device must be a string, an index or a torch.device, not {type!r}")
        match = re.fullmatch(r"([a-z]+)(?::(0|[1-9]\d*))?", type)
        if not match or match[1] not in _TYPES:
            raise RuntimeError(f"Invalid device string: {type!r}. Expected one such as 'cpu', 'cuda:0' or 'meta'.")
        if match[2] and index is not None:
            raise RuntimeError(f"the device string {type!r} must not include an index when one is passed separately")
        if index is not None and index < 0:
            raise RuntimeError(f"device indices count from 0, but got {index}")
        self.type, self.index = match[1], int(match[2]) if match[2] else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}" + (")" if self.index is None else f", index={self.index})")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.type,) if self.index is None else (self.type, self.index)

    def __enter__(self) -> device:
        mode.default_devices = (*mode.default_devices, self)
        return self

    def __exit__(self, *_: Any) -> None:
        mode.default_devices = mode.default_devices[:-1]


named = functools.cache(device)


def resolve(given: Any, default: str | None = None) -> str:
    """The engine's name for a `device=` argument. None means `default`, or else the default device."""
    if given is None:
        if default is not None or not mode.default_devices:
            return default or CPU
        given = mode.default_devices[-1]
    wanted = given if given.__class__ is device else named(given)
    if wanted.type in (CPU, META):
        return wanted.type
    if wanted.type != "cuda":
        raise RuntimeError(f"torchshim has no {wanted.type!r} device. Each accelerator that JAX sees is called 'cuda'.")
    count, index = accelerator_count(), Current.index if wanted.index is None else wanted.index
    if not count:
        raise AssertionError("No accelerator is available. Install JAX with support for yours (pip install "
                             "'jax[cuda13]'), use the device 'cpu', or start with `torchshim run --virtual-gpus 1`.")
    if index >= count:
        raise RuntimeError(f"invalid device ordinal: asked for cuda:{index}, but there are {count} devices")
    return f"cuda:{index}"
