"""Pairing sends with receives.

The sender mails an offer. The receiver matches it with its oldest fitting receive, and answers. A short message travels
with its offer. For a long one, both then queue the transfer on the lane for that pair and direction, in the order of
the answers, so no order of calls can deadlock a lane.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from typing import Any, NamedTuple

import numpy as np

from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d import buffers
from torchshim.distributed._c10d.backends import open_transport
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.work import Work, Worker, settle
from torchshim.distributed._control.job import Job
from torchshim.distributed._control.peers import CONNECT_SECONDS
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed._transport.base import BYTE, aligned

_SHORT_BYTES = 1 << 18


class _Offer(NamedTuple):
    sender: int
    number: int
    channel: str  # the group and the tag
    transport: str
    form: list[Any]  # what must be equal on both sides
    text: str
    data: bytes  # those of a short message


def _form(tensor: Tensor) -> list[Any]:
    return [tensor.dtype._name, buffers.squeezed(tensor)]


class _Transfer(Work):
    """A send or a receive. `peers` are the ranks that could complete it."""

    def __init__(self, matcher: Matcher, group: ProcessGroup, peers: list[int], outputs: list[Tensor],
                 what: str) -> None:
        super().__init__(outputs, what)
        self.matcher, self.group, self.peers = matcher, group, peers
        # Taken here, since the heap of another thread gives large blocks back, and faults them in anew each time.
        self.room = aligned(outputs[0]._layout.spec.nbytes, BYTE) if outputs else buffers.NOTHING

    def _check_waiting(self, start: float) -> None:
        job = self.group._job
        with self.matcher.lock:
            if self._outcome.running() or self._outcome.done():
                return
            try:
                job.check_waiting([rank for rank in self.peers if not job.has_left(rank)] or self.peers, self._what,
                                  start, self.group._seconds)
            except DistBackendError:
                if self.matcher.receives.pop(self, None):  # it must not swallow a later message
                    self._outcome.set_exception(DistBackendError(f"{self._what} was given up"))
                raise


_Arrival = tuple[_Transfer, bytes]


def _deliver(arrived: _Arrival | None) -> None:
    """Finish the receive of a short message."""
    if arrived is not None:
        transfer, data = arrived
        transfer.room[:] = np.frombuffer(data, BYTE)
        settle(transfer._outcome, lambda: buffers.write(transfer._outputs[0], transfer.room))


class _Lane:
    """The transfers from one rank to another."""

    def __init__(self, job: Job, transport: str, sender: int, receiver: int) -> None:
        self._transport = open_transport(transport, job, [sender, receiver], f"{transport} from {sender} to {receiver}")
        self._worker, self._connected = Worker(), False

    def submit(self, data: np.ndarray, transfer: _Transfer) -> None:
        """Queue a transfer. On the receiving side `data` is the room for it."""

        def move() -> list[np.ndarray]:
            if not self._connected:
                self._transport.agree("the first message", CONNECT_SECONDS)
                self._connected = True
            return [self._transport.fill(data, 0)]

        transfer._start(self._worker, move)

    def close(self) -> None:
        """Finish the queued transfers, and free the transport."""
        self._worker.close()
        self._transport.close()


class Matcher:
    """The sends and receives of this rank that are under way."""

    def __init__(self, job: Job) -> None:
        self.lock = threading.RLock()
        self.receives: dict[_Transfer, str] = {}  # with their channels, oldest first
        self._job = job
        self._numbers = itertools.count()
        self._sends: dict[int, tuple[_Transfer, str, np.ndarray]] = {}
        self._offers: list[_Offer] = []
        self._lanes: dict[tuple[str, int, int], _Lane] = {}
        job.peers.handlers.update(offer=self._on_offer, answer=self._on_answer)

    def send(self, tensor: Tensor, group: ProcessGroup, receiver: int, tag: int) -> Work:
        """Start a send to a rank of the job."""
        text, transport = buffers.describe(tensor), group._kinds["cpu"]
        transfer = _Transfer(self, group, [receiver], [], f"send of {text} to rank {receiver} with tag {tag}")
        number = next(self._numbers)
        data = buffers.read(tensor).view(BYTE)
        self._sends[number] = transfer, transport, data
        self._job.peers.mail(receiver, "offer", [number, f"{group._key} {tag}", transport, _form(tensor), text],
                             data if data.size <= _SHORT_BYTES else b"")
        return transfer

    def receive(self, tensor: Tensor, group: ProcessGroup, sender: int | None, tag: int) -> Work:
        """Start a receive from a rank of the job, or from any of the group."""
        peers = [rank for rank in group._ranks if rank != self._job.rank] if sender is None else [sender]
        source = "any rank" if sender is None else f"rank {sender}"
        transfer = _Transfer(self, group, peers, [tensor],
                             f"recv of {buffers.describe(tensor)} from {source} with tag {tag}")
        with self.lock:
            self.receives[transfer] = f"{group._key} {tag}"
            arrived = self._match()
        _deliver(arrived)
        return transfer

    def _on_offer(self, sender: int, content: list[Any], data: bytes) -> None:
        with self.lock:
            self._offers.append(_Offer._make([sender, *content, data]))
            arrived = self._match()
        _deliver(arrived)

    def _match(self) -> _Arrival | None:
        """Only the newest offer or receive can have made a pair, so there is at most one."""
        for offer, (transfer, channel) in itertools.product(self._offers, self.receives.items()):
            if offer.channel == channel and offer.sender in transfer.peers:
                self._offers.remove(offer)
                del self.receives[transfer]
                return self._accept(offer, transfer)
        return None

    def _accept(self, offer: _Offer, transfer: _Transfer) -> _Arrival | None:
        (tensor,), rank, complaint = transfer._outputs, self._job.rank, ""
        if offer.form != _form(tensor):
            complaint = (f"ranks disagree on a message, so no data was moved. rank {offer.sender} sends {offer.text}; "
                         f"rank {rank} receives {buffers.describe(tensor)}")
        with contextlib.suppress(DistBackendError):  # the sender has gone, which the lane or the hub will tell
            self._job.peers.mail(offer.sender, "answer", [offer.number, complaint])
        if complaint:
            transfer._outcome.set_exception(DistBackendError(complaint))
            return None
        transfer._source, size = transfer.group._ranks.index(offer.sender), tensor._layout.spec.nbytes
        if size > _SHORT_BYTES:
            self._lane(offer.transport, offer.sender, rank).submit(transfer.room, transfer)
            return None
        transfer._outcome.set_running_or_notify_cancel()
        return transfer, offer.data

    def _on_answer(self, receiver: int, content: list[Any], _: bytes) -> None:
        """It takes no lock, since the thread that holds it may be waiting for room to send an answer of its own."""
        (transfer, transport, data), complaint = self._sends[content[0]], content[1]
        if complaint:
            transfer._outcome.set_exception(DistBackendError(complaint))
        elif data.size > _SHORT_BYTES:
            self._lane(transport, self._job.rank, receiver).submit(data, transfer)
        else:
            transfer._outcome.set_result(None)
        del self._sends[content[0]]

    def _lane(self, transport: str, sender: int, receiver: int) -> _Lane:
        if (transport, sender, receiver) not in self._lanes:
            self._lanes[transport, sender, receiver] = _Lane(self._job, transport, sender, receiver)
        return self._lanes[transport, sender, receiver]

    def close(self) -> None:
        """Finish the sends that nobody waited for, and stop the lanes."""
        with self.lock:
            self.receives.clear()
            sends = [entry[0] for entry in list(self._sends.values())]
        try:
            for transfer in sends:
                transfer.wait()
        finally:
            for lane in list(self._lanes.values()):
                lane.close()
