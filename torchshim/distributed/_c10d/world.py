"""Joining and leaving a job, and making groups within it."""

from __future__ import annotations

import collections
import multiprocessing.util
import os
import sys
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._engine import accelerator_count, keep_to_gpu, may_have_accelerators, xla_usable
from torchshim._ranks import ending, environment
from torchshim._tensor import devices
from torchshim.distributed._c10d import backends
from torchshim.distributed._c10d.backends import Backend
from torchshim.distributed._c10d.debugging import DebugLevel, get_debug_level, tell
from torchshim.distributed._c10d.group import GroupName, ProcessGroup, seconds_of
from torchshim.distributed._c10d.matching import Matcher
from torchshim.distributed._control import rendezvous
from torchshim.distributed._control.job import Job
from torchshim.distributed._control.stores import HashStore, Store
from torchshim.distributed._transport import mpi
from torchshim.distributed._transport.devices import Devices
from torchshim.distributed.rendezvous import rendezvous as meetings_at

default_pg_timeout = timedelta(minutes=30)
_NO_OPTIONS = "It holds settings for PyTorch's own backends."


class World:
    """What `init_process_group` sets up."""

    current: World | None = None
    exit_hook: Any = None

    def __init__(self, job: Job, store: Store, backend: str | None) -> None:
        self.job, self.store, self.backend = job, store, backend
        self.devices = Devices(job)
        self.has_mpi = {card.mpi_rank for card in job.cards} == set(range(len(job.cards)))
        self.matcher = Matcher(job)
        job.peers.open()
        self.groups: list[ProcessGroup] = []
        self.default: Any = None
        self._made: collections.Counter[str] = collections.Counter()

    def make_group(self, ranks: Sequence[int], backend: str | None, timeout: timedelta) -> ProcessGroup:
        """A group that this rank is in. Its members count alike, so they agree on its key without a message."""
        kinds = backends.transport_names(backend or backends.UNNAMED, self.has_mpi)
        if "mpi" in kinds.values() and len(ranks) > 1 and not self.has_mpi:
            backends.require_mpi()
            raise RuntimeError("The backend 'mpi' needs a job that consists of exactly the processes of one `mpirun`, "
                               "and whose default group is on 'mpi' or 'gloo'. "
                               "Start it with `mpirun -n N torchshim run script.py`, or use the backend 'gloo'.")
        listed = " ".join(map(str, ranks))
        self._made[listed] += 1
        self.groups.append(ProcessGroup(self.job, ranks, f"{listed}/{self._made[listed]}", backend or Backend.GLOO,
                                        kinds, timeout, self.devices))
        self.groups[-1].group_name = GroupName(str(self._made.total() - 1))
        tell(DebugLevel.INFO, self.job.rank, "made", self.groups[-1])
        return self.groups[-1]

    def close(self) -> None:
        """Finish what is under way, and leave the job."""
        World.current = None
        troubled = ending.Rank.status or sys.exception() is not None
        try:
            if not troubled:  # else the others may never come
                self.matcher.close()
                for item in reversed(self.groups):
                    item._close()
        finally:
            for item in self.groups:
                item._broken = "it was destroyed"
            (self.job.withdraw if troubled or ending.Rank.status else self.job.leave)()


def world() -> World:
    """The job that this process has joined."""
    if World.current is None:
        raise ValueError("there is no process group yet. Call init_process_group first.")
    return World.current


class _WithWorld(type):
    @property
    def WORLD(cls) -> ProcessGroup | None:
        """The default group, or None before `init_process_group`."""
        return None if World.current is None else World.current.default


class DefaultGroup(metaclass=_WithWorld):
    """Published as `group`: `group.WORLD` is the default group."""


class GroupMember(metaclass=_WithWorld):
    """`WORLD` is the default group, and `NON_GROUP_MEMBER` is what `new_group` gives to the ranks outside a group."""

    NON_GROUP_MEMBER = -100


def _at_exit() -> None:
    """Leave the job. Rank 0 then stays for as long as others need its hub."""
    error = sys.exception()  # a multiprocessing.Process gets here with its error still on the way out
    if ending.Rank.link is not None and error is not None and not (isinstance(error, SystemExit) and not error.code):
        ending.fail(error)
    if World.current is not None:
        World.current.close()
    _leave_for_good()
    for hub in rendezvous.hubs:
        if not ending.Rank.status:
            hub.finished.wait()


def _leave_for_good() -> None:
    """Part from a job that this rank had only withdrawn from, unless a failure is ending it."""
    if isinstance(ending.Rank.link, Job) and not ending.Rank.status:
        ending.Rank.link.leave()


def _meeting_place(init_method: str | None, store: Store | None, rank: int, size: int,
                   timeout: timedelta) -> tuple[Store, int, int]:
    if store is None:
        store, rank, size = next(meetings_at(init_method or "env://", rank, size, timeout=timeout))
    elif init_method is not None:
        raise AssertionError("init_method and store both say where the ranks meet. Pass only one of them.")
    elif rank == -1 or size == -1:
        raise AssertionError("rank and world_size must be given together with a store")
    rendezvous.check_place(rank, size)
    return store, rank, size


def _mpi_rank(backend: str, size: int) -> int | None:
    """This process's rank in MPI, if the job wants MPI and can use it. Under `srun` that must be asked for by name."""
    named = "mpi" in backends.by_device(backend).values()
    place = environment.mpi_place() or (environment.slurm_place() if named else None)
    wanted = size > 1 and "mpi" in backends.transport_names(backend, True).values()
    return place.rank if wanted and place and place.size == size and not mpi.obstacle() else None


@constrained(unsupported={"pg_options": _NO_OPTIONS}, ignored={"group_name": "PyTorch does not use it either."},
             differences=("The timeout is 30 minutes for every backend.", "`_ranks` must be empty."))
def init_process_group(backend: str | None = None, init_method: str | None = None, timeout: timedelta | None = None,
                       world_size: int = -1, rank: int = -1, store: Store | None = None, group_name: str = "",
                       pg_options: Any = None, device_id: Any = None, _ranks: Any = None) -> None:
    """Join the other ranks, and make the default group of all of them.

    They meet through `store`, or else through `init_method`: "env://" (the default), "tcp://HOST:PORT" or
    "file:///PATH". `timeout` bounds this call and every wait for another rank.
    """
    del group_name, pg_options
    if _ranks:
        raise NotImplementedError(f"the default group has every rank of the job, so _ranks cannot be {_ranks}")
    if World.current is not None:
        raise ValueError("this process already has a default process group. "
                         "Check is_initialized(), or call destroy_process_group first.")
    get_debug_level()  # a bad one raises before the others count on this rank
    timeout = default_pg_timeout if timeout is None else timeout
    seconds, given = seconds_of(timeout), Backend(backend) if backend else None
    backend = given or Backend.GLOO
    named, device = "mpi" in backends.by_device(backend).values(), _bound_device(device_id)
    if named:
        backends.require_mpi()
        if store is None and init_method is None and world_size in (-1, 1) and "WORLD_SIZE" not in os.environ:
            store, rank, world_size = HashStore(), 0, 1  # as MPI itself has it, without a launcher
    _leave_for_good()
    store, rank, world_size = _meeting_place(init_method, store, rank, world_size, timeout)
    job = rendezvous.join(store, rank, world_size, backend, _mpi_rank(backend, world_size), seconds)
    joined = World(job, store, given)
    if World.exit_hook is None or not World.exit_hook.still_active():
        # Unlike atexit, this also runs at the end of a multiprocessing.Process, and never in a forked worker.
        World.exit_hook = multiprocessing.util.Finalize(None, _at_exit, exitpriority=-1)
    try:
        if joined.has_mpi:
            mpi.start(world_size)
        wanted = backends.transport_names(given or backends.UNNAMED, False)["cuda"] == "xla"
        index = _own_index(job, device)
        if sum(card.host == job.cards[rank].host for card in job.cards) > 1:
            keep_to_gpu(index)
        joined.devices.join(_accelerator_name(index) if wanted and world_size > 1 else None, seconds)
        joined.default = joined.make_group(range(world_size), given, timeout)
    except BaseException:
        joined.close()
        raise
    joined.default.group_desc, joined.default.bound_device_id = "default_pg", device
    World.current = joined


def _own_index(job: Job, bound: devices.device | None) -> int:
    """The accelerator that the program has chosen so far, or else this rank's place on its host."""
    if bound is not None and bound.index is not None:
        return bound.index
    place = sum(card.host == job.cards[job.rank].host for card in job.cards[:job.rank])
    text = os.environ.get("LOCAL_RANK", "")
    return devices.Current.index or (int(text) if text.isdecimal() else place)


def _accelerator_name(index: int) -> str | None:
    if not may_have_accelerators() or not xla_usable() or not (count := accelerator_count()):
        return None
    return f"cuda:{index % count}"


def _bound_device(device_id: Any) -> devices.device | None:
    if device_id is None:
        return None
    device = devices.device(device_id)
    if device.type != "cuda" or device.index is None:
        raise ValueError(f"device_id names one GPU, such as 'cuda:0', but is {device_id!r}")
    devices.resolve(device)
    return device


def is_initialized() -> bool:
    """Whether there is a default group."""
    return World.current is not None


def member_of(given: Any) -> ProcessGroup | None:
    """A `group=` argument as a group; None if this rank is not in it."""
    if given is None:
        return world().default
    if given == GroupMember.NON_GROUP_MEMBER:
        return None
    if given not in world().groups:
        raise ValueError(f"{given!r} is not a process group of this job. Make one with new_group.")
    return given


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Free a group. For the default group this leaves the job, after which `init_process_group` works again."""
    if World.current is None:
        raise AssertionError("there is no process group to destroy")
    found = member_of(group)
    if found is World.current.default:
        World.current.close()
    elif found is not None:
        World.current.groups.remove(found)
        found._close()


@constrained(unsupported={"pg_options": _NO_OPTIONS},
             ignored={"use_local_synchronization": "Making a group never waits for other ranks."})
def new_group(ranks: Sequence[int] | None = None, timeout: timedelta | None = None, backend: str | None = None,
              pg_options: Any = None, use_local_synchronization: bool = False, group_desc: str | None = None,
              device_id: Any = None, sort_ranks: bool = True) -> Any:
    """A group of some ranks, by default all. The other ranks get `GroupMember.NON_GROUP_MEMBER`.

    Its backend is that of the default group unless given. Groups of the same ranks must be made in the same order.
    """
    del pg_options, use_local_synchronization
    joined = world()
    size = joined.default.size()
    members = list(range(size)) if ranks is None else [int(rank) for rank in ranks]
    if len(set(members)) < len(members) or not all(0 <= rank < size for rank in members):
        raise ValueError(f"a group's ranks must be distinct, and between 0 and {size - 1}, but are {members}")
    if joined.job.rank not in members:
        return GroupMember.NON_GROUP_MEMBER
    device = _bound_device(device_id) or joined.default.bound_device_id
    made = joined.make_group(sorted(members) if sort_ranks else members,
                             Backend(backend) if backend else joined.backend,
                             default_pg_timeout if timeout is None else timeout)
    made.group_desc, made.bound_device_id = group_desc or "undefined", device
    return made


@constrained(unsupported={"pg_options": _NO_OPTIONS})
def new_subgroups_by_enumeration(ranks_per_subgroup_list: Sequence[Sequence[int]], timeout: timedelta | None = None,
                                 backend: str | None = None, pg_options: Any = None,
                                 group_desc: str | None = None) -> tuple[Any, list[Any]]:
    """A group for each list of ranks. Returns the one that this rank is in (or None), and all of them."""
    listed = [rank for ranks in ranks_per_subgroup_list or () for rank in ranks]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(f"the subgroups must hold some rank, and none twice, but are {ranks_per_subgroup_list}")
    groups = [new_group(ranks, timeout, backend, pg_options, group_desc=group_desc)
              for ranks in ranks_per_subgroup_list]
    return next((item for item in groups if isinstance(item, ProcessGroup)), None), groups


@constrained(unsupported={"pg_options": _NO_OPTIONS})
def new_subgroups(group_size: int | None = None, group: ProcessGroup | None = None,
                  timeout: timedelta | None = None, backend: str | None = None, pg_options: Any = None,
                  group_desc: str | None = None) -> tuple[Any, list[Any]]:
    """Cut a group into runs of `group_size` ranks, by default as many as a host has accelerators."""
    parent = member_of(group)
    size = accelerator_count() if group_size is None else group_size
    if parent is None or size <= 0 or parent.size() % size:
        raise ValueError(f"group_size must be positive and divide the size of this rank's group, but is {size}")
    return new_subgroups_by_enumeration([parent._ranks[first:first + size] for first in range(0, parent.size(), size)],
                                        timeout, backend, pg_options, group_desc)


@constrained(unsupported={"pg_options": _NO_OPTIONS}, differences="It works on every backend.")
def split_group(parent_pg: ProcessGroup | None = None, split_ranks: Sequence[Sequence[int]] | None = None,
                timeout: timedelta | None = None, pg_options: Any = None, group_desc: str | None = None,
                backend: str | None = None) -> ProcessGroup | None:
    """The part of a group that this rank is in, or None. `split_ranks` lists the parts, counting within the group."""
    parent = member_of(parent_pg)
    if parent is None:
        return None
    listed = [rank for part in split_ranks or () for rank in part]
    if not split_ranks or not all(split_ranks) or len(set(listed) & set(range(parent.size()))) < len(listed):
        raise ValueError(f"split_ranks must be lists of distinct ranks between 0 and {parent.size() - 1}, none of them "
                         f"empty, but is {split_ranks}")
    if (own := next((part for part in split_ranks if parent.rank() in part), None)) is None:
        return None
    unnamed = world().backend is None and parent._kinds == world().default._kinds
    return new_group([parent._ranks[rank] for rank in sorted(own)], timeout,
                     backend or (None if unnamed else parent.name()), pg_options, group_desc=group_desc,
                     device_id=parent.bound_device_id, sort_ranks=False)
