"""A client of the store that PyTorch's own `torchrun` serves to its ranks.

A request is one byte and its fields. Numbers are little-endian and 8 bytes wide, a text follows its length, a list its
count, and every key starts with a slash.
"""

from __future__ import annotations

import enum
import os
import socket
import struct
import time
from collections.abc import Sequence

from torchshim.distributed._control.table import DONE, MISSING

_GREETING = struct.pack("<I", 0x3C85F7CE)
_YES = b"\0"


class _Request(enum.IntEnum):
    GREET = 0
    SWAP = 2
    ADD = 4
    CHECK = 5
    WAIT = 6
    DELETE = 8
    APPEND = 9
    GET = 10
    SET = 11
    CANCEL = 12
    PING = 13
    PUSH = 14
    POP = 15
    LENGTH = 16
    KEYS = 17


def is_announced(port: int) -> bool:
    """Whether PyTorch's launcher says that it serves this port. The script may have changed MASTER_PORT since."""
    return os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and os.environ.get("MASTER_PORT") == str(port)


def _number(value: int) -> bytes:
    return struct.pack("<q", value)


def _text(value: bytes) -> bytes:
    return _number(len(value)) + value


def _key(key: bytes) -> bytes:
    return _text(b"/" + key)


def _keys(keys: Sequence[bytes]) -> bytes:
    return _number(len(keys)) + b"".join(map(_key, keys))


class Client:
    """Runs the commands of `Table` over a connection to that store. Any OSError leaves the connection unusable."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected

    def greet(self) -> None:
        """Open a new connection. It raises OSError if the server is another."""
        self._send(_Request.GREET, _GREETING)
        self._settle()

    def _send(self, request: _Request, *fields: bytes) -> None:
        self._socket.sendall(b"".join([bytes([request]), *fields]))

    def _read(self, size: int) -> bytes:
        found = bytearray()
        while len(found) < size:
            if not (part := self._socket.recv(min(size - len(found), 1 << 20))):
                raise ConnectionError("the other side closed the connection")
            found += part
        return bytes(found)

    def _read_number(self) -> int:
        return struct.unpack("<q", self._read(8))[0]

    def _read_text(self) -> bytes:
        return self._read(self._read_number())

    def _settle(self) -> list[bytes]:
        """Return once the server has dealt with the requests that have no reply."""
        self._send(_Request.PING, b"tsh1")
        if self._read(4) != b"tsh1":
            raise ConnectionError("the other side is not PyTorch's store")
        return [DONE]

    def _has(self, keys: Sequence[bytes], seconds: float) -> bool:
        self._send(_Request.CHECK, _keys(keys))
        if (found := self._read(1) == _YES) or seconds <= 0:
            return found
        self._send(_Request.WAIT, _keys(keys))
        usual = self._socket.gettimeout()
        self._socket.settimeout(min(seconds, 1e9))
        try:
            return self._read(1) == _YES
        except TimeoutError:
            self._socket.settimeout(usual)
            self._send(_Request.CANCEL)
            if found := self._read(1) == _YES:  # they came just now, and the reply to the cancellation follows
                self._read(1)
            return found
        finally:
            self._socket.settimeout(usual)

    def run(self, command: Sequence[bytes], seconds: float) -> list[bytes]:
        """As `Table.run`."""
        name, *fields = command
        if name in (b"check", b"get") and not self._has(fields, seconds):
            return [MISSING]
        return self._pop(fields[0], seconds) if name == b"pop" else getattr(self, f"_do_{name.decode()}")(*fields)

    def _pop(self, key: bytes, seconds: float) -> list[bytes]:
        deadline = time.monotonic() + seconds
        while self._has([key], deadline - time.monotonic()):
            self._send(_Request.POP, _key(key))
            if self._read_number():
                return [DONE, self._read_text()]
            if time.monotonic() > deadline:
                break
        return [MISSING]

    def _do_check(self, *_: bytes) -> list[bytes]:
        return [DONE]

    def _do_get(self, *keys: bytes) -> list[bytes]:
        self._send(_Request.GET, _keys(keys))
        return [DONE, *(self._read_text() for _ in keys)]

    def _do_set(self, *pairs: bytes) -> list[bytes]:
        self._send(_Request.SET, _number(len(pairs) // 2),
                   *(_key(key) + _text(value) for key, value in zip(pairs[::2], pairs[1::2])))
        return self._settle()

    def _do_add(self, key: bytes, amount: bytes) -> list[bytes]:
        self._send(_Request.ADD, _key(key), _number(int(amount)))
        return [DONE, b"%d" % self._read_number()]

    def _do_append(self, key: bytes, value: bytes) -> list[bytes]:
        self._send(_Request.APPEND, _key(key), _text(value))
        return self._settle()

    def _do_swap(self, key: bytes, expected: bytes, desired: bytes) -> list[bytes]:
        self._send(_Request.SWAP, _key(key), _text(expected), _text(desired))
        return [DONE, self._read_text()]

    def _do_delete(self, key: bytes) -> list[bytes]:
        self._send(_Request.DELETE, _key(key))
        return [DONE if self._read_number() else MISSING]

    def _do_keys(self) -> list[bytes]:
        self._send(_Request.KEYS)
        keys = [self._read_text() for _ in range(self._read_number())]
        return [DONE, *(key[1:] for key in keys if key.startswith(b"/"))]

    def _do_push(self, key: bytes, value: bytes) -> list[bytes]:
        self._send(_Request.PUSH, _key(key), _text(value))
        return self._settle()

    def _do_length(self, key: bytes) -> list[bytes]:
        self._send(_Request.LENGTH, _key(key))
        return [DONE, b"%d" % self._read_number()]
