"""cuDNN's flags. Whether and how cuDNN is called is XLA's choice."""

import contextlib as _contextlib
import sys as _sys
import types as _types
from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from torchshim import _engine
from torchshim._api.switches import means_tf32 as _means_tf32
from torchshim._catalog.records import constrained as _constrained

# pylint: disable=redefined-outer-name

enabled = True
benchmark = False
benchmark_limit = 10
deterministic = False
allow_tf32 = True
fp32_precision = "none"
depthwise_kernel = "auto"


class _Module(_types.ModuleType):
    """This module, which passes its two TF32 switches on to the engine."""

    def __setattr__(self, name: str, given: _Any) -> None:
        if name in ("allow_tf32", "fp32_precision"):
            wanted = {**vars(self), name: given}
            _engine.switch(tf32_convolutions=_means_tf32(wanted["fp32_precision"], bool(wanted["allow_tf32"])))
        super().__setattr__(name, given)


_sys.modules[__name__].__class__ = _Module


def _set(chosen: dict[str, _Any]) -> None:
    for name, given in chosen.items():
        setattr(_sys.modules[__name__], name, given)


def is_available() -> bool:
    """Always False: torchshim has no cuDNN of its own to offer."""
    return False


def version() -> None:
    """Always None, as in a PyTorch without cuDNN."""


@_constrained(differences="Of these flags, only the two for TF32 change anything.")
@_contextlib.contextmanager
def flags(enabled: bool = False, benchmark: bool = False, benchmark_limit: int = 10, deterministic: bool = False,
          allow_tf32: bool = True, fp32_precision: str = "none", depthwise_kernel: str = "auto") -> _Iterator[None]:
    """Set every flag for a `with` block."""
    given = {"enabled": enabled, "benchmark": benchmark, "benchmark_limit": benchmark_limit, "allow_tf32": allow_tf32,
             "deterministic": deterministic, "fp32_precision": fp32_precision, "depthwise_kernel": depthwise_kernel}
    previous = {name: globals()[name] for name in given}
    _set(given)
    try:
        yield
    finally:
        _set(previous)
