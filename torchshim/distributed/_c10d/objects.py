"""The collectives on Python objects. They use pickle, so only run them among ranks that you trust."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import wrap_host
from torchshim.distributed._c10d import buffers, exchanges
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import peer_of, taking_part
from torchshim.distributed._c10d.p2p import recv, send
from torchshim.distributed._transport.base import BYTE, Transport

_ON_HOST = {"device": "Pickled objects travel through host memory."}
_UNBATCHED = {**_ON_HOST, "use_batch": "Batched and single messages take the same path."}


def _pickled(item: Any) -> np.ndarray:
    return np.frombuffer(pickle.dumps(item), BYTE)


def _fill(target: list[Any], items: list[Any]) -> None:
    target[:len(items)] = items


def _check_room(target: Any, name: str, count: int) -> None:
    if not isinstance(target, list) or len(target) < count:
        raise ValueError(f"`{name}` must be a list with room for {count} objects, such as [None] * {count}")


def _sizes(transport: Transport, data: np.ndarray) -> list[int]:
    return exchanges.all_gather_numbers(transport, [data.size])[:, 0].tolist()


def _from_root(transport: Transport, numbers: list[int], root: int) -> np.ndarray:
    return exchanges.broadcast(transport, np.array(numbers, np.int64), root).view(np.int64)


def gather_all(group: ProcessGroup, what: str, item: Any) -> list[Any]:
    """Every rank's object. `what` names the call in errors."""
    data = _pickled(item)
    parts = group._compute(what, lambda transport: exchanges.all_gather(transport, data, _sizes(transport, data)))
    return [pickle.loads(part) for part in parts]


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Put each rank's object in its place in every rank's list."""
    if (group := taking_part(group, "all_gather_object")) is not None:
        _check_room(object_list, "object_list", group.size())
        _fill(object_list, gather_all(group, "all_gather_object", obj))


def gather_object(obj: Any, object_gather_list: list[Any] | None = None, dst: int | None = None,
                  group: ProcessGroup | None = None, group_dst: int | None = None) -> None:
    """Put each rank's object in its place in the list of rank `dst`, by default 0."""
    if (group := taking_part(group, "gather_object")) is None:
        return
    root, data = peer_of(group, "dst", dst, group_dst, 0), _pickled(obj)
    if root == group.rank():
        _check_room(object_gather_list, "object_gather_list", group.size())
    elif object_gather_list:
        raise ValueError(f"`object_gather_list` must be given on rank {group._ranks[root]}, and on no other")
    parts = group._compute(f"gather_object to rank {group._ranks[root]}",
                           lambda transport: exchanges.gather(transport, data, _sizes(transport, data), root))
    if object_gather_list:
        _fill(object_gather_list, [pickle.loads(part) for part in parts])


@constrained(ignored=_ON_HOST)
def broadcast_object_list(object_list: list[Any], src: int | None = None, group: ProcessGroup | None = None,
                          device: Any = None, group_src: int | None = None) -> None:
    """Copy the objects of rank `src`, by default 0, into every rank's list of the same length."""
    del device
    if (group := taking_part(group, "broadcast_object_list")) is None:
        return
    root = peer_of(group, "src", src, group_src, 0)
    data = _pickled(list(object_list)) if root == group.rank() else buffers.NOTHING

    def move(transport: Transport) -> np.ndarray:
        (size,) = _from_root(transport, [data.size], root)
        return transport.broadcast(data if data.size else np.empty(size, BYTE), root)

    received = group._compute(f"broadcast_object_list from rank {group._ranks[root]} of {len(object_list)} objects",
                              move)
    if root != group.rank():
        _fill(object_list, pickle.loads(received))


def scatter_object_list(scatter_object_output_list: list[Any], scatter_object_input_list: list[Any] | None = None,
                        src: int | None = None, group: ProcessGroup | None = None,
                        group_src: int | None = None) -> None:
    """Put the i-th object of rank `src`, by default 0, at the start of the output list of rank i."""
    if (group := taking_part(group, "scatter_object_list")) is None:
        return
    _check_room(scatter_object_output_list, "scatter_object_output_list", 1)
    root, parts = peer_of(group, "src", src, group_src, 0), []
    if root == group.rank():
        if scatter_object_input_list is None or len(scatter_object_input_list) != group.size():
            raise ValueError(f"`scatter_object_input_list` must have an object for each of the {group.size()} ranks")
        parts = [_pickled(item) for item in scatter_object_input_list]

    def move(transport: Transport) -> np.ndarray:
        sizes = _from_root(transport, [part.size for part in parts] or [0] * transport.size, root)
        return exchanges.scatter(transport, parts, sizes, root)

    scatter_object_output_list[0] = pickle.loads(group._compute(f"scatter_object_list from rank {group._ranks[root]}",
                                                                move))


@constrained(ignored=_UNBATCHED)
def send_object_list(object_list: list[Any], dst: int | None = None, group: ProcessGroup | None = None,
                     device: Any = None, group_dst: int | None = None, use_batch: bool = False) -> None:
    """Send objects to rank `dst`."""
    del device, use_batch
    data = _pickled(list(object_list))
    for array in (np.array([data.size], np.int64), data):
        send(wrap_host(array), dst, group, group_dst=group_dst)


@constrained(ignored=_UNBATCHED)
def recv_object_list(object_list: list[Any], src: int | None = None, group: ProcessGroup | None = None,
                     device: Any = None, group_src: int | None = None, use_batch: bool = False) -> int:
    """Receive objects into a list of the same length, and return the sender's rank in the job."""
    del device, use_batch
    size = wrap_host(np.zeros(1, np.int64))
    sender = recv(size, src, group, group_src=group_src)
    if sender >= 0:
        data = wrap_host(np.empty(buffers.read(size)[0], BYTE))
        recv(data, sender, group)
        items = pickle.loads(buffers.read(data).data)
        if len(items) != len(object_list):
            raise RuntimeError(f"rank {sender} sent {len(items)} objects, but `object_list` has {len(object_list)}")
        _fill(object_list, items)
    return sender
