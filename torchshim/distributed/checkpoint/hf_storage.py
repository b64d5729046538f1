"""Checkpoints as Hugging Face's safetensors files."""

from __future__ import annotations

import dataclasses
import functools
import pathlib
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.distributed.checkpoint import _boxes, _consolidate_hf_safetensors as _files, _safetensors
from torchshim.distributed.checkpoint._team import Team
from torchshim.distributed.checkpoint.filesystem import FileSystemReader, FileSystemWriter
from torchshim.distributed.checkpoint.metadata import Metadata
from torchshim.distributed.checkpoint.planner import ReadItem, SavePlan, SavePlanner
from torchshim.distributed.checkpoint.storage import WriteResult, _finished
from torchshim.futures import Future

__all__ = ["HuggingFaceStorageReader", "HuggingFaceStorageWriter"]

_SPEED = "It only tunes PyTorch's speed."


@constrained(ignored=dict.fromkeys(("thread_count", "thread_count_consolidation"), _SPEED),
             differences=("Without `save_distributed`, the parts of several ranks are joined, where PyTorch's "
                          "overwrite each other.", "An entry that is no tensor raises.",
                          "`enable_consolidation` always writes to `path`, and the ranks' files to `path/sharded`."))
class HuggingFaceStorageWriter(FileSystemWriter):
    """Has `save` write tensors as `model-00001-of-00002.safetensors` and so on, with their index.

    fqn_to_index_mapping: the number of each tensor's file, from 1. By default there is one.
    save_distributed: leave each rank's boxes in files of its own, which only `HuggingFaceStorageReader` reads.
    enable_consolidation: put those files in the folder `sharded`, and also write whole tensors.
    """

    def __init__(self, path: Any, fqn_to_index_mapping: dict[str, int] | None = None, thread_count: int = 1,
                 save_distributed: bool = False, enable_consolidation: bool = False,
                 thread_count_consolidation: int = 1) -> None:
        del thread_count, thread_count_consolidation
        super().__init__(path)
        self.fqn_to_index_mapping = fqn_to_index_mapping
        self.save_distributed, self.enable_consolidation = save_distributed, enable_consolidation

    @property
    def _parts(self) -> pathlib.Path:
        return self.path / "sharded" if self.enable_consolidation else self.path

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        items = [item for plan in plans for item in plan.items]
        if others := [item.index.fqn for item in items if item.tensor_data is None]:
            raise ValueError(f"safetensors files hold only tensors, and {', '.join(others[:5])} is none")
        _files.file_names([item.index.fqn for item in items], self.fqn_to_index_mapping)
        # A file has one box of a tensor, so a rank with several takes further numbers.
        first, numbered = 1, []
        for plan in super().prepare_global_plan(plans):
            numbered.append(dataclasses.replace(plan, storage_data=(first, plan.storage_data[1])))
            first += max(1, len(_layers(plan)))
        return numbered

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        (first, token), results = plan.storage_data, []
        for number, layer in enumerate(_layers(plan), first):
            files = _files.file_names(layer, self.fqn_to_index_mapping)
            for whole in dict.fromkeys(files.values()):
                items = {name: item for name, item in layer.items() if files[name] == whole}
                with _files.draft(self._parts, own := f"shard-{number:05}-{whole}", token) as file:
                    _safetensors.write(file, {name: (item.tensor_data.properties.dtype, item.tensor_data.chunk)
                                              for name, item in items.items()},
                                       functools.partial(_resolved, planner, items))
                results += [WriteResult(item.index, item.tensor_data.chunk.sizes.numel()
                                        * item.tensor_data.properties.dtype.itemsize, own) for item in items.values()]
        return _finished(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        paths, entries = _files.drafts(self._parts, self._token), metadata.state_dict_metadata
        if len(paths) != len({item.storage_data for own in results for item in own}):
            raise FileNotFoundError(f"some ranks' files are not in {self._parts}. All must see the same folder.")
        if self.enable_consolidation or not self.save_distributed:
            _files.join(_safetensors.index_of(paths), self.path, self.fqn_to_index_mapping, f"{self._token}-whole",
                        Team(None, "joining safetensors files"))
        if self.enable_consolidation or self.save_distributed:
            self._parts.mkdir(exist_ok=True)
            _files.publish(self._parts, self._token, entries)
        for folder in (self.path, self._parts):
            _files.discard(folder, "*")  # also what a killed save has left

    def _abandon(self, token: str) -> None:
        _files.discard(self._parts, token)


def _resolved(planner: SavePlanner, items: dict[str, Any], name: str) -> Any:
    return planner.resolve_data(items[name])


def _layers(plan: SavePlan) -> list[dict[str, Any]]:
    """A plan's items by name, in as few dicts as have room for them."""
    layers: list[dict[str, Any]] = []
    for item in plan.items:
        if all(item.index.fqn in layer for layer in layers):
            layers.append({})
        next(layer for layer in layers if item.index.fqn not in layer)[item.index.fqn] = item
    return layers


@constrained(ignored={"thread_count": _SPEED}, differences="A tensor that two files of the folder hold raises.")
class HuggingFaceStorageReader(FileSystemReader):
    """Has `load` read the safetensors files of a folder. A rank reads only the elements that it needs."""

    def __init__(self, path: Any, thread_count: int = 1) -> None:
        del thread_count
        super().__init__(path)

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        return _files.index_of_folder(self.path)

    def _rehearse(self, plan: Any, planner: Any) -> None:
        """The headers were checked, and the elements have no checksum."""

    def _piece(self, item: ReadItem) -> Tensor:
        array = self.storage_data[item.storage_index].array()
        return wrap_host(np.array(_boxes.cut(array, item.storage_offsets, item.lengths), order="C"))


_populate(globals())
