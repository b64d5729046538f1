"""The planners that `save` and `load` use unless they are given others."""

from __future__ import annotations

import dataclasses
import io
import warnings
import zlib
from collections.abc import Collection
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import distributed as dist
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor, host_array
from torchshim.distributed.checkpoint import _boxes, _entries, _objects, _plan, _reading, _shards
from torchshim.distributed.checkpoint.metadata import (Metadata, MetadataIndex, StorageMeta, TensorProperties,
                                                       TensorStorageMetadata)
from torchshim.distributed.checkpoint.planner import (BytesIOWriteData, LoadItemType, LoadPlan, LoadPlanner, ReadItem,
                                                      SavePlan, SavePlanner, TensorWriteData, WriteItem, WriteItemType)
from torchshim.distributed.checkpoint.planner_helpers import create_read_items_for_chunk_list
from torchshim.distributed.checkpoint.utils import find_state_dict_object
from torchshim.nn.modules._state import uncompiled

__all__ = ["DefaultLoadPlanner", "DefaultSavePlanner", "create_default_global_load_plan",
           "create_default_global_save_plan", "create_default_local_load_plan", "create_default_local_save_plan"]

_NO_SHARDED_TENSORS = "It concerns ShardedTensor, which torchshim does not have."


def _object_item(name: str, value: Any) -> WriteItem:
    record = _objects.dumps(value)
    if needed := _objects.beyond_data(record):
        warnings.warn(f"{name!r} is rebuilt by {', '.join(needed)}. To load it, have a value of the same kind in the "
                      "state dict, or pass those to torch.serialization.add_safe_globals.", stacklevel=2)
    return WriteItem(MetadataIndex(name), WriteItemType.BYTE_IO, BytesIOWriteData(len(record)),
                     _checksum=zlib.crc32(record))


def _tensor_items(name: str, tensor: Tensor) -> list[WriteItem]:
    if tensor.is_meta:
        raise ValueError(f"{name!r} is on the meta device, and has no values to save")
    if not _shards.is_settled(tensor):
        raise ValueError(f"{name!r} has Partial placements. Redistribute it, or call the default set_up_planner.")
    kind, checksum = WriteItemType.SHARD if _shards.is_global(tensor) else WriteItemType.TENSOR, None
    if kind is WriteItemType.TENSOR and dist.is_initialized() and dist.get_world_size() > 1:
        checksum = zlib.crc32(np.ascontiguousarray(host_array(tensor, "a checkpoint")).reshape(-1).view(np.uint8).data)
    return [WriteItem(MetadataIndex(name, box.offsets), kind, _checksum=checksum, tensor_data=TensorWriteData(
        box, TensorProperties(tensor.dtype, requires_grad=tensor.requires_grad), tensor.shape))
            for box, _ in _shards.parts_of(tensor)]


@constrained(ignored={"is_coordinator": "PyTorch does not use it either."})
def create_default_local_save_plan(state_dict: dict[str, Any], is_coordinator: bool) -> SavePlan:
    """An item for each object and each box of a tensor in a flat state dict."""
    del is_coordinator
    return SavePlan([item for name, value in state_dict.items() for item in (
        _tensor_items(name, value) if isinstance(value, Tensor) else [_object_item(name, value)])])


def create_default_global_save_plan(all_plans: list[SavePlan],
                                    rewrite_index_hints: bool = True) -> tuple[list[SavePlan], Metadata]:
    """The index for plans in which no record comes twice, and those plans, by default with their boxes numbered."""
    numbered, entries = _plan.indexed(all_plans)
    return numbered if rewrite_index_hints else all_plans, Metadata(entries)


def create_default_local_load_plan(state_dict: dict[str, Any], metadata: Metadata, strict: bool = True) -> LoadPlan:
    """The copies that fill a flat state dict. Unless `strict`, entries that the checkpoint lacks are left out."""
    saved, items, origin = metadata.state_dict_metadata, [], torch.Size([0])
    shapes = {name: getattr(entry, "size", None) for name, entry in saved.items()}
    for name, source in _reading.sources(state_dict, shapes, strict).items():
        if isinstance(entry := saved[source], TensorStorageMetadata):
            boxes = [box for box, _ in _shards.parts_of(state_dict[name])]
            items += [dataclasses.replace(item, dest_index=dataclasses.replace(item.dest_index, fqn=name))
                      for item in create_read_items_for_chunk_list(source, entry, boxes)]
        else:
            items.append(ReadItem(LoadItemType.BYTE_IO, MetadataIndex(name), origin, MetadataIndex(source), origin,
                                  origin))
    return LoadPlan(items)


def create_default_global_load_plan(all_plans: list[LoadPlan]) -> list[LoadPlan]:
    """The plans as they are: each rank reads what it needs."""
    return all_plans


@constrained(ignored={"flatten_sharded_tensors": _NO_SHARDED_TENSORS,
                      "dedup_replicated_tensors": "What several ranks hold is always written once, as in PyTorch.",
                      "enable_plan_caching": "It only saves time."})
class DefaultSavePlanner(SavePlanner):
    """Writes each object, and each box that a rank holds of a tensor, once.

    flatten_state_dict: store nested dicts entry by entry. Without it, each is one object.
    dedup_save_to_lowest_rank: the first rank that holds something writes it, where otherwise they share the work.
    """

    state_dict: dict[str, Any]  # by dotted name
    plan: SavePlan
    global_plan: list[SavePlan]
    metadata: Metadata

    def __init__(self, flatten_state_dict: bool = True, flatten_sharded_tensors: bool = True,
                 dedup_replicated_tensors: bool | None = None, dedup_save_to_lowest_rank: bool = False,
                 enable_plan_caching: bool = False) -> None:
        del dedup_replicated_tensors, enable_plan_caching
        self.flatten_state_dict, self.flatten_sharded_tensors = flatten_state_dict, flatten_sharded_tensors
        self.dedup_save_to_lowest_rank, self.is_coordinator = dedup_save_to_lowest_rank, False
        self.mappings: dict[str, _entries.Path] = {}
        self._differing: list[str] = []

    def set_up_planner(self, state_dict: dict[str, Any], storage_meta: StorageMeta | None = None,
                       is_coordinator: bool = False) -> None:
        entries = _entries.flatten(state_dict, self.flatten_state_dict)[0]
        self.mappings, self.is_coordinator = {name: entry.path for name, entry in entries.items()}, is_coordinator
        self.state_dict = {name: _shards.settled(entry.value) for name, entry in entries.items()}

    def create_local_plan(self) -> SavePlan:
        self.plan = dataclasses.replace(create_default_local_save_plan(self.state_dict, self.is_coordinator),
                                        planner_data=self.mappings)
        return self.plan

    def create_global_plan(self, all_plans: list[SavePlan]) -> tuple[list[SavePlan], Metadata]:
        shares, self._differing = _plan.shared_out(all_plans, self.dedup_save_to_lowest_rank)
        self.global_plan, metadata = create_default_global_save_plan(shares)
        entries = metadata.state_dict_metadata  # put back in the order of the state dicts
        self.metadata = Metadata({item.index.fqn: entries[item.index.fqn] for plan in all_plans for item in plan.items},
                                 {name: path for plan in all_plans if isinstance(plan.planner_data, dict)
                                  for name, path in plan.planner_data.items()})
        return self.global_plan, self.metadata

    def finish_plan(self, new_plan: SavePlan) -> SavePlan:
        self.plan = new_plan
        return new_plan

    def resolve_data(self, write_item: WriteItem) -> Tensor | io.BytesIO:
        return self.transform_object(write_item, self.lookup_object(write_item.index))

    def lookup_object(self, index: MetadataIndex) -> Any:
        """The object, or the box of a tensor, that a record is made from."""
        return find_state_dict_object(self.state_dict, index)

    def transform_object(self, write_item: WriteItem, object: Any) -> Any:  # pylint: disable=redefined-builtin
        """A tensor as it is, and any other object as the bytes of `torch.save`."""
        return io.BytesIO(_objects.dumps(object)) if write_item.type is WriteItemType.BYTE_IO else object


@constrained(ignored={"flatten_sharded_tensors": _NO_SHARDED_TENSORS})
class DefaultLoadPlanner(LoadPlanner):
    """Fills a state dict in place. With `allow_partial_load`, entries that the checkpoint lacks keep their values."""

    original_state_dict: dict[str, Any]
    state_dict: dict[str, Any]  # by dotted name
    metadata: Any

    def __init__(self, flatten_state_dict: bool = True, flatten_sharded_tensors: bool = True,
                 allow_partial_load: bool = False) -> None:
        self.flatten_state_dict, self.flatten_sharded_tensors = flatten_state_dict, flatten_sharded_tensors
        self.allow_partial_load, self.is_coordinator = allow_partial_load, False
        self.mappings: dict[str, _entries.Path] = {}
        self._entries: dict[str, _entries.Entry] = {}

    def set_up_planner(self, state_dict: dict[str, Any], metadata: Metadata | None = None,
                       is_coordinator: bool = False) -> None:
        self.original_state_dict, self.metadata, self.is_coordinator = state_dict, metadata, is_coordinator
        self._entries = _reading.flattened(state_dict, self.flatten_state_dict,
                                           metadata.state_dict_metadata if metadata else ())
        self.mappings = {name: entry.path for name, entry in self._entries.items()}
        self.state_dict = {name: entry.value for name, entry in self._entries.items()}

    def create_local_plan(self) -> LoadPlan:
        return create_default_local_load_plan(self.state_dict, self.metadata, not self.allow_partial_load)

    def load_bytes(self, read_item: ReadItem, value: io.BytesIO) -> None:
        self._replace(read_item.dest_index.fqn, self._rebuilt(read_item, value))

    def resolve_tensor(self, read_item: ReadItem) -> Tensor:
        return self.transform_tensor(read_item, self.lookup_tensor(read_item.dest_index))

    def lookup_tensor(self, index: MetadataIndex) -> Tensor:
        """The box of a tensor that this rank holds."""
        return find_state_dict_object(self.state_dict, index)

    def transform_tensor(self, read_item: ReadItem, tensor: Tensor) -> Tensor:
        """The part of that box which one record fills."""
        return _boxes.cut(tensor, read_item.dest_offsets, read_item.lengths)

    def _rebuilt(self, item: ReadItem, record: io.BytesIO) -> Any:
        return _objects.load(record, None, self.state_dict[item.dest_index.fqn])

    def _replace(self, name: str, value: Any) -> None:
        self.state_dict[name] = value
        if entry := self._entries.get(name):
            entry.holder[entry.key] = value

    def _make_room(self, plan: LoadPlan) -> None:
        """Replace the tensors that are to be loaded and cannot be written to, also where this rank has no element."""
        loaded = {item.dest_index.fqn for item in plan.items}
        saved = set(map(uncompiled, self.metadata.state_dict_metadata))
        for name, item in self.state_dict.items():
            if _shards.is_unwritable(item) and (name in loaded or uncompiled(name) in saved):
                self._replace(name, _shards.blank_like(item))


class _EmptyStateDictLoadPlanner(DefaultLoadPlanner):
    """Has `_load_state_dict` fill an empty dict with whole tensors: all entries, or those under one of `keys`."""

    def __init__(self, keys: Collection[str] | None = None) -> None:
        super().__init__()
        self.keys = keys

    def set_up_planner(self, state_dict: dict[str, Any], metadata: Any = None, is_coordinator: bool = False) -> None:
        super().set_up_planner({
            name: torch.empty(entry.size, dtype=entry.properties.dtype, device="meta")
            if isinstance(entry, TensorStorageMetadata) else None
            for name, entry in metadata.state_dict_metadata.items()
            if self.keys is None or any(f"{name}.".startswith(f"{key}.") for key in self.keys)},
            metadata, is_coordinator)

    def _nested(self) -> dict[str, Any]:
        paths = self.metadata.planner_data or {}
        return _entries.nest({tuple(paths.get(name, (name,))): item for name, item in self.state_dict.items()})


_populate(globals())
