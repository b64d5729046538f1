"""Streams and events. Work runs in the order of the calls, so nothing ever has to wait for a stream or an event."""

from __future__ import annotations

import threading
import time
from typing import Any

from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._tensor import devices
from torchshim.cuda import _devices

# pylint: disable=redefined-outer-name

__all__ = ["Event", "Stream"]
_IN_ORDER = "All work runs in the order of the calls."


@constrained(unsupported={"interprocess": "Events stay in one process."},
             ignored={"blocking": "Waiting never spins.", "external": "There are no CUDA graphs."},
             differences="Recording an event with `enable_timing` waits for earlier work and reads the host's clock.")
class Event:
    """A mark in the order of work."""

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False,
                 external: bool = False) -> None:
        del blocking, interprocess, external
        self._timed = enable_timing
        self._time: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        """Set the mark after all work so far."""
        _devices.index_of(stream and stream.device)
        if self._timed:
            _engine.synchronize("a timed event")
            self._time = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        """Have later work follow the mark, as it does anyway."""
        del stream

    def synchronize(self) -> None:
        """Wait for the work before the mark."""
        _engine.synchronize("Event.synchronize()")

    def query(self) -> bool:
        """Finish the work before the mark, and return True."""
        self.synchronize()
        return True

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to another."""
        if not (self._timed and end_event._timed):
            raise ValueError("elapsed_time needs two timed events. Make each as Event(enable_timing=True).")
        if self._time is None or end_event._time is None:
            raise ValueError("one of the events has no time yet. Call record() on both before elapsed_time.")
        return 1000 * (end_event._time - self._time)


@constrained(ignored={"priority": _IN_ORDER})
class Stream:
    """A name for the one queue of an accelerator's work."""

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        self.device, self.priority = devices.device("cuda", _devices.index_of(device)), priority
        self._contexts: list[StreamContext] = []

    def wait_event(self, event: Event) -> None:
        """Have later work follow an event, as it does anyway."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Have later work follow another stream's, as it does anyway."""
        self.wait_event(stream.record_event())

    def record_event(self, event: Event | None = None) -> Event:
        """Record an event, by default a new one."""
        event = event or Event()
        event.record(self)
        return event

    def synchronize(self) -> None:
        """Wait for all work."""
        _devices.synchronize(self.device)

    def query(self) -> bool:
        """Finish all work, and return True."""
        self.synchronize()
        return True

    def __enter__(self) -> Stream:
        self._contexts.append(StreamContext(self))
        self._contexts[-1].__enter__()
        return self

    def __exit__(self, *_: Any) -> None:
        self._contexts.pop().__exit__()


class _Chosen(threading.local):
    def __init__(self) -> None:
        self.streams: dict[int, Stream] = {}


_defaults: dict[int, Stream] = {}
_chosen = _Chosen()


def default_stream(device: Any = None) -> Stream:
    """An accelerator's first stream."""
    index = _devices.index_of(device)
    return _defaults.setdefault(index, Stream(index))


def current_stream(device: Any = None) -> Stream:
    """The stream that this thread last chose for an accelerator."""
    return _chosen.streams.get(_devices.index_of(device)) or default_stream(device)


def set_stream(stream: Stream | None) -> None:
    """Make a stream, and its accelerator, the current ones."""
    if stream is not None:
        _devices.set_device(stream.device)
        _chosen.streams[_devices.current_device()] = stream


class StreamContext:
    """Makes a stream, and its accelerator, the current ones for a `with` block. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream
        self._previous: tuple[Stream, ...] = ()

    def __enter__(self) -> None:
        if self.stream is not None:
            self._previous = current_stream(self.stream.device), current_stream()
            set_stream(self.stream)

    def __exit__(self, *_: Any) -> None:
        for previous in self._previous:
            set_stream(previous)


def stream(stream: Stream | None) -> StreamContext:
    """A context in which a stream is the current one."""
    return StreamContext(stream)


def is_current_stream_capturing() -> bool:
    """Always False: there are no CUDA graphs."""
    return False
