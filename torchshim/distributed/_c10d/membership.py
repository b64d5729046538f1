"""Questions about groups and ranks."""

from __future__ import annotations

import operator
import os
import warnings
from datetime import timedelta
from typing import Any

from torchshim.distributed._c10d import backends
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.world import World, member_of, world


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's rank within a group; -1 if it is not in it."""
    found = member_of(group)
    return -1 if found is None else found.rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of ranks in a group; -1 if this process is not in it."""
    found = member_of(group)
    return -1 if found is None else found.size()


def own_group(group: Any) -> ProcessGroup:
    """A `group=` argument that must include this rank."""
    found = member_of(group)
    if found is None:
        raise ValueError(f"rank {get_rank()} is not in the given process group")
    return found


def taking_part(group: Any, name: str) -> ProcessGroup | None:
    """The group of a call; None, after a warning, if this rank is not in it."""
    found = member_of(group)
    if found is None:
        warnings.warn(f"{name} does nothing on rank {get_rank()}, which is not in the given group", stacklevel=3)
    return found


def get_backend(group: ProcessGroup | None = None) -> str:
    """The name of a group's backend, as it was given."""
    return own_group(group).name()


def get_backend_config(group: ProcessGroup | None = None) -> str:
    """A group's backend for each type of device, as in "cpu:gloo,cuda:gloo"."""
    return repr(backends.BackendConfig(get_backend(group)))


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The job's numbers for the ranks of a group, in the group's order."""
    return list(own_group(group)._ranks)


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The number within a group of one of the job's ranks."""
    ranks = own_group(group)._ranks
    if global_rank not in ranks:
        raise ValueError(f"the group has the global ranks {ranks}, and {global_rank} is not among them")
    return ranks.index(global_rank)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The job's number for one of a group's ranks."""
    ranks = own_group(group)._ranks
    if not 0 <= group_rank < len(ranks):
        raise ValueError(f"a group of {len(ranks)} ranks counts them from 0, and has no rank {group_rank}")
    return ranks[group_rank]


def peer_of(group: ProcessGroup, name: str, global_rank: int | None, group_rank: int | None,
            default: int | None = None) -> int:
    """The number within the group that a pair of arguments such as `src` and `group_src` gives."""
    if group_rank is not None:
        if global_rank is not None:
            raise ValueError(f"Can't specify both {name} and group_{name}")
        return get_group_rank(group, get_global_rank(group, group_rank))
    given = default if global_rank is None else global_rank
    if given is None:
        raise ValueError(f"Must specify {name} or group_{name}")
    if not 0 <= operator.index(given) < get_world_size():
        raise RuntimeError(f"{name}={given} is no rank of this job, whose ranks go from 0 to {get_world_size() - 1}")
    return get_group_rank(group, operator.index(given))


def get_pg_count() -> int:
    """How many groups this rank has been put in since it joined the job."""
    return 0 if World.current is None else World.current._made.total()


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's number among the ranks on its host, from LOCAL_RANK."""
    rank = os.environ.get("LOCAL_RANK", fallback_rank)
    if rank is None:
        raise RuntimeError("LOCAL_RANK is not set. Start the script with a launcher, or pass fallback_rank.")
    return int(rank)


def is_torchelastic_launched() -> bool:
    """Whether `torchshim run --nproc-per-node`, or its like, started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def _get_default_group() -> ProcessGroup:
    return world().default


def _set_pg_timeout(timeout: timedelta, group: ProcessGroup | None = None) -> None:
    """Change how long the calls of a group, by default the job's, wait for absent ranks."""
    own_group(group).set_timeout(timeout)


def _get_default_store() -> Any:
    return world().store
