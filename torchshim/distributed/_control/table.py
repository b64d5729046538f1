"""The contents of a store, and the commands on them. Every kind of store runs these same commands."""

from __future__ import annotations

import collections
import threading
from collections.abc import Sequence

# A reply starts with one of these. A command that finds a key missing has changed nothing, and can be tried again.
DONE, MISSING, INVALID = b"done", b"missing", b"invalid"


class Table:
    """Keys with their values, and queues."""

    READS = (b"get", b"check", b"keys", b"length")

    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._queues: dict[bytes, collections.deque[bytes]] = collections.defaultdict(collections.deque)
        self._changed = threading.Condition()

    def run(self, command: Sequence[bytes], seconds: float = 0) -> list[bytes]:
        """The reply to a command, after waiting that long for missing keys."""
        reply: list[bytes] = []

        def attempt() -> bool:
            try:
                reply[:] = [DONE, *getattr(self, f"_do_{command[0].decode()}")(*command[1:])]
            except LookupError:
                reply[:] = [MISSING]
            except (ValueError, TypeError, AttributeError) as error:
                reply[:] = [INVALID, str(error).encode()]
            return reply[0] != MISSING

        with self._changed:
            if self._changed.wait_for(attempt, min(seconds, threading.TIMEOUT_MAX)) and command[0] not in self.READS:
                self._changed.notify_all()
        return reply

    def _do_set(self, *pairs: bytes) -> list[bytes]:
        self._values.update(zip(pairs[::2], pairs[1::2]))
        return []

    def _do_get(self, *keys: bytes) -> list[bytes]:
        return [self._values[key] for key in keys]

    def _do_check(self, *keys: bytes) -> list[bytes]:
        if not all(key in self._values or self._queues.get(key) for key in keys):
            raise LookupError
        return []

    def _do_add(self, key: bytes, amount: bytes) -> list[bytes]:
        self._values[key] = b"%d" % (int(self._values.get(key, b"0")) + int(amount))
        return [self._values[key]]

    def _do_append(self, key: bytes, value: bytes) -> list[bytes]:
        return self._do_set(key, self._values.get(key, b"") + value)

    def _do_swap(self, key: bytes, expected: bytes, desired: bytes) -> list[bytes]:
        if self._values.get(key, b"") == expected:
            self._values[key] = desired
        return [self._values.get(key, expected)]

    def _do_delete(self, key: bytes) -> list[bytes]:
        return [self._values.pop(key)]

    def _do_keys(self) -> list[bytes]:
        return list(self._values)

    def _do_push(self, key: bytes, value: bytes) -> list[bytes]:
        self._queues[key].append(value)
        return []

    def _do_pop(self, key: bytes) -> list[bytes]:
        return [self._queues[key].popleft()]

    def _do_length(self, key: bytes) -> list[bytes]:
        return [b"%d" % len(self._queues.get(key, ()))]
