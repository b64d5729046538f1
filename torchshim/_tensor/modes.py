"""The switches that PyTorch keeps per thread."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any


class _Mode(threading.local):
    grad = True
    inference = False
    tangents = True  # whether dual tensors show theirs
    default_devices: tuple[Any, ...] = ()
    levels: tuple[Any, ...] = ()  # the mapped calls under way; see `mapping`
    runs: tuple[Any, ...] = ()  # the same for random numbers, with those that loop; see `_ops.random.mapped`
    keyed: Any = None  # the stream for all draws, while a function is traced for JAX; see `_ops.random.keyed`
    packers: tuple[Any, ...] = ()  # the last one decides how the tape keeps tensors; see `saving`
    deferred: list[Any] | None = None  # the calls of `backward` that are put off; see `backward.deferring`
    meta_stands_for = ""  # the type of device as whose tensors autocast treats those on `meta`
    autocast: Mapping[str, tuple[bool, Any]] = {}  # (enabled, dtype) by device type; replaced, never changed


mode = _Mode()


class Anomalies:
    """Anomaly detection, which PyTorch switches for all threads together."""

    enabled = False
    check_nan = True


class Duals:
    """Forward-mode differentiation, which is on for all threads together."""

    level: Any = None  # the `tangents.Level` that is open


@contextlib.contextmanager
def grad_enabled(enabled: bool) -> Iterator[None]:
    """Switch the tape on or off for a while."""
    previous, mode.grad = mode.grad, enabled
    try:
        yield
    finally:
        mode.grad = previous
