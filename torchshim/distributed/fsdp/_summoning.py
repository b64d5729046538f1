"""Showing whole parameters outside computation, in their own dtype, for reading and writing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.membership import get_rank
from torchshim.distributed.fsdp import _backward
from torchshim.distributed.fsdp._parameter import Member, sharded_like
from torchshim.distributed.fsdp._unit import Unit
from torchshim.distributed.tensor import DTensor
from torchshim.nn.parameter import Parameter


@no_grad()
def whole_of(tensor: Tensor, on_cpu: bool) -> Tensor:
    """A copy of all of a tensor, without history. For a DTensor, every rank of its mesh must ask."""
    whole = (tensor.full_tensor() if isinstance(tensor, DTensor) else tensor).detach().clone()
    return whole.cpu() if on_cpu else whole


def _summon(member: Member, on_cpu: bool, with_grads: bool) -> Parameter:
    whole = Parameter(whole_of(member.shard, on_cpu), member.shard.requires_grad)
    if with_grads and member.shard.grad is not None:
        whole.grad = whole_of(member.shard.grad, on_cpu)
    return whole


@no_grad()
def _write_back(member: Member, whole: Parameter, with_grads: bool) -> None:
    if whole.shape != member.shard.shape:
        raise RuntimeError(f"the parameter {member.name!r} cannot change its shape from {list(member.shard.shape)} to "
                           f"{list(whole.shape)} within summon_full_params")
    member.local.copy_(sharded_like(member.shard, whole)._local_tensor)
    if with_grads:
        member.shard.grad = None if whole.grad is None else sharded_like(member.shard, whole.grad)


@contextlib.contextmanager
def summoned(units: Sequence[Unit], writeback: bool = True, rank0_only: bool = False, on_cpu: bool = False,
             with_grads: bool = False) -> Iterator[None]:
    """Register whole parameters for a while. Those that an outer block has summoned are left to it."""
    if writeback and rank0_only:
        raise NotImplementedError("writeback=True cannot go with rank0_only=True: other ranks would miss changes")
    if _backward.under_way() or any(unit._depth for unit in units):
        raise AssertionError("summon_full_params cannot be used during a forward or backward pass")
    made: dict[Member, Parameter] = {}
    shown: list[Member] = []
    try:
        for unit in units:
            unit.adopt()
            for member in (item for item in unit.members if item.summoned is None):
                whole = next((twin.summoned for twin in member.twins if twin.summoned is not None), None)
                if whole is None:
                    whole = _summon(member, on_cpu, with_grads)
                    if rank0_only and get_rank():
                        whole = member.shard
                    made[member] = whole
                member.summoned = whole
                member.show(whole)
                shown.append(member)
        yield
        for member, whole in made.items() if writeback else ():
            _write_back(member, whole, with_grads)
    finally:
        for member in shown:
            member.summoned = None
            member.show(None)
