"""Giving the ranks' accelerators one client of JAX, so that XLA can run a collective among any of them.

`jax.distributed.initialize` would have to run before any computation, could not run twice, and its coordinator would
abort a rank that outlives another, even one that is saving its work. So rank 0 runs a coordinator of the job's own.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import socket
import warnings
from typing import Any, NamedTuple

import jax

from torchshim import _engine
from torchshim._ranks.environment import LOOPBACK, free_port
from torchshim.distributed._control.job import Job
from torchshim.distributed._control.sockets import Connection, Listener, background
from torchshim.distributed._errors import name_ranks

_SETUP_SECONDS = 300
_WHAT = "init_process_group, to connect the accelerators"

_client_names: dict[Any, str] = {}  # each the same in all processes that made the client together


class _Seat(NamedTuple):
    """What a rank tells the others about its accelerator."""

    client: str  # empty if no other process has a device in it
    number: int
    interconnect: str
    hardware: str | None


def _keep_forever(item: Any) -> None:
    """Python's exit would stop a coordinator in good order, and that aborts the ranks that are still at work."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)


def _lasting_way_to(host: str, port: int) -> str:
    """A local address that leads to the coordinator, and whose connection stays open when rank 0 has gone."""

    def serve(connection: Connection) -> None:
        listener.close()
        near = connection.detach()
        os.dup(near.fileno())  # never closed
        far = Connection.to(host, port, _SETUP_SECONDS).detach()
        background(_copy, far, near)
        _copy(near, far)

    listener = Listener(LOOPBACK, 0, serve)
    # gRPC would send even this connection to a web proxy.
    os.environ["no_grpc_proxy"] = ",".join(filter(None, [
        LOOPBACK, os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")]))
    return f"{LOOPBACK}:{listener.port}"


def _new_client(job: Job, backend: Any) -> Any:
    ranks, port = list(range(len(job.cards))), None
    host = job.cards[0].address
    if job.rank == 0:
        port = free_port(host)
        _keep_forever(_engine.coordinator(f"{f'[{host}]' if ':' in host else host}:{port}", len(ranks)))
    port = job.exchange(ranks, "coordinator", port, _WHAT, _SETUP_SECONDS)[0]
    link = _engine.link_to(_lasting_way_to(host, port), job.rank, _SETUP_SECONDS)
    _keep_forever(link)
    client, complaint = None, ""
    try:
        client = backend.joined_client(link, job.rank, len(ranks), job.cards[job.rank].address)
    except jax.errors.JaxRuntimeError as error:
        complaint = f"rank {job.rank} could not open its device for the job: {error}"
    if complaints := [item for item in job.exchange(ranks, "client", complaint, _WHAT, 2 * _SETUP_SECONDS) if item]:
        _give_up(job, complaints[0])
        return None
    _keep_forever(client)
    _client_names[client] = f"{job.cards[0].process}:{port}"
    return client


def _give_up(job: Job, reason: str) -> None:
    if job.rank == 0:
        warnings.warn(f"Collectives on accelerators will pass through host memory, because {reason}.")


def _seat(backend: Any) -> _Seat:
    device = backend.device
    spans = len({item.process_index for item in device.client.devices()}) > 1
    return _Seat(_client_names.get(device.client, "JAX's own" if spans else ""), device.id, backend.interconnect,
                 backend.hardware)


def _obstacle(seats: list[_Seat]) -> str:
    """Why these ranks cannot make a client together; empty if they can."""
    if not all(seat.hardware for seat in seats) or len({seat.interconnect for seat in seats}) > 1:
        return "JAX does not see the devices of all ranks. Call jax.distributed.initialize() before any computation"
    for seat in seats:
        if len(sharing := [rank for rank, other in enumerate(seats) if other.hardware == seat.hardware]) > 1:
            return f"{name_ranks(sharing)} share {seat.hardware}"
    return ""


def devices_of(job: Job, name: str | None, seconds: float) -> list[Any]:
    """JAX's device for the accelerator that each rank names. All call this; there are none unless all name one."""
    backend = None if name is None else _engine.accelerator(name)
    told = job.exchange(list(range(len(job.cards))), "seat", backend and _seat(backend), _WHAT, seconds)
    if name is None or backend is None or not all(told):
        return []
    seats = [_Seat(*item) for item in told]
    if seats[0].client and {seat.client for seat in seats} == {seats[0].client} and (
            len({seat.number for seat in seats}) == len(seats)):
        by_number = {device.id: device for device in backend.device.client.devices()}
        return [by_number[seat.number] for seat in seats]
    if obstacle := _obstacle(seats):
        _give_up(job, obstacle)
        return []
    if (client := _new_client(job, backend)) is None:
        return []
    members = sorted(client.devices(), key=lambda device: device.process_index)
    _engine.move_accelerator(name, members[job.rank])
    return members
