"""`save` and `async_save`."""

from __future__ import annotations

import concurrent.futures
import contextlib
import copy
import enum
import functools
import uuid
import warnings
import zlib
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim.distributed.checkpoint import _arguments, _background, _entries, _index, _objects, _plan, _shards
from torchshim.distributed.checkpoint._plan import Offer
from torchshim.distributed.checkpoint._team import Team, group_for
from torchshim.distributed.checkpoint.api import CheckpointException
from torchshim.distributed.checkpoint.default_planner import DefaultSavePlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemWriter
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex, StorageMeta, TensorProperties

__all__ = ["AsyncCheckpointerType", "async_save", "save", "save_state_dict"]

_TASK = "saving a distributed checkpoint"
_ALWAYS_TOGETHER = {"use_collectives": "The ranks must agree that all have written before a checkpoint counts."}
_COPIES = "Where ranks hold different values under one name, the first rank's is saved, with a warning."


class AsyncCheckpointerType(enum.Enum):
    """Where PyTorch runs a save in the background."""

    THREAD = "thread"
    PROCESS = "process"


def _compact(tensor: Tensor) -> Tensor:
    """A tensor's elements alone, in a plain tensor on the CPU that later writes do not reach."""
    return wrap_host(np.array(host_array(tensor, "a checkpoint"), order="C"))


class _Save:
    """One save. Making it takes this rank's share of the state, and `write` does the rest."""

    def __init__(self, state: Any, checkpoint_id: Any, writer: Any, planner: Any, team: Team) -> None:
        self.writer = copy.copy(_arguments.storage(writer, checkpoint_id, FileSystemWriter, "storage_writer"))
        options = _arguments.plain(planner or DefaultSavePlanner(), DefaultSavePlanner, "planner")
        self.named, self.writer.path = str(self.writer.path), self.writer.path.absolute()
        self.records: dict[MetadataIndex, Any] = {}  # bytes, or a function that gives a tensor
        offers = team.each(lambda: self._offers(state, options.flatten_state_dict, team.size > 1))
        self.plan = team.privately(lambda: _plan.plan(offers, options.dedup_save_to_lowest_rank))
        self.records = {key: item for key, item in self.records.items() if self.plan.writers.get(key) == team.rank}
        if names := self.plan.differing:
            warnings.warn(f"the ranks hold different values for {', '.join(names[:5])}{' and more' * (len(names) > 5)}"
                          ", and only the first rank's are saved. Give each rank's its own name; for a model with "
                          "sharded state or experts, use get_state_dict.", stacklevel=4)

    def _offers(self, state: Any, nested: bool, compared: bool) -> list[Offer]:
        offers = []
        for name, entry in _entries.flatten(_entries.opened(state), nested)[0].items():
            value = entry.value
            if not isinstance(value, Tensor):
                record = _objects.dumps(value)
                offers.append(Offer(name, entry.path, len(record), zlib.crc32(record)))
                self.records[offers[-1].key] = record
                if needed := _objects.beyond_data(record):
                    warnings.warn(f"{name!r} is rebuilt by {', '.join(needed)}. To load it, have a value of the same "
                                  "kind in the state dict, or pass those to torch.serialization.add_safe_globals.",
                                  stacklevel=2)
                continue
            if value.is_meta:
                raise ValueError(f"{name!r} is on the meta device, and has no values to save")
            properties = TensorProperties(value.dtype, requires_grad=value.requires_grad)
            for box, part in _shards.parts_of(_shards.settled(value)):
                checksum = zlib.crc32(np.ascontiguousarray(host_array(part, "a checkpoint")).reshape(-1).view(
                    np.uint8).data) if compared and not _shards.is_global(value) else None
                offers.append(Offer(name, entry.path, part.nbytes, checksum, properties, tuple(value.shape), box))
                self.records[offers[-1].key] = functools.partial(_compact, part)
        return offers

    def freeze(self) -> None:
        """Copy the tensors, so that training can go on."""
        self.records = {key: item if isinstance(item, bytes) else functools.partial(lambda made: made, item())
                        for key, item in self.records.items()}

    def write(self, team: Team) -> Metadata:
        """Write the files, and then the index that makes them the checkpoint."""
        writer, metadata = self.writer, self.plan.metadata
        with contextlib.ExitStack() as stack:
            save_id = team.first(lambda: stack.enter_context(writer._claimed()) or str(uuid.uuid4()))
            token = save_id.rpartition("-")[2]
            try:
                places = team.each(lambda: writer._write(team.rank, token, self.records))
            except CheckpointException:
                writer._delete(lambda name: token in name)
                raise
            finally:
                self.records = {}
            metadata.storage_data = {key: places[rank][key] for key, rank in self.plan.writers.items()}
            metadata.storage_meta, metadata.version = StorageMeta(self.named, save_id), _index.VERSION
            team.first(lambda: writer._commit(metadata, token))
        return metadata


@constrained(unsupported=_ALWAYS_TOGETHER, differences=_COPIES)
def save(state_dict: Any, *, checkpoint_id: Any = None, storage_writer: FileSystemWriter | None = None,
         planner: DefaultSavePlanner | None = None, process_group: Any = None, no_dist: bool = False,
         use_collectives: bool = True) -> Metadata:
    """Write a state dict to the folder `checkpoint_id`. Every rank of the group calls this, and writes its share.

    With `no_dist`, or without a process group, this process writes alone. If the save fails or is killed, a checkpoint
    that was in the folder stays whole.
    """
    del use_collectives
    _background.wait()
    team = Team(group_for(process_group, no_dist), _TASK)
    return _Save(state_dict, checkpoint_id, storage_writer, planner, team).write(team)


@constrained(unsupported={**_ALWAYS_TOGETHER, "async_stager": "The call itself copies the state to the host."},
             ignored={"async_checkpointer_type": "A thread writes the same files as a process."},
             differences=(_COPIES, "It first waits for the previous save, and errors in the state dict are raised at "
                          "the call."))
def async_save(state_dict: Any, *, checkpoint_id: Any = None, storage_writer: FileSystemWriter | None = None,
               planner: DefaultSavePlanner | None = None, process_group: Any = None,
               async_checkpointer_type: AsyncCheckpointerType = AsyncCheckpointerType.THREAD, async_stager: Any = None,
               no_dist: bool = False, use_collectives: bool = True) -> concurrent.futures.Future[Metadata]:
    """`save` from a copy of the state, in the background. The future's `result()` waits for it, or raises its error."""
    del async_checkpointer_type, async_stager, use_collectives
    _background.wait()  # or copies would pile up
    team = Team(group_for(process_group, no_dist), _TASK)
    job = _Save(state_dict, checkpoint_id, storage_writer, planner, team)
    team.each(job.freeze)
    group = _background.twin_of(team.group) if team.group and team.size > 1 else None
    return _background.submit(lambda: job.write(Team(group, _TASK)), group)


@constrained(ignored={"coordinator_rank": "Rank 0 of the group writes the index, which is the same on every rank."})
def save_state_dict(state_dict: Any, storage_writer: FileSystemWriter, process_group: Any = None,
                    coordinator_rank: int = 0, no_dist: bool = False,
                    planner: DefaultSavePlanner | None = None) -> Metadata:
    """The deprecated spelling of `save`."""
    del coordinator_rank
    warnings.warn("save_state_dict is deprecated; call save", FutureWarning, stacklevel=2)
    return save(state_dict, storage_writer=storage_writer, planner=planner, process_group=process_group,
                no_dist=no_dist)


_populate(globals())
