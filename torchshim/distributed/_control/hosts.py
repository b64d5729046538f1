"""How the launchers of a job's hosts meet, share out the ranks, and hear of each other's failures.

Host 0 keeps a connection to each of the others. All of it runs in the launcher's one thread, which forks the ranks.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import socket
import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

from torchshim._ranks import ending, environment
from torchshim.distributed._errors import DistNetworkError

_PAUSE, _NOTICE_SECONDS = 0.02, 5


class Share(NamedTuple):
    """A host's part in one attempt at a job."""

    node: int
    first_rank: int
    world_size: int
    address: str
    port: int
    run_id: str


class _Card(NamedTuple):
    """What a launcher was told, and its host's name."""

    host: str
    run_id: str
    nodes: int
    node: int | None
    ranks: int


class _Line:
    """A connection that carries a JSON list per line of text, and is read without waiting."""

    def __init__(self, connected: socket.socket, host: str = "") -> None:
        connected.setblocking(False)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):  # else a host without power would go unnoticed for two hours
            connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 30)
        self.socket, self.host, self.ended, self._unread = connected, host, False, b""

    def send(self, *message: Any) -> None:
        """Send a message. It is the reader that finds the connection lost."""
        with contextlib.suppress(OSError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> list[Any]:
        """The next message, or an empty list. Raises OSError once the other side has gone, or if it is no launcher."""
        while b"\n" not in self._unread:
            try:
                part = self.socket.recv(4096)
            except BlockingIOError:
                return []
            if not part or len(self._unread) > 1 << 16:
                raise ConnectionError("the other side closed the connection")
            self._unread += part
        line, _, self._unread = self._unread.partition(b"\n")
        with contextlib.suppress(ValueError):
            if isinstance(message := json.loads(line), list):
                return message
        raise ConnectionError("the other side is not torchshim's launcher")


class Hosts:
    """This launcher's link to the others. A job on one host opens no socket."""

    def __init__(self, options: argparse.Namespace, ranks: int, interrupted: Callable[[], object]) -> None:
        self._options, self._interrupted = options, interrupted
        self._numbered = options.rdzv_backend == "c10d"
        self._card = _Card(socket.gethostname(), options.rdzv_id, options.nnodes, options.node_rank, ranks)
        self._run_id = options.rdzv_id or uuid.uuid4().hex
        self._lines: list[_Line] = []  # on host 0, in the order of the others' numbers
        self._counts = [ranks] if options.nnodes == 1 else []  # the hosts' numbers of ranks, known on host 0
        self.failure = ""  # of any host, in this attempt
        self.lost = False  # whether a launcher has gone, so that there is no further attempt

    def close(self) -> None:
        """Hang up."""
        for line in self._lines:
            line.socket.close()

    def _go_on(self) -> bool:
        time.sleep(_PAUSE)
        return not self._interrupted()

    def _meet(self) -> Share | None:
        """Serve the others or join host 0. The latter gives the first share."""
        options, start, trouble, told = self._options, time.monotonic(), "", False
        place = f"{options.master_addr}:{options.master_port}"

        def patient(lack: str) -> bool:
            nonlocal told
            if (waited := time.monotonic() - start) > options.join_timeout:
                raise DistNetworkError(f"the hosts did not meet at {place} within {options.join_timeout:g} s: {lack}. "
                                       "--rdzv-conf join_timeout=SECONDS sets that time.")
            if waited > _NOTICE_SECONDS and not told:
                told = True
                ending.say(f"waiting for the hosts to meet at {place}: {lack}")
            return self._go_on()

        while True:
            if listener := self._listen():
                with listener:
                    self._gather(listener, patient)
                return None
            try:
                return self._join(patient)
            except OSError as error:  # host 0 may be late, and its name too
                trouble = f"host 0 does not answer ({error})"
            if not patient(trouble):
                return None

    def _listen(self) -> socket.socket | None:
        """The meeting place, if this is host 0. Under c10d that is the first launcher that can open it."""
        options = self._options
        chosen = options.rdzv_conf.get("is_host") if self._numbered else not options.node_rank
        if chosen is False:
            return None
        for everywhere in (False, True):
            try:
                host = "0.0.0.0" if everywhere else environment.serving_address(options.master_addr)
                family, *_, address = min(socket.getaddrinfo(host, options.master_port, type=socket.SOCK_STREAM),
                                          key=lambda item: item[0])
                return socket.create_server(address, family=family, backlog=1024)
            except OSError as error:
                if chosen is None:
                    return None
                if everywhere or not self._numbered:  # is_host is for an endpoint that is only forwarded here
                    raise DistNetworkError(f"host 0 could not listen on {options.master_addr}:{options.master_port}: "
                                           f"{error}. The port must be free, and the address one of this host's; every "
                                           "other host needs a --node-rank of its own.") from None
        return None

    def _join(self, patient: Callable[[str], bool]) -> Share | None:
        with contextlib.ExitStack() as undo:
            connected = undo.enter_context(socket.create_connection(
                (self._options.master_addr, self._options.master_port), 2))
            if connected.getsockname() == connected.getpeername():  # as TCP may do while nobody listens
                raise ConnectionRefusedError("nobody listens")
            line = _Line(connected, self._options.master_addr)
            line.send("card", *self._card)
            while not (message := line.receive()):
                if not patient("host 0 is waiting for others"):
                    return None
            if message[0] == "refused":
                raise DistNetworkError(message[1])
            if message[0] != "share":
                raise ConnectionError("it serves a job with another --rdzv-id")
            undo.pop_all()
        self._lines = [line]
        return Share(*message[1:])

    def _gather(self, listener: socket.socket, patient: Callable[[str], bool]) -> None:
        listener.setblocking(False)
        cards: dict[_Line, _Card] = {}
        while len(cards) + 1 < self._card.nodes:
            if not patient(f"{len(cards) + 1} of {self._card.nodes} have come"):
                return
            with contextlib.suppress(BlockingIOError, ConnectionAbortedError):
                while True:
                    self._lines.append(_Line(listener.accept()[0]))
            for line in list(self._lines):
                try:
                    if len(cards) + 1 < self._card.nodes and (message := line.receive()):
                        cards[line] = self._admit(line, _Card(*message[1:]), list(cards.values()))
                except (OSError, TypeError):  # it has given up, or is a stranger
                    cards.pop(line, None)
                    self._lines.remove(line)
                    line.socket.close()
        for line in set(self._lines) - cards.keys():
            line.socket.close()
        # Numbers that were given count under c10d too, if they make sense.
        given = {card.node for card in cards.values()} == set(range(1, self._card.nodes))
        self._lines = sorted(cards, key=lambda line: (given and cards[line].node, cards[line].host))
        self._counts = [self._card.ranks, *(cards[line].ranks for line in self._lines)]

    def _admit(self, line: _Line, card: _Card, others: list[_Card]) -> _Card:
        line.host, fault = card.host, ""
        if self._numbered and card.run_id != self._card.run_id:
            line.send("elsewhere")
            raise ConnectionError
        if card.nodes != self._card.nodes:
            fault = f"{self._card.host} has --nnodes {self._card.nodes}, but {card.host} has {card.nodes}"
        elif not self._numbered and (card.node or 0) in (0, *(other.node for other in others)):
            fault = f"two hosts have --node-rank {card.node or 0}; one of them is {card.host}"
        if fault:
            for each in self._lines:
                each.send("refused", fault)
            raise DistNetworkError(fault)
        return card

    def _share_out(self) -> Share:
        options = self._options
        address, port = options.master_addr or environment.LOOPBACK, options.master_port
        if self._numbered and self._lines:
            reached = min((line.socket.getsockname()[0] for line in self._lines), key=environment.is_loopback)
            address, port = options.local_addr or reached, environment.free_port(reached)
        port = port or environment.free_port()
        shares = [Share(node, first, sum(self._counts), address, port, self._run_id)
                  for node, first in enumerate(itertools.accumulate(self._counts[:-1], initial=0))]
        for line, share in zip(self._lines, shares[1:]):
            line.send("share", *share)
        return shares[0]

    def begin(self) -> Share | None:
        """This host's share of the next attempt. None if a signal or the loss of a host comes first."""
        self.failure = ""
        for line in self._lines:
            line.ended = False
        share = None if self._counts or self._lines else self._meet()
        if self._counts:
            return self._share_out()
        while share is None and self._go_on() and not self.lost:
            if message := self._receive(self._lines[0]):
                share = Share(*message[1:])
        return share

    def _receive(self, line: _Line) -> list[Any]:
        try:
            return line.receive()
        except OSError:
            line.ended = self.lost = True
            self.fail(f"the launcher on {line.host} has gone")
            return []

    def fail(self, cause: str) -> None:
        """Tell the other hosts why the attempt ends, unless it is ending already."""
        if not self.failure:
            self.failure = cause
            for line in self._lines:
                line.send("failed", cause)

    def listen(self) -> str:
        """Take in the news, and return `failure`."""
        for line in self._lines:
            # Host 0 still has to notice the loss of a host that has ended. What follows its own end is the next share.
            while (self._counts or not line.ended) and (message := self._receive(line)):
                if message[0] == "ended":
                    line.ended = True
                elif self._counts:
                    self.fail(message[1])
                else:
                    self.failure = self.failure or message[1]
        return self.failure

    def end(self) -> None:
        """Wait until the ranks of all hosts have ended."""
        if not self._counts:
            self._lines[0].send("ended")
        self.listen()
        while not all(line.ended for line in self._lines) and not self.lost and self._go_on():
            self.listen()
        if self._counts and not self.lost and not self._interrupted():
            for line in self._lines:
                line.send("ended")
