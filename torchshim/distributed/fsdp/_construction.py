"""What the constructor of `FullyShardedDataParallel` does before sharding: ranks, devices and first values."""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterable
from typing import Any

from torchshim._tensor import devices
from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.membership import own_group
from torchshim.distributed._c10d.objects import gather_all
from torchshim.distributed._c10d.world import new_group
from torchshim.distributed._ddp.replicas import copy_from
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.fsdp._assembly import Claim
from torchshim.distributed.fsdp._parameter import sharded_before
from torchshim.distributed.fsdp._spread import Spread, default_device_type
from torchshim.distributed.fsdp.api import ShardingStrategy
from torchshim.distributed.tensor import DTensor
from torchshim.nn.modules.module import Module

HYBRIDS = (ShardingStrategy.HYBRID_SHARD, ShardingStrategy._HYBRID_SHARD_ZERO2)


def _groups_by_host() -> tuple[ProcessGroup, ProcessGroup]:
    """The ranks of this host, and those that have this one's place on theirs."""
    everybody, hosts = own_group(None), collections.defaultdict(list)
    for rank in everybody._ranks:
        hosts[everybody._job.cards[rank].address].append(rank)
    if len(set(map(len, hosts.values()))) > 1:
        raise ValueError("a hybrid strategy needs equally many ranks on every host, or a 2-D device_mesh")
    own = next(ranks for ranks in hosts.values() if everybody.rank() in ranks)
    return new_group(own), new_group([ranks[own.index(everybody.rank())] for ranks in hosts.values()])


def mesh_for(strategy: ShardingStrategy, groups: Any, mesh: Any, device_id: Any) -> Any:
    """The mesh that a strategy works on, from either way of naming its ranks."""
    hybrid = strategy in HYBRIDS
    if mesh is not None:
        if groups is not None or mesh.ndim != 1 + hybrid:
            raise ValueError(f"{strategy} takes a process_group or a device_mesh of {1 + hybrid} dimensions, not both, "
                             f"but got process_group={groups} and device_mesh={mesh}")
        return mesh
    if groups is not None and hybrid != (isinstance(groups, tuple) and len(groups) == 2):
        raise ValueError(f"the process_group of {strategy} must be "
                         + ("a pair of groups, to shard and to replicate over" if hybrid else "a single group"))
    kind = default_device_type() if device_id is None else devices.device(device_id).type
    if not hybrid:
        return DeviceMesh.from_group(own_group(groups), kind)
    shards, replicas = groups or _groups_by_host()
    return DeviceMesh.from_group([replicas, shards], kind, gather_all(replicas, "a hybrid mesh", shards._ranks),
                                 mesh_dim_names=("replicate", "shard"))


def ignored_by(modules: Iterable[Module] | None, states: Iterable[Any] | None) -> tuple[set[Module], set[Tensor]]:
    """The modules and the parameters that `ignored_modules` or `ignored_states` leave alone."""
    if modules is not None and states is not None:
        raise ValueError("pass either ignored_modules or ignored_states, not both")
    given = [*(modules or ()), *(states or ())]
    if strays := [type(item).__name__ for item in given if not isinstance(item, (Module, Tensor))]:
        raise ValueError(f"only modules and parameters can be ignored, but got {strays}")
    skipped = {inner for item in given if isinstance(item, Module) for inner in item.modules()}
    return skipped, {*(item for item in given if isinstance(item, Tensor)),
                     *(item for module in skipped for item in module.parameters(False))}


def _tensors(module: Module) -> list[Tensor]:
    return [*module.parameters(False), *module.buffers(False)]


@no_grad()
def materialize(claim: Claim, device: str, initialize: Callable[[Module], None] | None) -> None:
    """Give the modules that are on the meta device their first values."""
    waiting = [module for module in claim.modules if any(item.is_meta for item in _tensors(module))]
    if waiting and initialize is not None:  # a module without tensors of its own may still set those of its children
        waiting = [item for item in claim.modules if item in waiting or not _tensors(item) and item not in claim.roots]
    for module in waiting:
        if initialize is not None:
            initialize(module)
        elif hasattr(module, "reset_parameters"):
            module.to_empty(device=device, recurse=False).reset_parameters()
        else:
            raise AttributeError(f"a {type(module).__name__} on the meta device has no reset_parameters(), so pass a "
                                 "param_init_fn that gives each module's own tensors their values")
    for module in waiting:
        if any(item.is_meta for item in _tensors(module)):
            raise RuntimeError(f"param_init_fn left a {type(module).__name__} on the meta device. It must call "
                               "module.to_empty(device=..., recurse=False).")


def synchronize(claim: Claim, spread: Spread) -> None:
    """Give every rank the parameters and buffers of the first."""
    tensors = [module._parameters[name] for original, ((module, name), *_) in claim.found.items()
               if sharded_before(original) is None]
    tensors += [item for module in claim.modules for item in module.buffers(False)]
    for group in filter(None, (spread.shards, spread.replicas)):
        copy_from(0, [item._local_tensor if isinstance(item, DTensor) else item for item in tensors], group)
