"""Making a unit out of the parameters that some modules have and that no inner unit has taken."""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed.fsdp._parameter import Member, Site, sharded_like
from torchshim.distributed.fsdp._policies import MixedPrecisionPolicy
from torchshim.distributed.fsdp._spread import Spread
from torchshim.distributed.fsdp._unit import Unit
from torchshim.distributed.tensor import DTensor
from torchshim.nn.modules.module import Module


def unit_of(module: Module) -> Unit | None:
    """The unit that is gathered when this very module is called."""
    return vars(module).get("_fsdp_unit")


def units_in(*modules: Module) -> list[Unit]:
    """The units of some modules and of their descendants, parents first."""
    return [unit for unit in dict.fromkeys(unit_of(item) for module in modules for item in module.modules()) if unit]


class Claim:
    """What a new unit over `roots` takes: `modules` lie in no inner unit, and `found` has their parameters."""

    def __init__(self, roots: Sequence[Module], ignored: Collection[Tensor], skipped: Collection[Module] = ()) -> None:
        self.roots, self.inner = roots, units_in(*roots)
        self.modules: dict[Module, str] = {}  # with the prefix of their names
        queue = collections.deque((root, "") for root in roots)
        while queue:
            module, prefix = queue.popleft()
            if module not in self.modules and unit_of(module) is None and module not in skipped:
                self.modules[module] = prefix
                queue += [(child, f"{prefix}{name}.") for name, child in module.named_children()]
        taken = {member.shard for unit in self.inner for member in unit.members}
        served = {site for unit in self.inner for member in unit.members for site in member.sites}
        self.found: dict[Tensor, list[Site]] = {}
        for module, prefix in self.modules.items():
            for name, parameter in module._parameters.items():
                if parameter is not None and parameter not in ignored and (module, name) not in served:
                    if parameter in taken:
                        raise ValueError(f"the parameter {prefix}{name} is already sharded for another module. "
                                         "Tie parameters before sharding them.")
                    if "_differs_by_rank" in vars(parameter):
                        raise ValueError(f"the parameter {prefix}{name} belongs to experts on several "
                                         "ranks, and cannot be sharded as well. Give the layer world_size=1.")
                    self.found.setdefault(parameter, []).append((module, name))

    def move_buffers(self, device: str) -> None:
        """Put the buffers where the computation is."""
        for module in self.modules:
            module._buffers.update({name: item.to(device) for name, item in module._buffers.items()
                                    if item is not None and not item.is_meta})

    def shard(self, spread: Spread, precision: MixedPrecisionPolicy,
              dim_of: Callable[[Any], int] = lambda _: 0) -> Unit:
        """Replace the parameters by shards."""
        dims = list(map(dim_of, self.found))
        self.move_buffers(spread.device)
        members = [Member(self.modules[sites[0][0]] + sites[0][1], original, sites, spread, dim)
                   for (original, sites), dim in zip(self.found.items(), dims)]
        unit = Unit(self.roots, members, spread, precision, self.inner)
        for module in self.modules:
            vars(module)["_fsdp_claimed"] = True
        for owner in dict.fromkeys(module for member in members for module, _ in member.sites):
            owner.register_state_dict_pre_hook(functools.partial(_before_saving, unit))
            owner.register_load_state_dict_pre_hook(functools.partial(_before_loading, unit))
        return unit


def _before_saving(unit: Unit, *_: Any) -> None:
    unit.adopt()


def _before_loading(unit: Unit, owner: Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
    """Let a module load whole tensors too."""
    unit.adopt()
    for name, shard in owner._parameters.items():
        given = state.get(prefix + name)
        if (isinstance(shard, DTensor) and isinstance(given, Tensor) and not isinstance(given, DTensor)
                and given.shape == shard.shape):
            state[prefix + name] = sharded_like(shard, given)
