"""The relay for a job's control messages, which rank 0 runs. Neither tensors nor a steady step pass through it.

Each rank holds one connection to it, so it also learns at once when a rank dies, and tells the others.
"""

from __future__ import annotations

import contextlib
import secrets
import threading
from collections.abc import Iterable

from torchshim.distributed._control.sockets import Connection, Listener

POST, READY, LEFT, FAILED = b"post", b"ready", b"left", b"failed"


def death_of(rank: int) -> str:
    """What is known of a rank whose connection broke."""
    return f"rank {rank} was killed, crashed or lost its connection"


class Hub:
    """Passes messages among `size` ranks, until all have left."""

    def __init__(self, host: str, size: int) -> None:
        self.token = secrets.token_hex(16)
        self.finished = threading.Event()
        self._all_told = threading.Event()
        self._size = size
        self._ranks: dict[int, Connection] = {}
        self._lock = threading.Lock()
        self._listener = Listener(host, 0, self._serve)
        self.port = self._listener.port

    def _tell(self, ranks: Iterable[int], *message: bytes) -> None:
        for rank in list(ranks):
            with contextlib.suppress(OSError, KeyError):
                self._ranks[rank].send(message)

    def _serve(self, connection: Connection) -> None:
        greeting = connection.receive()
        if len(greeting) != 2 or not secrets.compare_digest(greeting[0], self.token.encode()):
            return
        rank = int(greeting[1])
        with self._lock:
            self._ranks[rank] = connection
            if len(self._ranks) == self._size:
                self._listener.close()
                self._tell(self._ranks, READY, b"0")
                self._all_told.set()
        try:
            while (message := connection.receive())[0] != LEFT:
                self._all_told.wait()  # or a quick rank's first message could reach another ahead of READY
                if message[0] == POST:
                    self._tell(map(int, message[1].split()), POST, greeting[1], *message[2:])
                else:
                    self._tell_all(rank, *message)
        except OSError:
            self._tell_all(rank, FAILED, death_of(rank).encode())
        self._tell_all(rank, LEFT)

    def _tell_all(self, sender: int, kind: bytes, *fields: bytes) -> None:
        with self._lock:
            # Rank 0 and the sender last: either may end as soon as it hears this, and rank 0 takes us with it.
            self._tell(sorted(self._ranks, key=lambda other: (other == 0, other == sender)), kind, b"%d" % sender,
                       *fields)
            if kind == LEFT:
                del self._ranks[sender]
            if not self._ranks or kind == FAILED:
                self.finished.set()
