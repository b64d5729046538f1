"""The default random stream."""

from __future__ import annotations

import contextlib as _contextlib
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from torchshim import default_generator  # pylint: disable=unused-import  # PyTorch has it here too
from torchshim import get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from torchshim._namespace import populate as _populate
from torchshim._tensor import generator as _streams
from torchshim._tensor.devices import resolve as _resolve


@_contextlib.contextmanager
def fork_rng(devices: _Any = None, enabled: bool = True, _caller: str = "fork_rng", _devices_kw: str = "devices",
             device_type: str | None = None) -> _Iterator[None]:
    """When the `with` block ends, put back the default streams of the CPU and of `devices`, or else of every device.

    Nothing is put back if `device_type` is "meta".
    """
    with _contextlib.ExitStack() as stack:
        if enabled and device_type != "meta":
            if devices is None:
                stack.callback(_streams.restore_defaults, _streams.default_states())
            for name in () if devices is None else ("cpu", *map(_resolve, devices)):
                stack.callback(_streams.stream_for(name).set_state, _streams.stream_for(name).get_state())
        yield


def thread_safe_generator() -> None:
    """None, which as `generator=` means the default stream: a DataLoader's workers are processes, each with its own."""


__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state", "thread_safe_generator"]
_populate(globals())
