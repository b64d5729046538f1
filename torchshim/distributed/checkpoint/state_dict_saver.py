"""`save` and `async_save`."""

from __future__ import annotations

import concurrent.futures
import contextlib
import dataclasses
import enum
import io
import uuid
import warnings
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _arguments, _background, _entries, _shards
from torchshim.distributed.checkpoint._team import Team, group_for
from torchshim.distributed.checkpoint.api import CheckpointException
from torchshim.distributed.checkpoint.default_planner import DefaultSavePlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemWriter
from torchshim.distributed.checkpoint.hf_storage import HuggingFaceStorageWriter
from torchshim.distributed.checkpoint.metadata import Metadata
from torchshim.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem
from torchshim.distributed.checkpoint.staging import AsyncStager
from torchshim.distributed.checkpoint.storage import StorageWriter

__all__ = ["AsyncCheckpointerType", "AsyncSaveResponse", "async_save", "save", "save_state_dict"]

_TASK = "saving a distributed checkpoint"
_ALWAYS_TOGETHER = {"use_collectives": "The ranks must agree that all have written before a checkpoint counts."}
_COPIES = "Where ranks hold different values under one name, the first rank's is saved, with a warning."


class AsyncCheckpointerType(enum.Enum):
    """Where PyTorch runs a save in the background."""

    THREAD = "thread"
    PROCESS = "process"


@dataclasses.dataclass
class AsyncSaveResponse:
    """When the state may change again, and when the checkpoint is written."""

    staging_completion: concurrent.futures.Future[None]
    upload_completion: concurrent.futures.Future[Metadata]


class _Frozen:
    """Stands for a planner, with copies of what it gave for the items of a plan."""

    def __init__(self, planner: SavePlanner, plan: SavePlan) -> None:
        self._planner, self._records = planner, {}
        for item in plan.items:
            data = planner.resolve_data(item)
            self._records[item.index] = _shards.compact(data) if isinstance(data, Tensor) else io.BytesIO(
                data.getvalue())

    def resolve_data(self, write_item: WriteItem) -> Any:
        """The copy."""
        return self._records[write_item.index]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._planner, name)


class _Save:
    """One save. Making it gives each rank its plan, and `write` does the rest."""

    def __init__(self, state: Any, checkpoint_id: Any, writer: Any, planner: Any, team: Team) -> None:
        writer = _arguments.storage(writer, checkpoint_id, FileSystemWriter, StorageWriter, "storage_writer")
        if isinstance(writer, FileSystemWriter):
            writer.save_id = str(uuid.uuid4())  # whatever `reset` does: a failed save deletes the files with its id
        # A subclass may keep notes on itself, so it is not copied.
        self.writer = writer._pinned() if type(writer) in (FileSystemWriter, HuggingFaceStorageWriter) else writer
        self.planner = _arguments.checked(planner or DefaultSavePlanner(), SavePlanner, "planner")
        offers = team.each(lambda: self._local_plan(state, team))
        plans, self.metadata, names, self.token = team.first(lambda: self._global_plan(offers))
        self.plan = team.privately(lambda: self.planner.finish_plan(plans[team.rank]))
        if names:
            warnings.warn(f"the ranks hold different values for {', '.join(names[:5])}{' and more' * (len(names) > 5)}"
                          ", and only the first rank's are saved. Give each rank's its own name; for a model with "
                          "sharded state or experts, use get_state_dict.", stacklevel=4)

    def _local_plan(self, state: Any, team: Team) -> SavePlan:
        self.planner.set_up_planner(state_dict=_entries.opened(state), storage_meta=self.writer.storage_meta(),
                                    is_coordinator=not team.rank)
        _arguments.set_up(self.writer.set_up_storage_writer, team)
        return self.writer.prepare_local_plan(self.planner.create_local_plan())

    def _global_plan(self, offers: list[SavePlan]) -> tuple[list[SavePlan], Metadata, list[str], str | None]:
        plans, metadata = self.planner.create_global_plan(offers)
        return (self.writer.prepare_global_plan(plans), metadata, getattr(self.planner, "_differing", []),
                self.writer._token if isinstance(self.writer, FileSystemWriter) else None)

    def freeze(self) -> None:
        """Copy this rank's share, so that training can go on."""
        self.planner = _Frozen(self.planner, self.plan)

    def write(self, team: Team) -> Metadata:
        """Write the records, and then the index that makes them the checkpoint."""
        writer = self.writer
        with contextlib.ExitStack() as stack:
            if self.token:
                team.first(lambda: stack.enter_context(writer._claimed()))
            try:
                results = team.each(lambda: writer.write_data(self.plan, self.planner).wait())
            except CheckpointException:
                if self.token:
                    writer._abandon(self.token)
                raise
            finally:
                self.planner = None
            return team.first(lambda: writer.finish(metadata=self.metadata, results=results) or self.metadata)


@constrained(unsupported=_ALWAYS_TOGETHER, differences=_COPIES)
def save(state_dict: Any, *, checkpoint_id: Any = None, storage_writer: StorageWriter | None = None,
         planner: SavePlanner | None = None, process_group: Any = None, no_dist: bool = False,
         use_collectives: bool = True) -> Metadata:
    """Write a state dict to the folder `checkpoint_id`. Every rank of the group calls this, and writes its share.

    With `no_dist`, or without a process group, this process writes alone. If the save fails or is killed, a checkpoint
    that was in the folder stays whole.
    """
    del use_collectives
    _background.wait()
    team = Team(group_for(process_group, no_dist), _TASK)
    return _Save(state_dict, checkpoint_id, storage_writer, planner, team).write(team)


@constrained(unsupported=_ALWAYS_TOGETHER,
             ignored={"async_checkpointer_type": "A thread writes the same files as a process."},
             differences=(_COPIES, "It first waits for the previous save, and errors in the state dict are raised at "
                          "the call."))
def async_save(state_dict: Any, *, checkpoint_id: Any = None, storage_writer: StorageWriter | None = None,
               planner: SavePlanner | None = None, process_group: Any = None,
               async_checkpointer_type: AsyncCheckpointerType = AsyncCheckpointerType.THREAD,
               async_stager: AsyncStager | None = None, no_dist: bool = False, use_collectives: bool = True) -> Any:
    """`save` from a copy of the state, in the background. The future's `result()` waits for it, or raises its error.

    If `async_stager` makes the copy and gives it as a future, the result is an `AsyncSaveResponse`.
    """
    del async_checkpointer_type, use_collectives
    _background.wait()  # or copies would pile up
    team, deferred = Team(group_for(process_group, no_dist), _TASK), False
    if stager := async_stager or (storage_writer if isinstance(storage_writer, AsyncStager) else None):
        state_dict, deferred = team.privately(lambda: _staged(stager, state_dict))
    job = _Save(state_dict, checkpoint_id, storage_writer, planner, team)
    if not stager:
        team.each(job.freeze)
    group = _background.twin_of(team.group) if team.group and team.size > 1 else None
    written = _background.submit(lambda: job.write(Team(group, _TASK)), group)
    if not deferred:
        return written
    response = AsyncSaveResponse(concurrent.futures.Future(), written)
    response.staging_completion.set_result(None)
    return response


def _staged(stager: AsyncStager, state: Any) -> tuple[Any, bool]:
    """A stager's complete copy, and whether it came as a future."""
    staged = stager.stage(_entries.opened(state))
    if isinstance(staged, concurrent.futures.Future):
        return staged.result(), True
    if stager.should_synchronize_after_execute:
        stager.synchronize_staging()
    return staged, False


@constrained(ignored={"coordinator_rank": "Rank 0 of the group writes the index, which is the same on every rank."})
def save_state_dict(state_dict: Any, storage_writer: StorageWriter, process_group: Any = None,
                    coordinator_rank: int = 0, no_dist: bool = False,
                    planner: SavePlanner | None = None) -> Metadata:
    """The deprecated spelling of `save`."""
    del coordinator_rank
    warnings.warn("save_state_dict is deprecated; call save", FutureWarning, stacklevel=2)
    return save(state_dict, storage_writer=storage_writer, planner=planner, process_group=process_group,
                no_dist=no_dist)


_populate(globals())
