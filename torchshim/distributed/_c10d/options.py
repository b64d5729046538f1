"""The settings that the methods of a process group take. Each starts with the defaults, and is then assigned to.

They have slots, so that a misspelt name raises.
"""

from __future__ import annotations

import dataclasses
from datetime import timedelta
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.distributed._c10d.reductions import ReduceOp


@dataclasses.dataclass(slots=True)
class Options:
    """A negative `timeout` means the group's. Without `asyncOp` a call has finished when it returns."""

    timeout: timedelta = timedelta(milliseconds=-1)
    asyncOp: bool = True


@dataclasses.dataclass(slots=True)
class AllgatherOptions(Options):
    """For `ProcessGroup.allgather` and its kin."""


@dataclasses.dataclass(slots=True)
class AllToAllOptions(Options):
    """For `ProcessGroup.alltoall` and `alltoall_base`."""


@dataclasses.dataclass(slots=True)
class AllreduceOptions(Options):
    """For `ProcessGroup.allreduce`."""

    reduceOp: Any = ReduceOp.SUM


@dataclasses.dataclass(slots=True)
class AllreduceCoalescedOptions(AllreduceOptions):
    """For `ProcessGroup.allreduce_coalesced`."""


@dataclasses.dataclass(slots=True)
class ReduceScatterOptions(Options):
    """For `ProcessGroup.reduce_scatter` and its kin."""

    reduceOp: Any = ReduceOp.SUM


@dataclasses.dataclass(slots=True)
class GatherOptions(Options):
    """For `ProcessGroup.gather`. The root counts within the group."""

    rootRank: int = 0


@dataclasses.dataclass(slots=True)
class ScatterOptions(Options):
    """For `ProcessGroup.scatter`. The root counts within the group."""

    rootRank: int = 0


@dataclasses.dataclass(slots=True)
class BroadcastOptions(Options):
    """For `ProcessGroup.broadcast`. The root counts within the group, and has one tensor."""

    rootRank: int = 0
    rootTensor: int = 0


@dataclasses.dataclass(slots=True)
class ReduceOptions(Options):
    """For `ProcessGroup.reduce`. The root counts within the group, and has one tensor."""

    reduceOp: Any = ReduceOp.SUM
    rootRank: int = 0
    rootTensor: int = 0


@constrained(differences="A barrier needs no device, so `device` and `device_ids` change nothing.")
@dataclasses.dataclass(slots=True)
class BarrierOptions(Options):
    """For `ProcessGroup.barrier`."""

    device: Any = None
    device_ids: list[int] = dataclasses.field(default_factory=list)
