"""Watchers, which see each kernel that a thread records. `record` is wrapped only while there is one."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.values import Batch, Value
from torchshim._engine.runtime import recorder
from torchshim._tensor import calls, dispatch


class Recording(NamedTuple):
    """A kernel that is about to be recorded."""

    kernel: Kernel
    values: Sequence[Value]
    taped: bool  # whether the tape asks for it, in either pass
    node: calls.Call | None  # whose backward it is


# It gets the recording and a function that goes on with it, and returns the results.
Watcher = Callable[[Recording, Callable[[], list[Value]]], list[Value]]


class _Thread(threading.local):
    watchers: tuple[Watcher, ...] = ()
    node: calls.Call | None = None


_thread = _Thread()
_lock = threading.Lock()
_wrappers = contextlib.ExitStack()
_users: list[Watcher] = []


def _watched(record: Callable[..., list[Value]], taped: bool) -> Callable[..., list[Value]]:
    def watched(kernel: Kernel, values: Sequence[Value], may_run: bool = False) -> list[Value]:
        proceed = functools.partial(record, kernel, values, may_run)
        # A mapped call comes by again, as a kernel for the whole batch.
        if not any(value.graph.__class__ is Batch for value in values):
            recording = Recording(kernel, values, taped, _thread.node if taped else None)
            for watcher in _thread.watchers:
                proceed = functools.partial(watcher, recording, proceed)
        return proceed()

    return watched


def _noting(node: calls.Call | None, method: Callable[..., Any], *args: Any) -> Any:
    previous, _thread.node = _thread.node, node
    try:
        return method(*args)
    finally:
        _thread.node = previous


def _wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
    plain = getattr(owner, name)
    setattr(owner, name, wrapper(plain))
    _wrappers.callback(setattr, owner, name, plain)


def _install() -> None:
    for module in (recorder, dispatch, calls):
        _wrap(module, "record", functools.partial(_watched, taped=module is calls))
    for name in ("backward_on_values", "_backward_on_tape"):
        _wrap(calls.Call, name, lambda plain: lambda node, *args: _noting(node, plain, node, *args))
    # Unpacking may run a checkpointed function again, which is forward work.
    _wrap(calls.Call, "_unpacked", lambda plain: lambda node, *args: _noting(None, plain, node, *args))


@contextlib.contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Pass this thread's kernels through a watcher for a while. The latest one sees them first."""
    with _lock:
        if not _users:
            _install()
        _users.append(watcher)
    _thread.watchers += (watcher,)
    try:
        yield
    finally:
        _thread.watchers = tuple(item for item in _thread.watchers if item is not watcher)
        with _lock:
            _users.remove(watcher)
            if not _users:
                _wrappers.close()
