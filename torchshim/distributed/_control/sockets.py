"""Framed messages over TCP, for the stores and for the control messages between ranks."""

from __future__ import annotations

import contextlib
import socket
import struct
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from torchshim._ranks import forking
from torchshim.distributed._errors import DistNetworkError

_MAGIC = b"tsh1"
_CHUNK_BYTES = 1 << 16
_open: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_inherited() -> None:
    """A forked worker that kept our sockets open would hide our death from the other ranks."""
    for item in list(_open):
        item.close()


forking.in_each_child(_close_inherited)


def background(function: Callable[..., None], *arguments: Any) -> threading.Thread:
    """Run a function in a thread that does not keep the process alive."""
    thread = threading.Thread(target=function, args=arguments, name="torchshim.distributed", daemon=True)
    thread.start()
    return thread


class Connection:
    """One end of a connection. A message is a list of byte strings; any thread may send, and one may receive."""

    def __init__(self, connected: socket.socket) -> None:
        connected.settimeout(None)
        if connected.family in (socket.AF_INET, socket.AF_INET6):
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.socket = connected
        self._sending = threading.Lock()
        self._unread = bytearray()
        _open.add(connected)
        self._closer = weakref.finalize(self, connected.close)
        self._closer.atexit = False

    @classmethod
    def to(cls, host: str, port: int, seconds: float) -> Connection:
        """Connect, trying again until the other side listens."""
        deadline = time.monotonic() + seconds
        while True:
            try:
                connected = socket.create_connection((host, port), max(0.1, deadline - time.monotonic()))
                # While nobody listens, TCP may connect a socket to itself.
                if connected.getsockname() != connected.getpeername():
                    return cls(connected)
                connected.close()
            except OSError as error:
                if time.monotonic() > deadline or isinstance(error, socket.gaierror):
                    raise DistNetworkError(f"could not connect to {host}:{port} in {seconds:g} s: {error}") from None
            time.sleep(0.02)

    @classmethod
    def nearby(cls, name: str) -> Connection:
        """Connect to a `NearbyListener`. Raises OSError if there is none."""
        connection = cls(socket.socket(socket.AF_UNIX))
        connection.socket.connect(f"\0{name}")
        return connection

    def send(self, fields: Sequence[Any]) -> None:
        """Send a message, whose fields are bytes or views of bytes."""
        head = struct.pack(f"<4sI{len(fields)}Q", _MAGIC, len(fields), *map(len, fields))
        with self._sending:
            self.socket.sendall(b"".join([head, *fields]))

    def receive(self) -> list[bytes]:
        """The next message. Raises OSError once the other side has gone."""
        magic, count = struct.unpack("<4sI", self._read(8))
        if magic != _MAGIC:
            raise ConnectionError("the other side is not torchshim")
        return [self._read(size) for size in struct.unpack(f"<{count}Q", self._read(8 * count))]

    def _read(self, size: int) -> bytes:
        if size - len(self._unread) > _CHUNK_BYTES:
            start, self._unread = bytes(self._unread), bytearray()
            rest = self.socket.recv(size - len(start), socket.MSG_WAITALL)
            if len(start) + len(rest) == size:
                return start + rest
            self._unread += start + rest
        while len(self._unread) < size:
            part = self.socket.recv(_CHUNK_BYTES)
            if not part:
                raise ConnectionError("the other side closed the connection")
            self._unread += part
        result = bytes(self._unread[:size])
        del self._unread[:size]
        return result

    def detach(self) -> socket.socket:
        """The socket, which is from now on the caller's to close. Every message must have been received."""
        self._closer.detach()
        return self.socket

    def close(self) -> None:
        """Close the connection, which also wakes a thread that is receiving."""
        if self._closer.alive:
            with contextlib.suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)
            self._closer()


class Listener:
    """Listens on one address, and calls `serve(connection)` in a thread for each client."""

    def __init__(self, host: str, port: int, serve: Callable[[Connection], None]) -> None:
        self.port = port
        self._socket = self._listen(host, port)
        _open.add(self._socket)
        self._thread = background(self._accept, serve)

    def _listen(self, host: str, port: int) -> socket.socket:
        try:
            # IPv4 first: "localhost" may also mean ::1, which containers often lack.
            family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM), key=lambda item: item[0])
            server = socket.create_server(address, family=family, backlog=1024)
        except OSError as error:
            raise DistNetworkError(f"could not listen on {host}:{port}: {error}. The address must be one of this "
                                   "host's, and the port (MASTER_PORT) must be free.") from None
        self.port = server.getsockname()[1]
        return server

    def _accept(self, serve: Callable[[Connection], None]) -> None:
        with contextlib.suppress(OSError):
            while True:
                background(self._serve, serve, Connection(self._socket.accept()[0]))

    @staticmethod
    def _serve(serve: Callable[[Connection], None], connection: Connection) -> None:
        with contextlib.suppress(OSError), contextlib.closing(connection):
            serve(connection)

    def close(self) -> None:
        """Take no more clients, and free the port."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
            if self._thread is not threading.current_thread():
                self._thread.join(1)
        self._socket.close()


class NearbyListener(Listener):
    """Listens on a name among Linux's abstract Unix sockets, which move bytes in half the time that loopback takes."""

    def _listen(self, host: str, port: int) -> socket.socket:
        return socket.create_server(f"\0{host}", family=socket.AF_UNIX, backlog=1024)  # type: ignore[arg-type]
