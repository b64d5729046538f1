"""The `tcp` transport: host buffers over a connection for each pair of ranks, moved by the calling thread.

Within a Linux host, the connection is a Unix socket.
"""

from __future__ import annotations

import select
import socket
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from torchshim.distributed._control.job import Job
from torchshim.distributed._transport.base import Buffers, Check, Transport

_SPIN_SECONDS = 0.0003  # being woken takes longer than a short message does
_CHECK_MILLISECONDS = 20


class TcpTransport(Transport):
    """Collectives on connections of the group's own."""

    def __init__(self, job: Job, ranks: Sequence[int], name: str) -> None:
        super().__init__(job, ranks, name)
        self._sockets: dict[int, socket.socket] = {}
        self._lost: set[int] = set()  # their ranks count as absent, until the hub or the timeout says more

    def _connect(self, serial: int) -> None:
        self._reach([self._above, *self._below])

    def _reach(self, indices: Sequence[int]) -> None:
        for index in sorted(set(indices).difference(self._sockets), key=self.ranks.__getitem__):
            self._sockets[index] = self.job.peers.stream(self.ranks[index], self.name)
            self._sockets[index].setblocking(False)

    def _swap(self, sends: Buffers, receives: Buffers, check: Check) -> None:
        leaving = {index: memoryview(buffer) for index, buffer in sends}
        arriving = {index: memoryview(buffer) for index, buffer in receives}
        if len(self._sockets) < len(self.others):
            self._reach([*leaving, *arriving])
        since = time.monotonic()
        while leaving or arriving:
            if self._advance(leaving, socket.socket.send) | self._advance(arriving, socket.socket.recv_into):
                since = time.monotonic()
            elif time.monotonic() - since > _SPIN_SECONDS or threading.current_thread() is not threading.main_thread():
                poll = select.poll()
                for index in {*leaving, *arriving} - self._lost:
                    poll.register(self._sockets[index],
                                  select.POLLOUT * (index in leaving) | select.POLLIN * (index in arriving))
                if not poll.poll(_CHECK_MILLISECONDS):
                    check(sorted({*leaving, *arriving}), since)

    def _advance(self, views: dict[int, memoryview], move: Callable[[socket.socket, Any], int]) -> bool:
        """Move what can be moved at once, and say whether that was anything."""
        moved = False
        for index, view in list(views.items()):
            try:
                count = move(self._sockets[index], view)
            except BlockingIOError:
                continue
            except (ConnectionError, TimeoutError):
                count = 0
            if not count:
                self._lost.add(index)
                continue
            moved = True
            if count < len(view):
                views[index] = view[count:]
            else:
                del views[index]
        return moved

    def close(self) -> None:
        for connected in self._sockets.values():
            connected.close()
