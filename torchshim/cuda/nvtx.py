"""Named ranges. They are regions of `torch.profiler`'s traces."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Iterator
from typing import Any

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.autograd.profiler import record_function as _record_function

__all__ = ["mark", "range", "range_end", "range_pop", "range_push", "range_start"]

_common("torch.cuda", "The ranges of `cuda.nvtx` show in `torch.profiler`'s traces, and not in NVIDIA's tools.")


class _Thread(threading.local):
    def __init__(self) -> None:
        self.pushed: list[int] = []


_thread, _ids = _Thread(), itertools.count(1)
_open: dict[int, contextlib.ExitStack] = {}


def range_start(msg: str) -> int:
    """Open a range that need not nest, and give the id that ends it."""
    range_id, region = next(_ids), contextlib.ExitStack()
    region.enter_context(_record_function(msg))
    _open[range_id] = region
    return range_id


def range_end(range_id: int) -> None:
    """End a range that `range_start` opened."""
    _open.pop(range_id, contextlib.ExitStack()).close()


def range_push(msg: str) -> int:
    """Open a nested range, and give its depth from 0."""
    _thread.pushed.append(range_start(msg))
    return len(_thread.pushed) - 1


def range_pop() -> int:
    """End this thread's innermost range, and give its depth; a negative number if there is none."""
    if not _thread.pushed:
        return -1
    range_end(_thread.pushed.pop())
    return len(_thread.pushed)


def mark(msg: str) -> None:
    """Note a moment."""
    range_end(range_start(msg))


@contextlib.contextmanager
def range(msg: str, *args: Any, **kwargs: Any) -> Iterator[None]:
    """A nested range around a block or a function. The other arguments go to `msg.format`."""
    range_push(msg.format(*args, **kwargs))
    try:
        yield
    finally:
        range_pop()


_populate(globals())
