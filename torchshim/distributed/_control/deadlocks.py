"""Finding ranks that wait for each other in different groups, where no comparison of calls can take place.

A rank whose main thread has waited a while for a collective tells the others, with the number of calls that it has made
in each of its groups. It waits for every member that has made fewer in that group. A circle of such waits never ends.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchshim.distributed._errors import DistBackendError

_PATIENCE_SECONDS = 2.0


def _in_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Wait(NamedTuple):
    group: str
    members: Sequence[int]
    what: str
    calls: dict[str, int]


class Waits:
    """What this rank knows of who is waiting. `tell` sends something to all the other ranks."""

    def __init__(self, rank: int, tell: Callable[[Any], None]) -> None:
        self.calls: dict[str, int] = {}  # by the key of each group, asynchronous ones included
        self._rank, self._tell = rank, tell
        self._own: _Wait | None = None
        self._known: dict[int, _Wait | None] = {}

    def hear(self, sender: int, content: Any) -> None:
        """Take in what another rank has told."""
        self._known[sender] = content and _Wait(*content)

    def begin(self, group: str, members: Sequence[int], what: str) -> None:
        """Note that this thread is about to wait for the members of a group."""
        if _in_main_thread():
            self._own = _Wait(group, members, what, self.calls)

    def end(self) -> None:
        """Note that the wait is over."""
        if self._own is not None and _in_main_thread():
            self._own = None
            if self._known.pop(self._rank, None):
                self._tell(None)

    def check(self, seconds: float) -> None:
        """After waiting for some seconds: raise if the wait can never end."""
        if self._own is None or seconds < _PATIENCE_SECONDS or not _in_main_thread():
            return
        if self._known.get(self._rank) is not self._own:
            self._known[self._rank] = self._own = self._own._replace(calls=dict(self.calls))
            self._tell(self._own)
        stuck = {rank: wait for rank, wait in self._known.copy().items() if wait}
        while free := [rank for rank, wait in stuck.items() if not any(
                other in stuck and stuck[other].calls.get(wait.group, 0) < wait.calls[wait.group]
                for other in wait.members)]:
            stuck = {rank: wait for rank, wait in stuck.items() if rank not in free}
        if self._rank in stuck:
            self._own = None  # what was told stands until the next call ends, so that the others find the circle too
            sides = "; ".join(f"rank {rank} is in {wait.what}, among the ranks {list(wait.members)}"
                              for rank, wait in sorted(stuck.items()))
            raise DistBackendError(f"ranks wait for each other in different groups, so none can go on: {sides}. Every "
                                   "rank must make the same calls in the same order, with the same placements.")
