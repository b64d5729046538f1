"""The default random stream."""

from __future__ import annotations

import contextlib as _contextlib
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from torchshim import default_generator, get_rng_state, initial_seed, manual_seed, seed, set_rng_state
from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate

_ONE_STREAM = "One stream serves every device."


@_constrained(ignored={"devices": _ONE_STREAM})
@_contextlib.contextmanager
def fork_rng(devices: _Any = None, enabled: bool = True, _caller: str = "fork_rng", _devices_kw: str = "devices",
             device_type: str | None = None) -> _Iterator[None]:
    """Put the default stream back as it was when the `with` block ends, unless `device_type` is "meta"."""
    del devices
    state = get_rng_state() if enabled and device_type != "meta" else None
    try:
        yield
    finally:
        if state is not None:
            default_generator.set_state(state)


__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]
_populate(globals())
