"""Which rank writes what, given all that each could write."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence

from torchshim.distributed.checkpoint import _boxes
from torchshim.distributed.checkpoint.metadata import BytesStorageMetadata, MetadataIndex, TensorStorageMetadata
from torchshim.distributed.checkpoint.planner import SavePlan, WriteItem

Entries = dict[str, TensorStorageMetadata | BytesStorageMetadata]
# Under DDP each rank's statistics differ by its last batch, and rank 0's are the model's.
_MAY_DIFFER = (".running_mean", ".running_var")


def _kind(item: WriteItem) -> str:
    """What all ranks must agree on."""
    data = item.tensor_data
    return "an object" if data is None else f"{data.properties.dtype._name}{list(data.size)}"


def _bytes(item: WriteItem) -> int:
    if item.tensor_data is None:
        return item.bytes_io_data.nbytes if item.bytes_io_data else 1
    return math.prod(item.tensor_data.chunk.sizes) * item.tensor_data.properties.dtype.itemsize


def shared_out(plans: Sequence[SavePlan], to_lowest_rank: bool) -> tuple[list[SavePlan], list[str]]:
    """The plans with one writer for each record, and the names whose copies are not equal."""
    firsts: dict[str, tuple[int, str]] = {}
    records: dict[MetadataIndex, dict[int, WriteItem]] = {}
    for rank, plan in enumerate(plans):
        for item in plan.items:
            first_rank, kind = firsts.setdefault(item.index.fqn, (rank, _kind(item)))
            if _kind(item) != kind:
                raise ValueError(f"{item.index.fqn!r} is {kind} on rank {first_rank}, but {_kind(item)} on rank "
                                 f"{rank}. Make it a DTensor, or give each rank's its own name.")
            if _bytes(item) or not item.tensor_storage_size():
                records.setdefault(item.index, {})[rank] = item
    shares: list[list[WriteItem]] = [[] for _ in plans]
    loads, differing = [0] * len(plans), []
    for index, copies in records.items():
        equal = len({item._checksum for item in copies.values()}) == 1
        if not equal and not f".{index.fqn}".endswith(_MAY_DIFFER):
            differing.append(index.fqn)
        writer = min(copies, key=loads.__getitem__ if equal and not to_lowest_rank else int)
        shares[writer].append(copies[writer])
        loads[writer] += _bytes(copies[writer])
    if lost := firsts.keys() - {index.fqn for index in records}:
        raise _not_whole(min(lost))
    return [dataclasses.replace(plan, items=items) for plan, items in zip(plans, shares)], differing


def _not_whole(name: str) -> ValueError:
    return ValueError(f"the ranks' parts of {name!r} do not make up its shape exactly. All ranks of its mesh must take "
                      "part in the save, with the same placements.")


def indexed(plans: Sequence[SavePlan]) -> tuple[list[SavePlan], Entries]:
    """The plans with each box's place in its tensor's list, and the entries of the index. Tensors must be whole."""
    entries: Entries = {}

    def entered(item: WriteItem) -> WriteItem:
        if (data := item.tensor_data) is None:
            entries[item.index.fqn] = BytesStorageMetadata()
            return item
        entry = entries.setdefault(item.index.fqn, TensorStorageMetadata(data.properties, data.size, []))
        assert isinstance(entry, TensorStorageMetadata), f"{item.index.fqn!r} is both a tensor and another object"
        entry.chunks.append(data.chunk)
        return dataclasses.replace(item, index=dataclasses.replace(item.index, index=len(entry.chunks) - 1))

    numbered = [dataclasses.replace(plan, items=list(map(entered, plan.items))) for plan in plans]
    for name, entry in entries.items():
        if isinstance(entry, TensorStorageMetadata) and not _boxes.tile(entry.chunks, _boxes.whole(entry.size)):
            raise _not_whole(name)
    return numbered, entries
