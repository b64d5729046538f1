"""cuDNN's flags. Whether and how cuDNN is called is XLA's choice."""

import contextlib as _contextlib
from collections.abc import Iterator as _Iterator

from torchshim._catalog.records import constrained as _constrained

# pylint: disable=redefined-outer-name

enabled = True
benchmark = False
benchmark_limit = 10
deterministic = False
allow_tf32 = True
fp32_precision = "none"
depthwise_kernel = "auto"


def is_available() -> bool:
    """Always False: torchshim has no cuDNN of its own to offer."""
    return False


def version() -> None:
    """Always None, as in a PyTorch without cuDNN."""


@_constrained(inert="It sets this module's flags, which change nothing.")
@_contextlib.contextmanager
def flags(enabled: bool = False, benchmark: bool = False, benchmark_limit: int = 10, deterministic: bool = False,
          allow_tf32: bool = True, fp32_precision: str = "none", depthwise_kernel: str = "auto") -> _Iterator[None]:
    """Set every flag for a `with` block."""
    given = {"enabled": enabled, "benchmark": benchmark, "benchmark_limit": benchmark_limit, "allow_tf32": allow_tf32,
             "deterministic": deterministic, "fp32_precision": fp32_precision, "depthwise_kernel": depthwise_kernel}
    previous = {name: globals()[name] for name in given}
    globals().update(given)
    try:
        yield
    finally:
        globals().update(previous)
