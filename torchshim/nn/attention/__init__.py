"""The choice of an attention kernel."""

from __future__ import annotations

import contextlib as _contextlib
import enum as _enum
from collections.abc import Iterator as _Iterator

from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate
from torchshim.backends.cuda import sdp_kernel as _sdp_kernel

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(_enum.Enum):
    """PyTorch's kernels for `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@_constrained(ignored={"set_priority": "cuDNN's kernel is used wherever it is allowed and applies."},
              differences="`MATH` alone forbids cuDNN's kernel. The plain one is never forbidden.")
@_contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | list[SDPBackend],
                set_priority: bool = False) -> _Iterator[dict[str, bool]]:  # pylint: disable=unused-argument
    """A context in which attention may use only these kernels."""
    allowed = backends if isinstance(backends, list) else [backends]
    if not all(isinstance(item, SDPBackend) for item in allowed):
        raise AssertionError(f"backends must be an SDPBackend or a list of them, but got {backends!r}")
    with _sdp_kernel(SDPBackend.FLASH_ATTENTION in allowed, SDPBackend.MATH in allowed,
                     SDPBackend.EFFICIENT_ATTENTION in allowed, SDPBackend.CUDNN_ATTENTION in allowed):
        yield {}


_populate(globals())
