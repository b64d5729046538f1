"""Streams and events for code that serves any device. On the CPU they order nothing, as in PyTorch."""

from __future__ import annotations

import contextlib
from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained

# pylint: disable=redefined-outer-name,unused-argument


class Event:
    """A mark in the CPU's one queue of work."""

    def record(self, stream: Stream | None = None) -> None:
        """Has no effect, since later work always follows earlier work."""

    def wait(self, stream: Stream | None = None) -> None:
        """Has no effect, for the same reason."""

    def synchronize(self) -> None:
        """Run all recorded work and wait for it."""
        _engine.synchronize("Event.synchronize()")

    def query(self) -> bool:
        """True, once all recorded work has run."""
        self.synchronize()
        return True


@constrained(ignored={"priority": "There is one queue."})
class Stream:
    """A name for the CPU's one queue of work."""

    def __init__(self, priority: int = -1) -> None:
        pass

    def wait_stream(self, stream: Stream) -> None:
        """Has no effect, since later work always follows earlier work."""

    def wait_event(self, event: Event) -> None:
        """Has no effect, for the same reason."""

    def record_event(self) -> None:
        """Has no effect, for the same reason."""


_chosen = [Stream()]


def current_stream(device: Any = None) -> Stream:
    """The stream of the innermost `with` block, or the default one."""
    return _chosen[-1]


class StreamContext(contextlib.AbstractContextManager[None]):
    """Makes a stream the current one for a `with` block. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream

    def __enter__(self) -> None:
        _chosen.append(self.stream or _chosen[-1])

    def __exit__(self, *_: Any) -> None:
        _chosen.pop()


def stream(stream: Stream | None) -> StreamContext:
    """The `StreamContext` of a stream."""
    return StreamContext(stream)
