"""Sending a tensor from one rank to another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.buffers import check_tensor, check_writable
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import own_group, peer_of, taking_part
from torchshim.distributed._c10d.work import Work
from torchshim.distributed._c10d.world import world

_SAME_FORM = "Both sides raise unless the sender's and the receiver's tensors have one dtype and shape."


def _other_rank(group: ProcessGroup, name: str, global_rank: int | None, group_rank: int | None) -> int:
    index = peer_of(group, name, global_rank, group_rank)
    if index == group.rank():
        raise ValueError(f"{name} must be another rank, but rank {group._ranks[index]} named itself")
    return group._ranks[index]


@constrained(differences=_SAME_FORM)
def isend(tensor: Tensor, dst: int | None = None, group: ProcessGroup | None = None, tag: int = 0,
          group_dst: int | None = None) -> Work | None:
    """Start sending a tensor to rank `dst`. Messages with one tag arrive in order."""
    check_tensor(tensor, "tensor")
    if (group := taking_part(group, "isend")) is None:
        return None
    with group._lock:
        group._catch_up([tensor])
    return world().matcher.send(tensor, group, _other_rank(group, "dst", dst, group_dst), int(tag))


@constrained(differences=_SAME_FORM)
def irecv(tensor: Tensor, src: int | None = None, group: ProcessGroup | None = None, tag: int = 0,
          group_src: int | None = None) -> Work | None:
    """Start receiving into a tensor, from rank `src` or from any."""
    check_tensor(tensor, "tensor")
    check_writable(tensor)
    if (group := taking_part(group, "irecv")) is None:
        return None
    anybody = src is None and group_src is None
    if anybody and group.size() == 1:
        raise ValueError("a group of one rank has nobody to receive from")
    return world().matcher.receive(tensor, group, None if anybody else _other_rank(group, "src", src, group_src),
                                   int(tag))


@constrained(differences=_SAME_FORM)
def send(tensor: Tensor, dst: int | None = None, group: ProcessGroup | None = None, tag: int = 0,
         group_dst: int | None = None) -> None:
    """Send a tensor, and wait until it has been received."""
    if work := isend(tensor, dst, group, tag, group_dst):
        work.wait()


@constrained(differences=_SAME_FORM)
def recv(tensor: Tensor, src: int | None = None, group: ProcessGroup | None = None, tag: int = 0,
         group_src: int | None = None) -> int:
    """Receive into a tensor, and return the sender's rank in the job; -1 outside the group."""
    work = irecv(tensor, src, group, tag, group_src)
    return -1 if work is None else own_group(group)._ranks[work.source_rank()]


class P2POp:
    """An `isend` or `irecv` with its arguments, for `batch_isend_irecv`."""

    def __init__(self, op: Callable[..., Any], tensor: Tensor, peer: int | None = None,
                 group: ProcessGroup | None = None, tag: int = 0, group_peer: int | None = None) -> None:
        if op not in (isend, irecv):
            raise ValueError(f"op must be torch.distributed.isend or torch.distributed.irecv, not {op!r}")
        check_tensor(tensor, "tensor")
        self.op, self.tensor, self.group, self.tag = op, tensor, own_group(group), tag
        self.group_peer = peer_of(self.group, "peer", peer, group_peer)
        self.peer = self.group._ranks[self.group_peer]

    def __repr__(self) -> str:
        return f"P2POp({self.op.__name__}, peer={self.peer}, tag={self.tag}, {self.tensor.shape}, {self.tensor.dtype})"


def batch_isend_irecv(p2p_op_list: list[P2POp]) -> list[Work]:
    """Start several sends and receives, and return the handle of each."""
    if not isinstance(p2p_op_list, list) or not p2p_op_list or not all(isinstance(item, P2POp) for item in p2p_op_list):
        raise ValueError("p2p_op_list must be a list of at least one P2POp")
    if any(item.group is not p2p_op_list[0].group for item in p2p_op_list):
        raise ValueError("the operations of a batch must all use one group")
    return [item.op(item.tensor, item.peer, item.group, item.tag) for item in p2p_op_list]
