"""Which rank writes what. Every rank works out the same plan from what all of them offer."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from torchshim.distributed.checkpoint import _boxes
from torchshim.distributed.checkpoint._boxes import Box
from torchshim.distributed.checkpoint._entries import Path
from torchshim.distributed.checkpoint.metadata import (BytesStorageMetadata, Metadata, MetadataIndex, TensorProperties,
                                                       TensorStorageMetadata)

# Under DDP each rank's statistics differ by its last batch, and rank 0's are the model's.
_MAY_DIFFER = (".running_mean", ".running_var")


class Offer(NamedTuple):
    """An object, or a box of a tensor, that a rank holds."""

    name: str
    path: Path
    nbytes: int
    checksum: int | None  # None where the placements say that the copies are equal
    properties: TensorProperties | None = None
    shape: tuple[int, ...] = ()
    box: Box | None = None

    @property
    def key(self) -> MetadataIndex:
        """The name of its record."""
        return MetadataIndex(self.name, None if self.box is None else self.box.offsets)

    @property
    def kind(self) -> str:
        """What all ranks must agree on."""
        return "an object" if self.properties is None else f"{self.properties.dtype._name}{list(self.shape)}"


class Plan(NamedTuple):
    """The index, still without the records' places; each record's writer; the names whose copies are not equal."""

    metadata: Metadata
    writers: dict[MetadataIndex, int]
    differing: list[str]


def plan(offers: Sequence[Sequence[Offer]], to_lowest_rank: bool) -> Plan:
    """Check that the offers of all ranks make whole tensors, and share out the writing."""
    by_name: dict[str, list[tuple[int, Offer]]] = {}
    for rank, own in enumerate(offers):
        for offer in own:
            by_name.setdefault(offer.name, []).append((rank, offer))
    made, loads = Plan(Metadata({}, {}), {}, []), [0] * len(offers)
    for name, held in by_name.items():
        first_rank, first = held[0]
        records: dict[MetadataIndex, dict[int, Offer]] = {}
        for rank, offer in held:
            if offer.kind != first.kind:
                raise ValueError(f"{name!r} is {first.kind} on rank {first_rank}, but {offer.kind} on rank {rank}. "
                                 "Make it a DTensor, or give each rank's its own name.")
            if offer.nbytes or not math.prod(offer.shape):
                key = offer.key if offer.box is None else dataclasses.replace(offer.key, index=len(records))
                records.setdefault(key, {})[rank] = offer
        for key, copies in records.items():
            equal = len({offer.checksum for offer in copies.values()}) == 1
            if not equal and not f".{name}".endswith(_MAY_DIFFER):
                made.differing.append(name)
            writer = made.writers[key] = min(copies, key=loads.__getitem__ if equal and not to_lowest_rank else int)
            loads[writer] += copies[writer].nbytes
        made.metadata.planner_data[name] = first.path
        made.metadata.state_dict_metadata[name] = _describe(
            first, [copies[made.writers[key]].box for key, copies in records.items()])
    return made


def _describe(first: Offer, boxes: list[Box | None]) -> TensorStorageMetadata | BytesStorageMetadata:
    if first.properties is None:
        return BytesStorageMetadata()
    chunks, whole = list(filter(None, boxes)), _boxes.box_of([0] * len(first.shape), first.shape)
    if not _boxes.tile(chunks, whole):
        raise ValueError(f"the ranks' parts of {first.name!r} do not make up its shape {list(first.shape)} exactly. "
                         "All ranks of its mesh must take part in the save, with the same placements.")
    return TensorStorageMetadata(first.properties, whole.sizes, chunks)
