"""The engine at a fork, and at the end of the program."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import warnings
from collections.abc import Iterator

from torchshim._engine.backends import registry
from torchshim._engine.backends.xla import clients, compilation, private, settling
from torchshim._engine.runtime import journal
from torchshim._engine.runtime.policy import using_executor
from torchshim._engine.runtime.recorder import flush_graph, guarded, lock


def _before_fork() -> None:
    lock.acquire()  # pylint: disable=consider-using-with
    registry.wait()  # reading unfinished work in the child would hang
    compilation.wait_for_all()
    if clients.xla_usable() and private.has_started():
        settling.wait_for_threads()


def _in_child() -> None:
    clients.note_fork()
    if not clients.xla_usable():
        private.leave_collections()
    guarded.clear()  # the parent reports these
    journal.forget_all()
    lock._at_fork_reinit()  # type: ignore[attr-defined]


@contextlib.contextmanager
def quiet_fork() -> Iterator[None]:
    """For forks whose children stay out of XLA: JAX's warning about forking does not apply."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"os\.fork\(\) was called|This process .* is multi-threaded")
        yield


atexit.register(compilation.wait_for_all, True)  # XLA crashes if its libraries are unloaded while it compiles


@atexit.register
def _report_unread_failures() -> None:
    with using_executor("interpret"), lock:
        runs = [functools.partial(flush_graph, graph, "the end of the program") for graph in list(guarded)]
        for hear in (*runs, functools.partial(journal.confirm_all)):
            try:
                hear()
            except Exception as error:  # pylint: disable=broad-exception-caught
                print(f"torchshim: an operation failed, and its result was never read: {type(error).__name__}: {error}",
                      file=sys.stderr)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=lock.release, after_in_child=_in_child)
