"""Plans, which say what each rank writes or reads, and the steps in which a planner makes them."""

from __future__ import annotations

import abc
import dataclasses
import enum
import io
import math
from typing import Any

import torchshim as torch
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint.metadata import (ChunkStorageMetadata, Metadata, MetadataIndex, StorageMeta,
                                                       TensorProperties)

__all__ = ["BytesIOWriteData", "LoadItemType", "LoadPlan", "LoadPlanner", "ReadItem", "SavePlan", "SavePlanner",
           "TensorWriteData", "WriteItem", "WriteItemType"]


class WriteItemType(enum.Enum):
    """A whole tensor, a box of a DTensor, or another object."""

    TENSOR = 1
    SHARD = 2
    BYTE_IO = 3


class LoadItemType(enum.Enum):
    """A box of a tensor, or another object."""

    TENSOR = 1
    BYTE_IO = 2


@dataclasses.dataclass(frozen=True)
class BytesIOWriteData:
    """The size of an object's record."""

    nbytes: int


@dataclasses.dataclass(frozen=True)
class TensorWriteData:
    """A box of a tensor whose whole shape is `size`."""

    chunk: ChunkStorageMetadata
    properties: TensorProperties
    size: torch.Size


@dataclasses.dataclass(frozen=True)
class WriteItem:
    """One record to write."""

    index: MetadataIndex
    type: WriteItemType
    bytes_io_data: BytesIOWriteData | None = None
    tensor_data: TensorWriteData | None = None
    # It tells whether the ranks' copies are equal. None where the placements say that they are.
    _checksum: int | None = dataclasses.field(default=None, compare=False, repr=False, kw_only=True)

    def tensor_storage_size(self) -> int | None:
        """The bytes of the whole tensor; None for another object."""
        data = self.tensor_data
        return None if data is None else math.prod(data.size) * data.properties.dtype.itemsize


@dataclasses.dataclass(frozen=True)
class ReadItem:
    """One copy, of a box of `lengths`, from a record to what a rank holds. Both offsets count from their corners."""

    type: LoadItemType
    dest_index: MetadataIndex
    dest_offsets: torch.Size
    storage_index: MetadataIndex
    storage_offsets: torch.Size
    lengths: torch.Size


@dataclasses.dataclass(frozen=True)
class SavePlan:
    """What a rank writes, with notes of the writer and of the planner."""

    items: list[WriteItem]
    storage_data: Any = None
    planner_data: Any = None
    usable: bool = True


@dataclasses.dataclass
class LoadPlan:
    """What a rank reads, with notes of the reader and of the planner."""

    items: list[ReadItem]
    storage_data: Any = None
    planner_data: Any = None


class SavePlanner(abc.ABC):
    """Turns the ranks' state dicts into records. `save` calls the methods in this order."""

    @abc.abstractmethod
    def set_up_planner(self, state_dict: dict[str, Any], storage_meta: StorageMeta | None = None,
                       is_coordinator: bool = False) -> None:
        """Take this rank's state."""

    @abc.abstractmethod
    def create_local_plan(self) -> SavePlan:
        """All that this rank could write."""

    @abc.abstractmethod
    def create_global_plan(self, all_plans: list[SavePlan]) -> tuple[list[SavePlan], Metadata]:
        """On the first rank only: what each rank shall write, and the checkpoint's index."""

    @abc.abstractmethod
    def finish_plan(self, new_plan: SavePlan) -> SavePlan:
        """Take this rank's share, and give the plan that the writer follows."""

    @abc.abstractmethod
    def resolve_data(self, write_item: WriteItem) -> Tensor | io.BytesIO:
        """The contents of a record."""


class LoadPlanner(abc.ABC):
    """Says which records a rank reads, and where they go. `load` calls the methods in this order."""

    @abc.abstractmethod
    def set_up_planner(self, state_dict: dict[str, Any], metadata: Metadata | None = None,
                       is_coordinator: bool = False) -> None:
        """Take this rank's state, and the checkpoint's index."""

    @abc.abstractmethod
    def create_local_plan(self) -> LoadPlan:
        """What this rank needs."""

    def create_global_plan(self, global_plan: list[LoadPlan]) -> list[LoadPlan]:
        """On the first rank only: what each rank shall read."""
        return global_plan

    def finish_plan(self, central_plan: LoadPlan) -> LoadPlan:
        """Take this rank's share, and give the plan that the reader follows."""
        return central_plan

    def load_bytes(self, read_item: ReadItem, value: io.BytesIO) -> None:
        """Take the record of an object."""
        raise self._lacking("load_bytes", read_item)

    def resolve_bytes(self, read_item: ReadItem) -> io.BytesIO:
        """A file for an object's record, which a reader of the user's may ask for."""
        raise self._lacking("resolve_bytes", read_item)

    def resolve_tensor(self, read_item: ReadItem) -> Tensor:
        """The tensor, of the shape `read_item.lengths`, into which the reader copies."""
        raise self._lacking("resolve_tensor", read_item)

    def commit_tensor(self, read_item: ReadItem, tensor: Tensor) -> None:
        """Called when the reader has filled what `resolve_tensor` gave."""

    def _lacking(self, method: str, item: ReadItem) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} must define {method} to load {item.dest_index.fqn!r}")


_populate(globals())
