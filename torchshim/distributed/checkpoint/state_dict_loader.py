"""`load`."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint import _arguments, _background, _entries, _reading
from torchshim.distributed.checkpoint._team import Team, group_for
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, _EmptyStateDictLoadPlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemReader
from torchshim.distributed.checkpoint.stateful import Stateful

__all__ = ["load", "load_state_dict"]


def _everything(reader: FileSystemReader, keys: Collection[str] | None = None) -> dict[str, Any]:
    """A checkpoint's entries with whole tensors, nested as they were saved. `keys` selects by the start of the name."""
    source = _reading.Source(reader)
    paths = source.metadata.planner_data or {}
    return _entries.nest({tuple(paths.get(name, (name,))): source.whole(name) for name in source.entries
                          if keys is None or any(f"{name}.".startswith(f"{key}.") for key in keys)})


@constrained(differences=("An object whose pickle calls functions of its own is built only if the entry that it "
                          "replaces is of the same kind, or `add_safe_globals` allows them.",
                          "Every shard must be present, also one that this rank does not read."))
def load(state_dict: Any, *, checkpoint_id: Any = None, storage_reader: Any = None,
         planner: DefaultLoadPlanner | None = None, process_group: Any = None, no_dist: bool = False) -> None:
    """Fill a state dict in place from the folder `checkpoint_id`, which any number of ranks may have written.

    Only the entries of `state_dict` are read, and of a DTensor only this rank's part. If anything is missing, damaged
    or of another shape, every rank raises, and none has changed anything.
    """
    _background.wait()
    team = Team(group_for(process_group, no_dist), "loading a distributed checkpoint")
    kind = type(storage_reader) if hasattr(storage_reader, "_load_into") else FileSystemReader
    reader = _arguments.storage(storage_reader, checkpoint_id, kind, "storage_reader")
    options = _arguments.plain(planner or DefaultLoadPlanner(), DefaultLoadPlanner, "planner")
    if isinstance(options, _EmptyStateDictLoadPlanner):
        state_dict.update(team.privately(lambda: _everything(reader, options.keys)))
        return
    state = team.privately(lambda: _entries.opened(state_dict))
    getattr(kind, "_load_into", _reading.load_from_folder)(reader, state, options, team)

    def hand_over() -> None:
        for key in sorted(state, key=str):
            if isinstance(state_dict[key], Stateful):
                state_dict[key].load_state_dict(state[key])
            else:
                state_dict[key] = state[key]

    team.each(hand_over)


@constrained(ignored={"coordinator_rank": "Every rank reads the index."})
def load_state_dict(state_dict: Any, storage_reader: Any, process_group: Any = None, coordinator_rank: int = 0,
                    no_dist: bool = False, planner: DefaultLoadPlanner | None = None) -> None:
    """The deprecated spelling of `load`."""
    warnings.warn("load_state_dict is deprecated; call load", FutureWarning, stacklevel=2)
    _load_state_dict(state_dict, storage_reader, process_group, coordinator_rank, no_dist, planner)


def _load_state_dict(state_dict: Any, storage_reader: Any, process_group: Any = None, coordinator_rank: int = 0,
                     no_dist: bool = False, planner: DefaultLoadPlanner | None = None) -> None:
    del coordinator_rank
    load(state_dict, storage_reader=storage_reader, planner=planner, process_group=process_group, no_dist=no_dist)


_populate(globals())
