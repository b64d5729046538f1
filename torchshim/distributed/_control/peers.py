"""Direct connections between two ranks, made when they are first needed. The hub only tells where each listens."""

from __future__ import annotations

import contextlib
import json
import secrets
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from torchshim.distributed._control.sockets import Connection, Listener, NearbyListener
from torchshim.distributed._errors import DistNetworkError

if TYPE_CHECKING:
    from torchshim.distributed._control.job import Job

CONNECT_SECONDS = 300
_MAIL, _STREAM = b"mail", b"stream"
_WELCOME = b"!"

Handler = Callable[[int, Any, Any], None]  # of a sender, what JSON held, and bytes


class Peers:
    """This rank's door for the others, and its way to theirs."""

    def __init__(self, job: Job) -> None:
        self.handlers: dict[str, Handler] = {}  # by topic; all are set before `open`
        self._job, self._token = job, secrets.token_hex(16)
        self._listeners: list[Listener] = []
        self._doors: dict[int, list[Any]] = {}
        self._mail: dict[tuple[int, str], Connection] = {}
        self._connecting = threading.Lock()
        job.subscribe("door", self._doors.__setitem__)

    def open(self) -> None:
        """Begin to listen, and tell the others where."""
        job = self._job
        if others := [rank for rank in range(len(job.cards)) if rank != job.rank]:
            name = f"torchshim-{secrets.token_hex(16)}" if sys.platform == "linux" else ""
            self._listeners = [Listener(job.cards[job.rank].address, 0, self._serve)]
            self._listeners += [NearbyListener(name, 0, self._serve)] if name else []
            job.post(others, "door", [self._listeners[0].port, name, self._token])

    def _serve(self, connection: Connection) -> None:
        greeting = connection.receive()
        if len(greeting) != 4 or not secrets.compare_digest(greeting[0], self._token.encode()):
            return
        sender, name = int(greeting[2]), greeting[3].decode()
        connection.socket.sendall(_WELCOME)
        if greeting[1] == _STREAM:
            self._job.deliver(sender, f"stream {name}", connection.detach())
            return
        while True:
            content, data = connection.receive()
            self.handlers[name](sender, json.loads(content), data)

    def _connect(self, rank: int, kind: bytes, name: str) -> Connection:
        job, start = self._job, time.monotonic()
        own, theirs = job.cards[job.rank], job.cards[rank]
        while True:
            if rank in self._doors:
                port, nearby, token = self._doors[rank]
                with contextlib.suppress(OSError, DistNetworkError):  # it has gone, and the hub will say how
                    connection = (Connection.nearby(nearby) if nearby and (own.host, own.address) == (
                        theirs.host, theirs.address) else Connection.to(theirs.address, port, 2))
                    connection.send([token.encode(), kind, b"%d" % job.rank, name.encode()])
                    if connection.socket.recv(len(_WELCOME)):  # and no more, since raw bytes may follow
                        return connection
            job.check_waiting([rank], "a connection to it", start, CONNECT_SECONDS)
            time.sleep(0.005)

    def mail(self, rank: int, topic: str, content: Any, data: Any = b"") -> None:
        """Have a rank's handler called. Each topic has its own connection and thread, and keeps its order.

        A message to a rank that has gone is lost: whoever waits for its answer hears of that from the hub.
        """
        if (rank, topic) not in self._mail:
            with self._connecting:
                if (rank, topic) not in self._mail:
                    self._mail[rank, topic] = self._connect(rank, _MAIL, topic)
        with contextlib.suppress(OSError):
            self._mail[rank, topic].send([json.dumps(content).encode(), data])

    def stream(self, rank: int, name: str) -> socket.socket:
        """A connection for raw bytes. Both ranks ask for it by one name, and the lower one waits for the other."""
        if rank < self._job.rank:
            return self._connect(rank, _STREAM, name).detach()
        return self._job.collect([rank], f"stream {name}", "a connection from it", CONNECT_SECONDS)[0]

    def close(self) -> None:
        """Stop listening and sending."""
        for listener in self._listeners:
            listener.close()
        for connection in list(self._mail.values()):
            connection.close()
