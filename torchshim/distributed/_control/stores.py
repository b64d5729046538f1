"""Key-value stores through which processes find each other."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import threading
import time
import weakref
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.distributed._control import agent_store
from torchshim.distributed._control.sockets import Connection, Listener
from torchshim.distributed._control.table import DONE, INVALID, Table
from torchshim.distributed._errors import DistNetworkError, DistStoreError, QueueEmptyError

_TIMEOUT = timedelta(seconds=300)
_OWN = "\0"  # the start of the keys that the stores keep for themselves


def _encoded(item: Any) -> bytes:
    if not isinstance(item, (str, bytes)):
        raise TypeError(f"a store's keys and values must be str or bytes, not {type(item).__name__}")
    return item.encode() if isinstance(item, str) else item


class Store:
    """The base of the stores. A subclass of your own must define `set`, `get`, `add` and `check`."""

    _timeout = _TIMEOUT

    def _run(self, command: Sequence[bytes], seconds: float) -> list[bytes]:
        raise NotImplementedError(f"{type(self).__name__} does not implement the operation {command[0].decode()!r}")

    def _key(self, key: str) -> bytes:
        return _encoded(key)

    def _ask(self, *command: bytes, seconds: float = 0) -> list[bytes] | None:
        status, *fields = self._run(command, seconds)
        if status == INVALID:
            raise DistStoreError(f"the store refused {command[0].decode()} on {command[1:2]}: {fields[0].decode()}")
        return fields if status == DONE else None

    def _await(self, *command: bytes, timeout: timedelta | None = None) -> list[bytes]:
        seconds = (self._timeout if timeout is None else timeout).total_seconds()
        fields = self._ask(*command, seconds=seconds or threading.TIMEOUT_MAX)
        if fields is None:
            raise DistStoreError(f"wait timeout after {seconds:g} s: nobody has set all of the keys "
                                 f"{[key.decode(errors='replace') for key in command[1:]]}")
        return fields

    @property
    def timeout(self) -> timedelta:
        """How long `get` and `wait` wait for a key. Zero means for ever."""
        return self._timeout

    def set_timeout(self, timeout: timedelta) -> None:
        """Change `timeout`."""
        if not isinstance(timeout, timedelta):
            raise TypeError(f"timeout must be a datetime.timedelta, not {type(timeout).__name__}")
        self._timeout = timeout

    def set(self, key: str, value: str | bytes) -> None:
        """Give a key a value."""
        self.multi_set([key], [value])

    def multi_set(self, keys: Sequence[str], values: Sequence[str | bytes]) -> None:
        """Give several keys a value each."""
        if len(keys) != len(values):
            raise RuntimeError(f"multi_set needs one value per key, but got {len(keys)} keys and {len(values)} values")
        self._ask(b"set", *(item for key, value in zip(keys, values) for item in (self._key(key), _encoded(value))))

    def get(self, key: str) -> bytes:
        """The value of a key, once it has one."""
        return self.multi_get([key])[0]

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        """The values of several keys, once all have one."""
        return self._await(b"get", *map(self._key, keys))

    def add(self, key: str, amount: int) -> int:
        """Add to a counter that starts at zero, and return its new value."""
        return int(self._await(b"add", self._key(key), b"%d" % amount)[0])

    def append(self, key: str, value: str | bytes) -> None:
        """Extend a key's value, which starts empty."""
        self._ask(b"append", self._key(key), _encoded(value))

    def compare_set(self, key: str, expected_value: str | bytes, desired_value: str | bytes) -> bytes:
        """Set a key if it holds `expected_value` (empty for a new key), and return what it holds afterwards."""
        return self._await(b"swap", self._key(key), _encoded(expected_value), _encoded(desired_value))[0]

    def check(self, keys: Sequence[str]) -> bool:
        """Whether all the keys exist."""
        return self._ask(b"check", *map(self._key, keys)) is not None

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        """Return once all the keys exist."""
        self._await(b"check", *map(self._key, keys), timeout=timeout)

    def delete_key(self, key: str) -> bool:
        """Remove a key, and say whether it was there."""
        return self._ask(b"delete", self._key(key)) is not None

    def list_keys(self) -> list[str]:
        """The keys that have a value."""
        prefix = self._key("")
        keys = [key[len(prefix):].decode() for key in self._await(b"keys") if key.startswith(prefix)]
        return [key for key in keys if not key.startswith(_OWN)]

    @constrained(differences="Counts the keys that you have set, without any that the store uses itself.")
    def num_keys(self) -> int:
        """How many keys have a value."""
        return len(self.list_keys())

    def queue_push(self, key: str, value: str | bytes) -> None:
        """Put a value at the end of a queue."""
        self._ask(b"push", self._key(key), _encoded(value))

    def queue_pop(self, key: str, block: bool = True) -> bytes:
        """Take the first value from a queue."""
        fields = self._await(b"pop", self._key(key)) if block else self._ask(b"pop", self._key(key))
        if fields is None:
            raise QueueEmptyError(f"the queue {key!r} is empty")
        return fields[0]

    def queue_len(self, key: str) -> int:
        """How many values a queue holds."""
        return int(self._await(b"length", self._key(key))[0])

    def has_extended_api(self) -> bool:
        """Whether `append`, `multi_get` and `multi_set` work."""
        return type(self)._run is not Store._run

    def clone(self) -> Store:
        """Another handle on the same contents, with its own timeout."""
        twin = copy.copy(self)
        twin.__dict__["_original"] = self  # whose end would remove the file or stop the server
        return twin


class HashStore(Store):
    """A store for the threads of one process."""

    def __init__(self) -> None:
        self._table = Table()

    def _run(self, command: Sequence[bytes], seconds: float) -> list[bytes]:
        return self._table.run(command, seconds)


class PrefixStore(Store):
    """The part of another store whose keys start with `prefix` and a slash."""

    def __init__(self, prefix: str, store: Store) -> None:
        if not isinstance(store, Store):
            raise ValueError(f"PrefixStore needs a Store to wrap, not {type(store).__name__}")
        self._prefix, self.underlying_store, self._timeout = prefix, store, store.timeout

    def _key(self, key: str) -> bytes:
        return self.underlying_store._key(f"{self._prefix}/{key}")

    def _run(self, command: Sequence[bytes], seconds: float) -> list[bytes]:
        return self.underlying_store._run(command, seconds)


class _Journal:
    """A file with one line for each command that changed the table. Each process replays it."""

    def __init__(self, path: str) -> None:
        self.path, self._table, self._position, self._lock = path, Table(), 0, threading.Lock()

    def run(self, command: Sequence[bytes]) -> list[bytes]:
        """Catch up with the file, and run a command."""
        import fcntl  # pylint: disable=import-outside-toplevel  # Windows lacks it
        with self._lock, open(self.path, "a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(self._position)
            try:
                for line in file:
                    self._table.run([field.encode("latin-1") for field in json.loads(line)])
            except (ValueError, TypeError, AttributeError):
                raise DistStoreError(f"{self.path} is not the file of a store; name a new or empty file") from None
            reply = self._table.run(command)
            if reply[0] == DONE and command[0] not in Table.READS:
                file.write(json.dumps([field.decode("latin-1") for field in command]).encode() + b"\n")
            self._position = file.tell()
        return reply

    def leave(self, users: int, pid: int) -> None:
        """The last of `users` to leave removes the file."""
        with contextlib.suppress(OSError, DistStoreError):
            if users > 0 and pid == os.getpid() and os.path.exists(self.path):
                if int(self.run([b"add", f"{_OWN}left".encode(), b"1"])[1]) >= users:
                    os.remove(self.path)


class FileStore(Store):
    """A store in a file that every process can reach. It is removed once `world_size` users have finished with it."""

    def __init__(self, file_name: str, world_size: int = -1) -> None:
        self.path = os.fspath(file_name)
        self._journal = _Journal(os.path.abspath(self.path))
        try:
            self._journal.run([b"keys"])
        except OSError as error:
            raise DistStoreError(f"could not open the store's file: {error}") from None
        weakref.finalize(self, self._journal.leave, world_size, os.getpid())

    def _run(self, command: Sequence[bytes], seconds: float) -> list[bytes]:
        deadline = time.monotonic() + seconds
        while (reply := self._journal.run(command))[0] not in (DONE, INVALID) and time.monotonic() < deadline:
            time.sleep(0.01)
        return reply


class _Server:
    """Serves a table for as long as a store refers to it."""

    shared: weakref.WeakValueDictionary[tuple[int, int], _Server] = weakref.WeakValueDictionary()

    def __init__(self, host: str, port: int) -> None:
        table = Table()

        def serve(connection: Connection) -> None:
            while True:
                seconds, *command = connection.receive()
                connection.send(table.run(command, float(seconds)))

        listener = Listener(host, port, serve)
        self.port = listener.port
        weakref.finalize(self, listener.close).atexit = False


def _to_pytorch(host: str, port: int, seconds: float) -> Connection:
    connection = Connection.to(host, port, seconds)
    connection.socket.settimeout(_TIMEOUT.total_seconds())
    agent_store.Client(connection.socket).greet()
    return connection


def _is_pytorchs(host: str, port: int, seconds: float) -> bool:
    """Whether the server is PyTorch's, which listens before any rank starts. Ours hangs up on that greeting."""
    try:
        _to_pytorch(host, port, seconds).close()
    except DistNetworkError:
        if seconds:
            raise
        return False
    except OSError:
        return False
    return True


@constrained(unsupported={"master_listen_fd": "The server opens its own socket."},
             ignored={"use_libuv": "There is one server, which behaves as either of PyTorch's."},
             differences=("The server listens on the address that `host_name` names, not on every interface.",
                          "It speaks a protocol of its own, so PyTorch's processes cannot connect. As a client it "
                          "also joins the store of PyTorch's `torchrun`."))
class TCPStore(Store):
    """A store that the process with `is_master` serves. With `port=0` it picks a free port."""

    def __init__(self, host_name: str, port: int, world_size: int | None = None, is_master: bool = False,
                 timeout: timedelta = _TIMEOUT, wait_for_workers: bool = True, multi_tenant: bool = False,
                 master_listen_fd: int | None = None, use_libuv: bool = True) -> None:
        del master_listen_fd, use_libuv
        if not 0 <= port < 65536:
            raise ValueError(f"port must be between 0 and 65535, but is {port}")
        self.set_timeout(timeout)
        self._of_agent = agent_store.is_announced(port) and _is_pytorchs(
            host_name, port, 0 if is_master else timeout.total_seconds())
        if is_master and not self._of_agent:
            self._server = (multi_tenant and _Server.shared.get((os.getpid(), port))) or _Server(host_name, port)
            port = self._server.port
            if multi_tenant:
                _Server.shared[os.getpid(), port] = self._server
        self.host, self.port = host_name, port
        self._idle = [self._connect(timeout.total_seconds())]
        self._addresses = self._idle[0].socket.getsockname()[0], self._idle[0].socket.getpeername()[0]
        count = self.add(f"{_OWN}users", 1)
        self.set(f"{_OWN}user {count}", "")
        if is_master and wait_for_workers and world_size is not None and world_size > 1:
            try:
                self.wait([f"{_OWN}user {world_size}"])
            except DistStoreError:
                raise DistStoreError(f"Timed out after {timeout.total_seconds():g} s waiting for clients: "
                                     f"{self.add(f'{_OWN}users', 0)} of {world_size} have connected") from None

    def _connect(self, seconds: float) -> Connection:
        return (_to_pytorch if self._of_agent else Connection.to)(self.host, self.port, seconds)

    def _connection(self) -> Connection:
        """A connection that no other thread is waiting on. A forked child finds the inherited ones closed."""
        with contextlib.suppress(IndexError):
            while True:
                connection = self._idle.pop()
                if connection.socket.fileno() >= 0:
                    return connection
        return self._connect(1)

    def _run(self, command: Sequence[bytes], seconds: float) -> list[bytes]:
        try:
            connection = self._connection()
            connection.socket.settimeout(min(seconds + max(self._timeout, _TIMEOUT).total_seconds(), 1e9))
            if self._of_agent:
                reply = agent_store.Client(connection.socket).run(command, seconds)
            else:
                connection.send([repr(seconds).encode(), *command])
                reply = connection.receive()
        except OSError as error:
            raise DistNetworkError(f"lost the connection to the store at {self.host}:{self.port}: {error}") from None
        self._idle.append(connection)
        return reply
