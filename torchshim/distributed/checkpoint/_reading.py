"""Reading any box of a saved tensor, and filling a state dict with what it asks for."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

import torchshim as torch
from torchshim import _engine
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim.distributed.checkpoint import _boxes, _entries, _shards
from torchshim.distributed.checkpoint._boxes import Box
from torchshim.distributed.checkpoint._entries import Entry
from torchshim.distributed.checkpoint._team import Team
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemReader
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex, TensorStorageMetadata
from torchshim.nn.modules._state import uncompiled
from torchshim.serialization._containers import damaged


class Source:
    """A checkpoint, from which any box of a tensor can be read."""

    def __init__(self, reader: FileSystemReader) -> None:
        self.reader = reader
        self.metadata: Metadata = reader.read_metadata()
        self.entries: dict[str, Any] = self.metadata.state_dict_metadata
        reader._check_present(self.metadata.storage_data.values())

    def object(self, name: str, like: Any = None) -> Any:
        """An entry that is no tensor, which takes the place of `like`."""
        return self.reader._read(MetadataIndex(name), self.metadata, like)

    def pieces(self, name: str, box: Box) -> Iterator[tuple[Box, Tensor]]:
        """The parts of the saved records that make up a box."""
        saved = self.entries[name]
        found = [(chunk, common) for chunk in saved.chunks if (common := _boxes.overlap(chunk, box))]
        if not _boxes.tile([common for _, common in found], box):
            raise damaged(f"its parts of {name!r} do not make up the shape {list(saved.size)}")
        for chunk, common in found:
            record = self.reader._read(MetadataIndex(name, chunk.offsets), self.metadata)
            if not isinstance(record, Tensor) or record.shape != chunk.sizes or record.is_meta:
                raise damaged(f"the record of {name!r} at {list(chunk.offsets)} is no tensor of {list(chunk.sizes)}")
            yield common, record.detach()[_boxes.within(common, chunk)]

    def tensor(self, name: str, box: Box) -> Tensor:
        """A box of a tensor, on the CPU."""
        array = np.empty(box.sizes, self.entries[name].properties.dtype._numpy)
        for common, piece in self.pieces(name, box):
            array[_boxes.within(common, box)] = host_array(piece)
        return wrap_host(array)

    def whole(self, name: str) -> Any:
        """A whole entry."""
        saved = self.entries[name]
        if not isinstance(saved, TensorStorageMetadata):
            return self.object(name)
        return self.tensor(name, _boxes.box_of([0] * len(saved.size), saved.size))


def wanted(state: dict[Any, Any], saved: dict[str, Any], options: DefaultLoadPlanner) -> dict[str, Entry]:
    """The entries to load, once they are known to fit. `saved` has each entry's shape, or None for an object."""
    entries, empty = _entries.flatten(state, options.flatten_state_dict)
    spare = {uncompiled(name): name for name in saved if name not in entries}  # of a model compiled on one side only
    entries = {name if name in saved else spare.pop(uncompiled(name), name): entry for name, entry in entries.items()}
    if (absent := [name for name in entries if name not in saved]) and not options.allow_partial_load:
        raise RuntimeError(f"Missing key in checkpoint state_dict: {', '.join(absent[:5])}"
                           f"{' and more' * (len(absent) > 5)}. It has {len(saved)} entries, such as "
                           f"{', '.join(list(saved)[:3])}. DefaultLoadPlanner(allow_partial_load=True) loads the rest.")
    entries = {name: entry for name, entry in entries.items() if name in saved}
    for name, entry in entries.items():
        own = list(entry.value.shape) if isinstance(entry.value, Tensor) else f"a {type(entry.value).__name__}"
        if saved[name] is not None and own != list(saved[name]):
            raise ValueError(f"Size mismatch for {name}: the checkpoint has {list(saved[name])}, and the state dict "
                             f"has {own}")
    for name in empty:
        if any(key.startswith(f"{name}.") for key in saved):
            warnings.warn(f"the checkpoint has entries under {name!r}, which are not loaded, since the state dict is "
                          "empty there. For an optimizer that has not stepped yet, use get_state_dict.", stacklevel=2)
    return entries


@torch.no_grad()
def fill(entry: Entry, read: Any) -> None:
    """Give a tensor what `read(box)` returns for each of its boxes."""
    if entry.value.is_meta or not _shards.is_settled(entry.value):
        entry.holder[entry.key] = _shards.blank_like(entry.value)
    for box, part in _shards.parts_of(entry.value):
        if part.numel():
            part.copy_(read(box))
    _engine.flush("loading a checkpoint")  # or all records would be in memory at once


def load_from_folder(reader: FileSystemReader, state: dict[Any, Any], options: DefaultLoadPlanner, team: Team) -> None:
    """Fill a state dict, in which no `Stateful` is left."""
    objects: dict[str, Any] = {}

    def rehearse() -> tuple[Source, dict[str, Entry]]:
        """Read everything once and keep no tensor, so that a damaged record is found before anything changes."""
        source = Source(reader)
        entries = wanted(state, {name: getattr(item, "size", None) for name, item in source.entries.items()}, options)
        for name, entry in entries.items():
            if not isinstance(source.entries[name], TensorStorageMetadata):
                objects[name] = source.object(name, entry.value)
                continue
            for box, _ in _shards.parts_of(entry.value):
                for _ in source.pieces(name, box):
                    pass
        return source, entries

    def write() -> None:
        for name, entry in entries.items():
            if name in objects:
                entry.holder[entry.key] = objects[name]
            else:
                fill(entry, lambda box, name=name: source.tensor(name, box))

    source, entries = team.privately(rehearse)
    if len(set(team.each(lambda: getattr(source.metadata.storage_meta, "save_id", None)))) > 1:
        team.each(_refuse_mixture)
    team.each(write)


def _refuse_mixture() -> None:
    raise RuntimeError("the ranks found different checkpoints. Give all the same folder, or pass no_dist=True.")
