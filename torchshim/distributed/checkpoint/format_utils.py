"""Between distributed checkpoints and the single files of `torch.save`."""

from __future__ import annotations

import argparse
from typing import Any

import torchshim as torch
from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _boxes, _entries, _full, _objects, _reading, _shards
from torchshim.distributed.checkpoint._team import Team
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner, _EmptyStateDictLoadPlanner
from torchshim.distributed.checkpoint.filesystem import FileSystemReader
from torchshim.distributed.checkpoint.state_dict_loader import _load_state_dict
from torchshim.distributed.checkpoint.state_dict_saver import save

__all__ = ["BroadcastingTorchSaveReader", "DynamicMetaLoadPlanner", "dcp_to_torch_save", "torch_save_to_dcp"]

_RESTRICTED = "No code from the file is run: its objects are built as those of a distributed checkpoint."


def dcp_to_torch_save(dcp_checkpoint_dir: Any, torch_save_path: Any) -> None:
    """Write all of a distributed checkpoint to one file. Run it in one process, which must have room for it."""
    state: dict[str, Any] = {}
    _load_state_dict(state, FileSystemReader(dcp_checkpoint_dir), no_dist=True, planner=_EmptyStateDictLoadPlanner())
    torch.save(state, torch_save_path)


@constrained(differences=_RESTRICTED)
def torch_save_to_dcp(torch_save_path: Any, dcp_checkpoint_dir: Any) -> None:
    """Write the dict in a file as a distributed checkpoint. Run it in one process."""
    save(_objects.load(torch_save_path, "cpu"), checkpoint_id=dcp_checkpoint_dir, no_dist=True)


class DynamicMetaLoadPlanner(DefaultLoadPlanner):
    """The planner that goes with `BroadcastingTorchSaveReader`."""


@constrained(differences=_RESTRICTED)
class BroadcastingTorchSaveReader:
    """Has `load` take a file of `torch.save`. Only one rank reads it, and sends the others one tensor at a time."""

    def __init__(self, checkpoint_id: Any = None, coordinator_rank: int = 0) -> None:
        self.checkpoint_id, self.coordinator_rank = checkpoint_id, coordinator_rank

    def reset(self, checkpoint_id: Any = None) -> None:
        """Turn to another file, if one is given."""
        self.checkpoint_id = checkpoint_id or self.checkpoint_id

    def _load_into(self, state: dict[Any, Any], options: DefaultLoadPlanner, team: Team) -> None:
        if type(options) not in (DefaultLoadPlanner, DynamicMetaLoadPlanner):
            raise NotImplementedError(f"BroadcastingTorchSaveReader follows no plans of a {type(options).__name__}. "
                                      "Pass a DynamicMetaLoadPlanner.")

        def read() -> dict[str, Any]:
            if not self.checkpoint_id:
                raise RuntimeError("name the file, as `checkpoint_id`")
            like = [entry.value for entry in _entries.walk(state) if not isinstance(entry.value, Tensor)]
            whole = _objects.load(self.checkpoint_id, "cpu", like) if team.rank == self.coordinator_rank else {}
            return {name: entry.value for name, entry in _entries.flatten(whole, options.flatten_state_dict)[0].items()}

        saved = team.privately(read)
        shapes = team.first(lambda: {name: item.shape if isinstance(item, Tensor) else None
                                     for name, item in saved.items()}, self.coordinator_rank)
        own = team.privately(lambda: _reading.flattened(state, options.flatten_state_dict, shapes))
        entries = {source: own[name] for name, source in team.privately(lambda: _reading.sources(
            {name: entry.value for name, entry in own.items()}, shapes, not options.allow_partial_load)).items()}
        for name, item in _full.broadcast(saved, team.group, self.coordinator_rank):
            if name in entries:
                _fill(entries[name], item)


@torch.no_grad()
def _fill(entry: _entries.Entry, value: Any) -> None:
    """Give an entry an object, or this rank's boxes of a whole tensor."""
    if not isinstance(value, Tensor):
        entry.holder[entry.key] = value
        return
    if _shards.is_unwritable(entry.value):
        entry.holder[entry.key] = _shards.blank_like(entry.value)
    for box, part in _shards.parts_of(entry.value):
        if part.numel():
            part.copy_(_boxes.cut(value, box.offsets, box.sizes))
    _engine.flush("loading a checkpoint")  # or all tensors would be in memory at once


def _main() -> None:
    conversions = {"dcp_to_torch": dcp_to_torch_save, "torch_to_dcp": torch_save_to_dcp}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=conversions)
    parser.add_argument("src")
    parser.add_argument("dst")
    arguments = parser.parse_args()
    conversions[arguments.mode](arguments.src, arguments.dst)


if __name__ == "__main__":
    _main()
else:
    _populate(globals())
