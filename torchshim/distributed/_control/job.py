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
from torchshim.distributed._control import hub
from torchshim.distributed._control.deadlocks import Waits
from torchshim.distributed._control.peers import Peers
from torchshim.distributed._control.sockets import Connection, background
from torchshim.distributed._errors import DistBackendError, name_ranks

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
        self._finished = {rank}  # the ranks that have nothing more to save
        self._active = connection is not None
        self._announced = threading.Event()
        self._mail: dict[tuple[str, int], collections.deque[Any]] = {}
        self._changed = threading.Condition()
        self._connection = connection
        self.waits = Waits(rank, lambda news: self._tell_others("waits", news))
        self.peers = Peers(self)
        self.arrivals: dict[tuple[str, int], int] = {}  # the round in which a rank last said it waits, by transport
        self.subscribe("arrived", lambda sender, news: self.arrivals.update({(news[0], sender): news[1]}))
        self.subscribe("waits", self.waits.hear)
        self.subscribe("leaving", lambda sender, _: self._note_left(sender))
        self.subscribe("finished", lambda sender, _: self._finished.add(sender))
        if connection is not None:
            ending.watch(rank)
            ending.Rank.link = self
            self._reader = background(self._read, connection)
            if ending.Rank.under_mpirun:
                witness.call(rank)

    def post(self, ranks: Sequence[int], topic: str, content: Any) -> None:
        """Send something that JSON can hold. Messages from one rank to another keep their order."""
        if not self._active:
            raise DistBackendError("this process has left the job; call init_process_group again")
        self._post(ranks, topic, content)

    def _post(self, ranks: Sequence[int], topic: str, content: Any) -> None:
        self._send(hub.POST, " ".join(map(str, ranks)).encode(), json.dumps([topic, content]).encode())

    def _tell_others(self, topic: str, content: Any = None) -> None:
        self._post([rank for rank in range(len(self.cards)) if rank != self.rank], topic, content)

    def _send(self, *message: bytes) -> None:
        if (connection := self._connection) is not None:
            with contextlib.suppress(OSError):  # the reader learns of it too, and ends every wait
                connection.send(message)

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

    def check_failures(self, what: str) -> None:
        """Raise if the job is ending because another rank has failed."""
        if cause := ending.reason_to_stop_waiting():
            raise DistBackendError(f"rank {self.rank} cannot finish {what}, because {cause}")

    def check_waiting(self, absent: list[int], what: str, start: float, seconds: float) -> None:
        """Raise if it is no use waiting longer for these ranks."""
        self.check_failures(what)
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
                if self._connection is not None:
                    self._finished.add(0)
                    self._announced.set()
                    ending.follow(hub.death_of(0))
                return
            if kind == hub.POST:
                self.deliver(int(sender), *json.loads(fields[0]))
            elif int(sender) == self.rank:
                self._announced.set()
                if kind == hub.LEFT:
                    return
            elif kind == hub.LEFT:
                self._note_left(int(sender))
                self._finished.add(int(sender))
            elif self._connection is not None:
                ending.follow(fields[0].decode())

    def _note_left(self, rank: int) -> None:
        self._left.setdefault(rank, time.monotonic())

    def deliver(self, sender: int, topic: str, content: Any) -> None:
        """Take in a message."""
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

    def announce(self, cause: str) -> None:
        """Tell the others that this rank has failed."""
        self._send(hub.FAILED, cause.encode(errors="replace"))
        self._announced.wait(5)  # until the hub has passed it on

    def wait_for_others(self) -> None:
        """After a failure: tell the others that this rank has cleaned up, and wait until they all have."""
        self._tell_others("finished")
        while len(self._finished) < len(self.cards):
            time.sleep(0.02)

    def withdraw(self) -> None:
        """Take part in nothing more, but stay in touch: the exception that is being handled may yet end the job."""
        self._active = False
        self._tell_others("leaving")

    def leave(self) -> None:
        """Tell the others that this rank has finished. What it does afterwards is no fault."""
        connection, self._connection, self._active = self._connection, None, False
        self.peers.close()
        if connection is not None:
            ending.Rank.link = None
            witness.dismiss()
            with contextlib.suppress(OSError):
                connection.send([hub.LEFT])
            self._reader.join(5)  # until the hub has passed it on
            connection.close()
