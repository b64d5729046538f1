"""Running the stages of a graph at the same time.

Every rank runs all of `build`, and passes quickly over what lies on other ranks. To overlap, each runs ahead by as many
forward passes as there are later stages, and `to_global` becomes a send that does not wait. That is safe only if no
backward pass needs a rank that is further ahead. So a graph first runs in lockstep, where the ranks compare every move
and note what communicates. Later calls overlap if that showed it safe, and must then repeat what was noted.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.world import world
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed.pipelining._link import Link
from torchshim.distributed.tensor import _transfers
from torchshim.distributed.tensor._dtensor import DTensor
from torchshim.nn.graph._modules import settings
from torchshim.nn.modules.module import Module

Ranks = tuple[int, ...]


class Traffic(NamedTuple):
    """What communicates in one pass."""

    moves: list[tuple[Ranks, Ranks]]  # the ranks on either side of each
    groups: set[Ranks]  # those of this rank's collectives; noted for backward passes only


class Plan(NamedTuple):
    """What a call in lockstep has shown."""

    leads: Ranks
    traffic: Mapping[bool, Traffic]  # by whether the pass is a backward one
    overlaps: bool


def _staged_ranks(module: Module, stage: int | None) -> Iterator[tuple[int, int]]:
    """Pairs of a stage and one of its ranks. `stage` is that of an ancestor which named no placement."""
    own = settings.get(module)
    if own is not None and own.stage_id is not None:
        stage = own.stage_id
        if own.stage_placement is not None:
            yield from ((stage, rank) for rank in own.stage_placement._mesh._key[2])
            stage = None
    for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
        if stage is not None and isinstance(tensor, DTensor):
            yield from ((stage, rank) for rank in tensor._mesh._key[2])
    for child in module.children():
        yield from _staged_ranks(child, stage)


def leads_of(modules: Iterable[Module]) -> Ranks:
    """For each rank, how many stages come after its first."""
    pairs = sorted({pair for module in modules for pair in _staged_ranks(module, None)}, reverse=True)
    stages, first = {stage for stage, _ in pairs}, {rank: stage for stage, rank in pairs}
    return tuple(sum(stage > first[rank] for stage in stages) if rank in first else 0
                 for rank in range(world().default.size()))


class Courier:
    """Carries the moves between placements during one call. With a plan the stages overlap."""

    def __init__(self, link: Link, plan: Plan | None) -> None:
        self._link, self._plan, self._rank = link, plan, world().default.rank()
        self._others = [rank for rank in world().default._ranks if rank != self._rank]
        self._noted: dict[bool, list[Traffic]] = {False: [], True: []}
        self._backward, self._pass, self._comparisons = False, "", 0

    @contextlib.contextmanager
    def during(self, backward: bool, index: int) -> Iterator[None]:
        """Carry the moves of one pass."""
        self._backward = backward
        self._pass = f"the {'backward' if backward else 'forward'} pass of micro-batch {index}"
        traffic, counts = Traffic([], set()), {group: group._count for group in world().groups}
        self._noted[backward].append(traffic)
        with _transfers.carried_by(self._carry):
            yield
        traffic.groups.update(tuple(group._ranks) for group in world().groups
                              if backward and group._count > counts.get(group, 0))
        if self._plan is not None:
            planned = self._plan.traffic[backward]
            self._expect(traffic.moves == planned.moves and traffic.groups <= planned.groups)

    def _expect(self, as_planned: bool) -> None:
        if not as_planned:
            raise RuntimeError(f"{self._pass} does not communicate as it did in the graph's first call. Where stages "
                               "overlap, build() must always make the same moves between placements, and reading a "
                               "global tensor is such a move. Read results after the call, or leave set_stage out.")

    def _carry(self, sides: tuple[Ranks, Ranks], what: str, outgoing: Mapping[int, Tensor], senders: Sequence[int],
               device: str) -> list[Any]:
        moves = self._noted[self._backward][-1].moves
        moves.append(sides)
        if self._plan is not None:
            self._expect(moves == self._plan.traffic[self._backward].moves[:len(moves)])
        else:
            mine = f"{what} in {self._pass}"
            for rank, theirs in zip(self._others, self._compare(mine)):
                if theirs != mine:
                    raise DistBackendError(f"ranks disagree within build(), so no data was moved. rank {self._rank}: "
                                           f"{mine}; rank {rank}: {theirs}")
        subject = f"move {len(moves)} of {self._pass}"
        for rank, part in outgoing.items():
            self._link.send(rank, subject, [part], what)
        letters = [self._link.receive(rank, subject, device) for rank in senders]
        for rank, (theirs, _) in zip(senders, letters):
            if theirs != what:
                raise DistBackendError(f"ranks disagree on {subject}. rank {self._rank}: {what}; rank {rank}: {theirs}")
        return [tensors[0] for _, tensors in letters]

    def _compare(self, note: Any) -> list[Any]:
        """The other ranks' notes at this point."""
        self._comparisons += 1
        subject = f"comparison {self._comparisons} within build()"
        for rank in self._others:
            self._link.send(rank, subject, [], note)
        return [self._link.receive(rank, subject, "cpu")[0] for rank in self._others]

    def conclude(self, leads: Ranks) -> Plan:
        """The plan for later calls, after one in lockstep. The first micro-batch may have done more than the rest."""
        traffic = {backward: noted[-1] for backward, noted in self._noted.items() if noted}
        back = traffic.get(True, Traffic([], set()))
        safe = (all(item == traffic[backward] for backward, noted in self._noted.items() for item in noted[1:])
                and all(leads[sender] <= leads[receiver] for senders, receivers in back.moves
                        for sender in senders for receiver in receivers)
                and all(len({leads[rank] for rank in ranks}) == 1 for ranks in back.groups))
        if not (safe := all([safe, *self._compare(safe)])):
            warnings.warn("the stages of this graph will take turns and not overlap: a gradient flows to a later "
                          "stage, or micro-batches differ in their moves. Number the stages in the order of the data.")
        return Plan(leads, traffic, safe)
