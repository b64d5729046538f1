"""How ranks find each other: from an `init_method` to a store, and from a store to a job."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import socket
import time
import urllib.parse
import uuid
from collections.abc import Callable, Sequence
from datetime import timedelta

from torchshim._ranks.environment import LOOPBACK, is_loopback, serving_address
from torchshim.distributed._control.hub import Hub
from torchshim.distributed._control.job import Card, Job
from torchshim.distributed._control.sockets import Connection
from torchshim.distributed._control.stores import FileStore, HashStore, PrefixStore, Store, TCPStore
from torchshim.distributed._errors import DistNetworkError, DistStoreError, name_ranks

# Both outlive destroy_process_group: other ranks may still talk through the hub, or already be joining again.
hubs: list[Hub] = []
_served: dict[int, Store] = {}


def _variable(name: str, method: str) -> str:
    if not os.environ.get(name):
        raise ValueError(f"{method} needs the environment variable {name}, which is not set. "
                         "Start the script with `torchshim run --nproc-per-node N` or `mpirun -n N`.")
    return os.environ[name]


def _number(text: str, name: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{name} must be a whole number, but is {text!r}") from None


def check_place(rank: int, size: int) -> None:
    """Raise unless `rank` is one of `size` ranks."""
    if not isinstance(rank, int) or not isinstance(size, int):
        raise TypeError(f"rank and world_size must be integers, but are {rank!r} and {size!r}")
    if not 0 <= rank < size:
        raise ValueError(f"rank must be at least 0 and below world_size, but rank={rank} and world_size={size}")


def open_store(init_method: str, timeout: timedelta) -> tuple[Store, int, int]:
    """The store that a URL names, with the rank and size: from the URL, or else from the environment."""
    url = urllib.parse.urlparse(init_method)
    method, query = f"{url.scheme}:// rendezvous", dict(urllib.parse.parse_qsl(url.query))
    rank, size = (_number(query.get(name) or _variable(name.upper(), method), name) for name in ("rank", "world_size"))
    check_place(rank, size)
    if url.scheme == "file":
        if not url.path:
            raise ValueError(f"{init_method!r} has no path; write file:///path/to/a/new/file")
        store = FileStore(urllib.parse.unquote(url.path), size)
        store.set_timeout(timeout)
        return store, rank, size
    if url.scheme == "env":
        host, port = _variable("MASTER_ADDR", method), _number(_variable("MASTER_PORT", method), "MASTER_PORT")
    elif url.hostname and url.port is not None:
        host, port = url.hostname, url.port
    else:
        raise ValueError(f"{init_method!r} lacks a host or a port; write tcp://127.0.0.1:29500")
    return HashStore() if size == 1 else _tcp_store(host, port, rank, size, timeout), rank, size


def _tcp_store(host: str, port: int, rank: int, size: int, timeout: timedelta) -> Store:
    local_size = os.environ.get("LOCAL_WORLD_SIZE")
    if local_size == str(size):
        host = LOOPBACK
    elif rank == 0 and local_size:
        host = serving_address(host)
    try:
        store = TCPStore(host, port, None, rank == 0, timeout, multi_tenant=True)
    except DistNetworkError as error:
        if rank == 0:
            raise
        raise DistNetworkError(f"rank 0 did not arrive at init_process_group: {error}") from None
    if rank == 0:
        _served[port] = store
    return store


@functools.cache
def _identity(pid: int) -> tuple[str, str]:
    """Names for this process and for its network stack."""
    stack = 0
    with contextlib.suppress(OSError):
        stack = os.stat("/proc/self/ns/net").st_ino
    return f"{pid}-{uuid.uuid4().hex}", f"{socket.gethostname()}/{stack}"


def _gather(store: Store, prefix: str, ranks: Sequence[int], deadline: float, seconds: float,
            call: Callable[[int], None] = lambda rank: None) -> list[bytes]:
    """The entry of each rank. It polls, since a store of the user's may not be able to wait."""
    absent, pause = list(ranks), 0.001
    while absent := [rank for rank in absent if not store.check([f"{prefix}/{rank}"])]:
        if time.monotonic() > deadline:
            raise DistStoreError(f"{name_ranks(absent)} did not arrive at init_process_group within the timeout of "
                                 f"{seconds:g} s")
        for rank in absent:
            call(rank)
        time.sleep(pause := min(0.05, 2 * pause))
    return [store.get(f"{prefix}/{rank}") for rank in ranks]


def _over_tcp(store: Store) -> TCPStore | None:
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    return store if isinstance(store, TCPStore) else None


def _unused_prefix(store: Store, rank: int, size: int, deadline: float, seconds: float) -> str:
    """The start of this meeting's keys, the same on every rank."""
    if not ((tcp := _over_tcp(store)) and tcp._of_agent):
        prefix = f"torchshim/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}"
        return f"{prefix}/{store.add(f'{prefix}/visits/{rank}', 1)}"
    # This store outlives restarts, which PyTorch's launchers count differently from host to host. So each rank leaves
    # a new name, under which rank 0 tells it its own.
    name = f"torchshim/{uuid.uuid4().hex}"
    if rank:
        store.set(f"torchshim/names/{rank}", name)
        name = _gather(store, name, [0], deadline, seconds)[0].decode()
        store.set(f"{name}/told/{rank}", "")
        return name

    def tell(other: int) -> None:
        if store.check([f"torchshim/names/{other}"]):
            store.set(f"{store.get(f'torchshim/names/{other}').decode()}/0", name)

    _gather(store, f"{name}/told", range(1, size), deadline, seconds, tell)
    return name


def _with_addresses(cards: list[Card], servers: Sequence[str]) -> list[Card]:
    """Cards whose addresses every rank can reach: loopback if there is one host."""
    if len({card.host for card in cards}) == 1 and len({card.address for card in cards}) == 1:
        return [card._replace(address=LOOPBACK) for card in cards]
    # A rank that reached the store over loopback is on its host, and the other ranks know that host's address.
    public = next((address for address in servers if address and not is_loopback(address)), LOOPBACK)
    return [card._replace(address=card.host.partition("/")[0] if not card.address
                          else public if is_loopback(card.address) else card.address) for card in cards]


def join(store: Store, rank: int, size: int, backend: str, mpi_rank: int | None, seconds: float) -> Job:
    """Meet the other ranks."""
    own, server = tcp._addresses if (tcp := _over_tcp(store)) else ("", "")
    card = Card(*_identity(os.getpid()), own, mpi_rank, size, backend)
    if size == 1:
        return Job(rank, [card], None)
    deadline = time.monotonic() + seconds
    prefix = _unused_prefix(store, rank, size, deadline, seconds)
    store.set(f"{prefix}/{rank}", json.dumps([server, *card]))
    _check_agreement(rank, card, 0, Card(*json.loads(_gather(store, prefix, [0], deadline, seconds)[0])[1:]))
    entries = [json.loads(entry) for entry in _gather(store, prefix, range(size), deadline, seconds)]
    cards = _with_addresses([Card(*entry[1:]) for entry in entries], [entry[0] for entry in entries])
    for other, theirs in enumerate(cards):
        _check_agreement(rank, card, other, theirs)
    if rank == 0:
        hubs[:] = [*(hub for hub in hubs if not hub.finished.is_set()), Hub(cards[0].address, size)]
        store.set(f"{prefix}/hub/0", json.dumps([hubs[-1].port, hubs[-1].token]))
    port, token = json.loads(_gather(store, f"{prefix}/hub", [0], deadline + 10, seconds)[0])
    connection = Connection.to(cards[0].address, port, 10)
    try:
        connection.socket.settimeout(seconds + 10)
        connection.send([token.encode(), b"%d" % rank])
        connection.receive()
        connection.socket.settimeout(None)
    except OSError as error:
        raise DistNetworkError(f"rank {rank} lost touch with the others during init_process_group: {error}") from None
    return Job(rank, cards, connection)


def _check_agreement(rank: int, ours: Card, other: int, theirs: Card) -> None:
    if (theirs.size, theirs.backend) != (ours.size, ours.backend):
        raise DistStoreError(f"ranks disagree in init_process_group: rank {rank} has world_size={ours.size} and "
                             f"backend {ours.backend!r}, but rank {other} has {theirs.size} and {theirs.backend!r}")
