"""The steps in which a checkpoint's records are written and read, wherever they are kept."""

from __future__ import annotations

import abc
import dataclasses
from typing import Any

from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex, StorageMeta
from torchshim.distributed.checkpoint.planner import LoadPlan, LoadPlanner, SavePlan, SavePlanner
from torchshim.futures import Future

__all__ = ["StorageReader", "StorageWriter", "WriteResult"]


@dataclasses.dataclass(frozen=True)
class WriteResult:
    """A record that was written, and the writer's note of where it is."""

    index: MetadataIndex
    size_in_bytes: int
    storage_data: Any


class _Storage(abc.ABC):
    @abc.abstractmethod
    def reset(self, checkpoint_id: Any = None) -> None:
        """Begin a save or a load, of another checkpoint if one is given."""

    @classmethod
    @abc.abstractmethod
    def validate_checkpoint_id(cls, checkpoint_id: Any) -> bool:
        """Whether this class can work with such an id."""

    @abc.abstractmethod
    def prepare_local_plan(self, plan: Any) -> Any:
        """This rank's plan, perhaps with `storage_data`."""

    @abc.abstractmethod
    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        """On the first rank only: the plans of all ranks, perhaps with `storage_data`."""


class StorageWriter(_Storage):
    """Where `save` writes. Every rank sets it up and writes its records, and then the first calls `finish`."""

    @abc.abstractmethod
    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Called before the plans are made."""

    @abc.abstractmethod
    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        """Write what `planner.resolve_data` gives for each item."""

    @abc.abstractmethod
    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        """Write the index, given the results of every rank."""

    def storage_meta(self) -> StorageMeta | None:
        """What the planner is told of this save."""
        return None


class StorageReader(_Storage):
    """Where `load` reads. Every rank reads the index, and then its own records."""

    @abc.abstractmethod
    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        """The checkpoint's index."""

    @abc.abstractmethod
    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Called before the plans are made."""

    @abc.abstractmethod
    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        """Give objects to `planner.load_bytes`, and copy boxes between its `resolve_tensor` and `commit_tensor`."""


def _finished(result: Any) -> Future[Any]:
    future: Future[Any] = Future()
    future.set_result(result)
    return future


_populate(globals())
