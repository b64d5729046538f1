"""`load`."""

from __future__ import annotations

import warnings
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint import _arguments, _background, _entries
from torchshim.distributed.checkpoint._team import Team, group_for
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, _EmptyStateDictLoadPlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemReader
from torchshim.distributed.checkpoint.planner import LoadPlan, LoadPlanner
from torchshim.distributed.checkpoint.stateful import Stateful
from torchshim.distributed.checkpoint.storage import StorageReader

__all__ = ["load", "load_state_dict"]


def _refuse_mixture() -> None:
    raise RuntimeError("the ranks found different checkpoints. Give all the same folder, or pass no_dist=True.")


def _load_into(reader: Any, state: dict[Any, Any], planner: LoadPlanner, team: Team) -> None:
    """Fill a state dict, in which no `Stateful` is left."""

    def local_plan() -> tuple[Any, LoadPlan]:
        metadata = reader.read_metadata()
        planner.set_up_planner(state, metadata, not team.rank)
        _arguments.set_up(reader.set_up_storage_reader, team, metadata)
        return getattr(metadata.storage_meta, "save_id", None), reader.prepare_local_plan(planner.create_local_plan())

    def rehearse() -> LoadPlan:
        final = planner.finish_plan(plans[team.rank])
        if type(reader).read_data is FileSystemReader.read_data:
            reader._rehearse(final, planner)
        return final

    def read() -> None:
        if isinstance(planner, DefaultLoadPlanner):
            planner._make_room(plan)
        reader.read_data(plan, planner).wait()

    saves, wishes = zip(*team.each(local_plan))
    if len(set(saves)) > 1:
        team.each(_refuse_mixture)
    plans = team.first(lambda: reader.prepare_global_plan(planner.create_global_plan(list(wishes))))
    plan = team.privately(rehearse)
    team.each(read)


@constrained(differences=("An object whose pickle calls functions of its own is built only if the entry that it "
                          "replaces is of the same kind, or `add_safe_globals` allows them.",
                          "Every shard must be present, also one that this rank does not read."))
def load(state_dict: Any, *, checkpoint_id: Any = None, storage_reader: Any = None,
         planner: LoadPlanner | None = None, process_group: Any = None, no_dist: bool = False) -> None:
    """Fill a state dict in place from the folder `checkpoint_id`, which any number of ranks may have written.

    Only the entries of `state_dict` are read, and of a DTensor only this rank's part. If anything is missing, damaged
    or of another shape, every rank raises, and none has changed anything.
    """
    _background.wait()
    team = Team(group_for(process_group, no_dist), "loading a distributed checkpoint")
    kind = type(storage_reader) if hasattr(storage_reader, "_load_into") else StorageReader
    reader = _arguments.storage(storage_reader, checkpoint_id, FileSystemReader, kind, "storage_reader")
    planner = _arguments.checked(planner or DefaultLoadPlanner(), LoadPlanner, "planner")
    state = team.privately(lambda: _entries.opened(state_dict))
    getattr(kind, "_load_into", _load_into)(reader, state, planner, team)
    if isinstance(planner, _EmptyStateDictLoadPlanner):
        state_dict.update(planner._nested())
        return

    def hand_over() -> None:
        for key in sorted(state, key=str):
            if isinstance(state_dict.get(key), Stateful):
                state_dict[key].load_state_dict(state[key])
            else:
                state_dict[key] = state[key]

    team.each(hand_over)


@constrained(ignored={"coordinator_rank": "Every rank reads the index."})
def load_state_dict(state_dict: Any, storage_reader: Any, process_group: Any = None, coordinator_rank: int = 0,
                    no_dist: bool = False, planner: LoadPlanner | None = None) -> None:
    """The deprecated spelling of `load`."""
    warnings.warn("load_state_dict is deprecated; call load", FutureWarning, stacklevel=2)
    _load_state_dict(state_dict, storage_reader, process_group, coordinator_rank, no_dist, planner)


def _load_state_dict(state_dict: Any, storage_reader: Any, process_group: Any = None, coordinator_rank: int = 0,
                     no_dist: bool = False, planner: LoadPlanner | None = None) -> None:
    del coordinator_rank
    load(state_dict, storage_reader=storage_reader, planner=planner, process_group=process_group, no_dist=no_dist)


_populate(globals())
