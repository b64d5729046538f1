"""The options that PyTorch passes as planners."""

from __future__ import annotations

from collections.abc import Collection

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate

__all__ = ["DefaultLoadPlanner", "DefaultSavePlanner"]

_OPTIONS_ONLY = "It only holds options. A subclass that defines steps of PyTorch's planning raises when it is used."
_NO_SHARDED_TENSORS = "It concerns ShardedTensor, which torchshim does not have."


@constrained(differences=_OPTIONS_ONLY,
             ignored={"flatten_sharded_tensors": _NO_SHARDED_TENSORS,
                      "dedup_replicated_tensors": "What several ranks hold is always written once, as in PyTorch.",
                      "enable_plan_caching": "It only saves time."})
class DefaultSavePlanner:
    """Options of `save`.

    flatten_state_dict: store nested dicts entry by entry. Without it, each is one object.
    dedup_save_to_lowest_rank: the first rank that holds something writes it, where otherwise they share the work.
    """

    def __init__(self, flatten_state_dict: bool = True, flatten_sharded_tensors: bool = True,
                 dedup_replicated_tensors: bool | None = None, dedup_save_to_lowest_rank: bool = False,
                 enable_plan_caching: bool = False) -> None:
        del flatten_sharded_tensors, dedup_replicated_tensors, enable_plan_caching
        self.flatten_state_dict, self.dedup_save_to_lowest_rank = flatten_state_dict, dedup_save_to_lowest_rank


@constrained(differences=_OPTIONS_ONLY, ignored={"flatten_sharded_tensors": _NO_SHARDED_TENSORS})
class DefaultLoadPlanner:
    """Options of `load`. With `allow_partial_load`, entries that the checkpoint lacks keep their values."""

    def __init__(self, flatten_state_dict: bool = True, flatten_sharded_tensors: bool = True,
                 allow_partial_load: bool = False) -> None:
        del flatten_sharded_tensors
        self.flatten_state_dict, self.allow_partial_load = flatten_state_dict, allow_partial_load


class _EmptyStateDictLoadPlanner(DefaultLoadPlanner):
    """Has `_load_state_dict` fill an empty dict with whole tensors: all entries, or those under one of `keys`."""

    def __init__(self, keys: Collection[str] | None = None) -> None:
        super().__init__()
        self.keys = keys


_populate(globals())
