"""The thread of `async_save`, which runs one save at a time."""

from __future__ import annotations

import concurrent.futures
import functools
import sys
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from torchshim._ranks import forking
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.world import world

_twins: weakref.WeakKeyDictionary[ProcessGroup, ProcessGroup] = weakref.WeakKeyDictionary()
_unfinished: set[concurrent.futures.Future[Any]] = set()


@functools.cache
def _thread() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor(1, "torchshim-checkpoint")


def twin_of(group: ProcessGroup) -> ProcessGroup:
    """A group of the same ranks, whose collectives cannot get between those of the training loop."""
    if group not in _twins:
        _twins[group] = world().make_group(group._ranks, group.name(), timedelta(seconds=group._seconds))
    return _twins[group]


def submit(task: Callable[[], Any], group: ProcessGroup | None) -> concurrent.futures.Future[Any]:
    """Start a task after the earlier ones. Destroying the group, or the end of the program, waits for it."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()  # cancelled on one rank, it would leave the others waiting

    def run() -> None:
        try:
            future.set_result(task())
        except BaseException as error:  # pylint: disable=broad-exception-caught
            print(f"torchshim: async_save did not save: {error}", file=sys.stderr)  # many programs never ask the future
            future.set_exception(error)

    _unfinished.add(future)
    future.add_done_callback(_unfinished.discard)
    _thread().submit(run)
    if group is not None:
        group._worker.submit(future.exception, concurrent.futures.Future())
    return future


def wait() -> None:
    """Let the saves that are under way finish."""
    concurrent.futures.wait(list(_unfinished))


def _forget() -> None:
    _unfinished.clear()
    _thread.cache_clear()


forking.in_each_child(_forget)
