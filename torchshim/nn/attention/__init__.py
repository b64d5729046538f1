"""The choice of an attention kernel. There is one kernel, which serves every choice."""

from __future__ import annotations

import contextlib as _contextlib
import enum as _enum
from collections.abc import Iterator as _Iterator

from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate

__all__ = ["SDPBackend", "sdpa_kernel"]


class SDPBackend(_enum.Enum):
    """PyTorch's kernels for `scaled_dot_product_attention`."""

    ERROR = -1
    MATH = 0
    FLASH_ATTENTION = 1
    EFFICIENT_ATTENTION = 2
    CUDNN_ATTENTION = 3
    OVERRIDEABLE = 4


@_constrained(ignored=dict.fromkeys(("backends", "set_priority"), "One kernel computes what each of PyTorch's does."))
@_contextlib.contextmanager
def sdpa_kernel(backends: SDPBackend | list[SDPBackend],
                set_priority: bool = False) -> _Iterator[dict[str, bool]]:  # pylint: disable=unused-argument
    """A context in which attention may use only these kernels."""
    if not all(isinstance(item, SDPBackend) for item in (backends if isinstance(backends, list) else [backends])):
        raise AssertionError(f"backends must be an SDPBackend or a list of them, but got {backends!r}")
    yield {}


_populate(globals())
