"""An optimizer's state dict by the names of parameters, which does not depend on how the model is sharded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._c10d.objects import broadcast_object_list
from torchshim.distributed._wrapping import Wrapper
from torchshim.distributed.fsdp._assembly import units_in
from torchshim.distributed.fsdp._parameter import sharded_like
from torchshim.distributed.fsdp._summoning import whole_of
from torchshim.distributed.tensor import DTensor
from torchshim.nn.modules.module import Module
from torchshim.optim.optimizer import Optimizer, StateDict


def parameters_by_name(model: Module) -> dict[str, Tensor]:
    """The parameters, as shards, under the names that they had before any wrapping."""
    for unit in units_in(model):
        unit.adopt()
    hidden = {item._child for item in model.modules() if isinstance(item, Wrapper)}
    return {".".join(part for part in name.split(".") if part not in hidden): item
            for name, item in model.named_parameters()}


def _names_in(model: Module, optimizer: Optimizer) -> list[list[str]]:
    names = {item: name for name, item in parameters_by_name(model).items()}
    if any(item not in names for group in optimizer.param_groups for item in group["params"]):
        raise ValueError("the optimizer has parameters that are not the model's. Make it after sharding the model.")
    return [[names[item] for item in group["params"]] for group in optimizer.param_groups]


def _keys(state: StateDict) -> list[Any]:
    return [key for group in state["param_groups"] for key in group["params"]]


def _rekeyed(state: StateDict, keys: dict[Any, Any]) -> StateDict:
    return {"state": {keys.get(key, key): item for key, item in state["state"].items()},
            "param_groups": [{**group, "params": [keys[key] for key in group["params"]]}
                             for group in state["param_groups"]]}


def _order(model: Module, optimizer: Optimizer | None) -> list[str]:
    return list(parameters_by_name(model)) if optimizer is None else sum(_names_in(model, optimizer), [])


def by_name(state: StateDict, model: Module, optimizer: Optimizer | None) -> StateDict:
    """A state dict with names for numbers. Without an optimizer, they count `model.parameters()`."""
    keys, names = _keys(state), _order(model, optimizer)
    if all(isinstance(key, str) for key in keys):
        return state
    if len(keys) != len(names):
        raise ValueError(f"the state dict has {len(keys)} parameters, where {len(names)} were expected")
    return _rekeyed(state, dict(zip(keys, names)))


def by_number(state: StateDict, model: Module, optimizer: Optimizer | None) -> StateDict:
    """The reverse of `by_name`. Each group is put in the order in which `load_state_dict` matches it."""
    if not any(isinstance(key, str) for key in _keys(state)):
        return state
    numbers = {name: number for number, name in enumerate(_order(model, optimizer))}
    saved = [set(group["params"]) for group in state["param_groups"]]
    own = ([names & numbers.keys() for names in saved] if optimizer is None
           else [set(names) for names in _names_in(model, optimizer)])
    if saved != own:
        raise ValueError("the state dict's parameter groups are not those of this model and optimizer: they differ in "
                         f"{sorted(set().union(*saved) ^ set().union(*own)) or 'which group has which parameter'}")
    result = _rekeyed(state, numbers)
    for group in result["param_groups"]:
        group["params"].sort()
    return result


def exported(state: StateDict, whole: bool, on_cpu: bool, wanted: bool) -> StateDict:
    """A state dict with its tensors gathered or not. A rank where it is not `wanted` takes part, and keeps nothing."""

    def convert(item: Any) -> Any:
        if not isinstance(item, Tensor):
            return item
        return whole_of(item, on_cpu) if whole else item.cpu() if on_cpu else item

    entries = {}
    for name in sorted(state["state"], key=str):  # the same order on every rank
        found = state["state"][name]
        converted = {key: convert(item) for key, item in found.items()} if isinstance(found, dict) else found
        if wanted:
            entries[name] = converted
    return {"state": entries, "param_groups": state["param_groups"]} if wanted else {}


def _from_first_rank(item: Any, group: ProcessGroup) -> Any:
    box = [item]
    broadcast_object_list(box, group=group, group_src=0)
    return box[0]


def imported(state: Any, model: Module, optimizer: Optimizer | None, source: ProcessGroup | None) -> StateDict:
    """A state dict by name, in the form that this rank's optimizer loads. With `source`, only its rank 0 has it."""
    entries: Iterable[tuple[Any, Any]]
    if source is None:
        groups, entries = state["param_groups"], state["state"].items()
    else:
        saved = (state or {}).get("state", {}) if source.rank() == 0 else {}
        groups, names = _from_first_rank(((state or {}).get("param_groups"), list(saved)), source)
        if groups is None:
            raise ValueError("rank 0 must pass the optimizer's full state dict")
        entries = ((name, _from_first_rank(saved.get(name), source)) for name in names)
    parameters = parameters_by_name(model)
    if any(not isinstance(key, str) for group in groups for key in group["params"]):
        raise ValueError("the optimizer's state dict must have the parameters' names; see rekey_optim_state_dict")

    def divided(name: str, item: Any) -> Any:
        shard = parameters[name]
        if not isinstance(item, Tensor) or isinstance(item, DTensor) or not isinstance(shard, DTensor):
            return item
        if item.ndim and item.shape != shard.shape:
            raise ValueError(f"the state of {name} has the shape {list(item.shape)}, not {list(shard.shape)}")
        return sharded_like(shard, item) if item.shape == shard.shape else item

    shards = {name: {key: item if key == "step" else divided(name, item) for key, item in found.items()}
              if name in parameters else found for name, found in entries}
    return by_number({"state": shards, "param_groups": groups}, model, optimizer)
