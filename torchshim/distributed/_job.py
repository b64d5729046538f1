"""This process's link to the other ranks of its job: small messages, and news of who has left or failed."""

from __future__ import annotations

import collections
import contextlib
import json
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchshim._ranks import ending, witness
from torchshim.distributed import _hub
from torchshim.distributed._deadlocks import Waits
from torchshim.distributed._errors import DistBackendError, name_ranks
from torchshim.distributed._sockets import Connection, background

# A rank's last message may arrive after the news that it left, and a rank that fails should report first.
_GRACE_SECONDS = 2.0


class Card(NamedTuple):
    """What a rank tells the others about itself."""

    process: str  # unique, and the same when the process joins again
    host: str
    address: str  # at which the other ranks reach it
    mpi_rank: int | None
    size: int
    backend: str


class Job:
    """The ranks that called `init_process_group` together."""

    def __init__(self, rank: int, cards: Sequence[Card], connection: Connection | None) -> None:
        self.rank, self.cards = rank, cards
        self._handlers: dict[str, Callable[[int, Any], None]] = {}  # by topic, called as each message arrives
        self._left: dict[int, float] = {}
        self._mail: dict[tuple[str, int], collections.deque[Any]] = {}
        self._changed = threading.Condition()
        self._connection = connection
        self.waits = Waits(rank, lambda news: self.post([item for item in range(len(cards)) if item != rank], "waits",
                                                        news))
        self.subscribe("waits", self.waits.hear)
        if connection is not None:
            self._reader = background(self._read, connection)
            ending.watch(rank)
            if ending.Rank.under_mpirun:
                witness.call(rank)
            ending.Rank.announce = lambda cause: self._sign_off(_hub.FAILED, cause.encode(errors="replace"))

    def post(self, ranks: Sequence[int], topic: str, content: Any) -> None:
        """Send something that JSON can hold. Messages from one rank to another keep their order."""
        if self._connection is None:
            raise DistBackendError("this process has left the job; call init_process_group again")
        self._connection.send([_hub.POST, " ".join(map(str, ranks)).encode(), json.dumps([topic, content]).encode()])

    def collect(self, ranks: Sequence[int], topic: str, what: str, seconds: float) -> list[Any]:
        """The next message on a topic from each of `ranks`."""
        start = time.monotonic()
        with self._changed:
            while absent := [rank for rank in ranks if (topic, rank) not in self._mail]:
                self.check_waiting(absent, what, start, seconds)
                self._changed.wait(0.1)
            contents = [self._mail[topic, rank].popleft() for rank in ranks]
            for rank in ranks:
                if not self._mail[topic, rank]:
                    del self._mail[topic, rank]
        return contents

    def exchange(self, ranks: Sequence[int], topic: str, content: Any, what: str, seconds: float) -> list[Any]:
        """Everybody's `content`, once all of `ranks` have made this call."""
        others = [rank for rank in ranks if rank != self.rank]
        self.post(others, topic, content)
        contents = self.collect(others, topic, what, seconds)
        contents.insert(ranks.index(self.rank), content)
        return contents

    def has_left(self, rank: int) -> bool:
        """Whether nothing more can come from a rank."""
        return rank in self._left and time.monotonic() - self._left[rank] > _GRACE_SECONDS

    def check_waiting(self, absent: list[int], what: str, start: float, seconds: float) -> None:
        """Raise if it is no use waiting longer for these ranks."""
        if gone := [rank for rank in absent if self.has_left(rank)]:
            raise DistBackendError(f"rank {self.rank} is waiting in {what}, but {name_ranks(gone)} left the job "
                                   "without taking part. Every rank of a group must make the same calls.")
        self.waits.check(time.monotonic() - start)
        if time.monotonic() - start > seconds:
            raise DistBackendError(f"{name_ranks(absent)} did not arrive within the timeout of {seconds:g} s, while "
                                   f"rank {self.rank} was waiting in {what}")

    def _read(self, connection: Connection) -> None:
        while True:
            try:
                kind, sender, *fields = connection.receive()
            except OSError:
                kind, sender, fields = _hub.FAILED, b"0", [_hub.death_of(0).encode()]
            if kind == _hub.POST:
                self._deliver(int(sender), *json.loads(fields[0]))
            elif self._connection is None and (kind == _hub.FAILED or int(sender) == self.rank):
                return
            elif kind == _hub.FAILED:
                if not ending.Rank.failed:
                    ending.follow(fields[0].decode())
                return
            else:
                self._left[int(sender)] = time.monotonic()

    def _deliver(self, sender: int, topic: str, content: Any) -> None:
        with self._changed:
            if topic in self._handlers:
                self._handlers[topic](sender, content)
            else:
                self._mail.setdefault((topic, sender), collections.deque()).append(content)
                self._changed.notify_all()

    def subscribe(self, topic: str, handler: Callable[[int, Any], None]) -> None:
        """Hand a topic's messages to `handler(sender, content)`, those that have already come too."""
        with self._changed:
            self._handlers[topic] = handler
            for key in [key for key in self._mail if key[0] == topic]:
                for content in self._mail.pop(key):
                    handler(key[1], content)

    def _sign_off(self, *message: bytes) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            ending.Rank.announce = None
            witness.dismiss()
            with contextlib.suppress(OSError):
                connection.send(message)
            self._reader.join(5)  # until the hub has passed it on
            connection.close()

    def leave(self) -> None:
        """Tell the others that this rank has finished. What it does afterwards is no fault."""
        self._sign_off(_hub.LEFT)
