"""Loading an optimizer's state before the optimizer has any."""

from __future__ import annotations

from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _shards
from torchshim.distributed.checkpoint.default_planner import _EmptyStateDictLoadPlanner
from torchshim.distributed.checkpoint.state_dict_loader import load
from torchshim.distributed.checkpoint.storage import StorageReader

__all__ = ["load_sharded_optimizer_state_dict"]


class _LikeParameters(_EmptyStateDictLoadPlanner):
    """Gives the state of a DTensor its placements."""

    def __init__(self, key: str, model: dict[str, Any]) -> None:
        super().__init__([key])
        self.model = model

    def set_up_planner(self, state_dict: dict[str, Any], metadata: Any = None, is_coordinator: bool = False) -> None:
        super().set_up_planner(state_dict, metadata, is_coordinator)
        if not self.state_dict:
            raise RuntimeError(f"the checkpoint has no entries under the optimizer_key {self.keys}")
        for name, blank in self.state_dict.items():
            path = (metadata.planner_data or {}).get(name, ())
            like: Any = self.model.get(path[2]) if len(path) > 2 else None
            if _shards.is_global(like) and isinstance(blank, Tensor) and blank.shape == like.shape:
                self._replace(name, _shards.blank_like(like).to(blank.dtype))


@constrained(unsupported={"planner": "It makes the entries from the checkpoint's index."},
             differences="The state of a sharded parameter is made of DTensors that lie as the parameter does.")
def load_sharded_optimizer_state_dict(model_state_dict: dict[str, Any], optimizer_key: str,
                                      storage_reader: StorageReader, planner: Any = None) -> dict[str, Any]:
    """What was saved under `optimizer_key`, in a dict with that key. Every rank calls this, and reads its parts."""
    del planner
    load(state := dict[str, Any](), storage_reader=storage_reader,
         planner=_LikeParameters(optimizer_key, model_state_dict))
    return state


_populate(globals())
