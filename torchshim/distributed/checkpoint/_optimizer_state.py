"""The state of optimizers, by the names of their parameters."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed.checkpoint._names import Names
from torchshim.distributed.optim import ZeroRedundancyOptimizer
from torchshim.optim import Optimizer

STATE, GROUPS = "state", "param_groups"
# An optimizer's state dict as one level: (STATE, parameter, entry) for each of the states' entries, and (GROUPS,).
Entries = dict[tuple[Any, ...], Any]


def _keeper(optimizer: Optimizer) -> Optimizer:
    """The optimizer that has this rank's state."""
    return optimizer.optim if isinstance(optimizer, ZeroRedundancyOptimizer) else optimizer


def _parameters(optimizer: Optimizer) -> list[Tensor]:
    return [item for group in optimizer.param_groups for item in group["params"]]


def sharing_groups(optimizers: Sequence[Optimizer]) -> list[ProcessGroup]:
    """The groups within which each rank has the state of other parameters."""
    return [item.process_group for item in optimizers if isinstance(item, ZeroRedundancyOptimizer)]


def _local_names(names: Names, optimizers: Sequence[Optimizer]) -> dict[Tensor, str]:
    known = names.parameters()
    for item in (item for optimizer in optimizers for item in _parameters(optimizer) if item not in known):
        raise KeyError(f"the optimizer has a parameter of shape {list(item.shape)} that is not the model's. Make the "
                       "optimizer after sharding or wrapping the model, and pass the model that holds all of them.")
    return known


def init_state(optimizer: Optimizer) -> None:
    """Have an optimizer that has not stepped make its state, so that a load has tensors to fill."""
    parameters = _parameters(optimizer)
    if optimizer.state or any(item.grad is not None for item in parameters):
        return
    rates = [(group, group["lr"]) for group in optimizer.param_groups if "lr" in group]
    try:
        for group, rate in rates:
            group["lr"] = rate * 0
        for item in parameters:
            item.grad = torch.zeros_like(item) if item.requires_grad else None
        optimizer.step(closure=None)
    finally:
        for group, rate in rates:
            group["lr"] = rate
        for item in parameters:
            item.grad = None


def entries_of(names: Names, optimizers: Sequence[Optimizer]) -> Entries:
    """The state of the optimizers, together."""
    known = _local_names(names, optimizers)
    entries: Entries = {}
    groups = []
    for optimizer in optimizers:
        init_state(keeper := _keeper(optimizer))
        own = keeper.state_dict()
        numbered = dict(zip((number for group in own[GROUPS] for number in group["params"]), _parameters(keeper)))
        for number, state in own[STATE].items():
            if number not in numbered:
                raise NotImplementedError(f"{type(keeper).__name__} keeps state under {number!r}, not a parameter")
            local = known[numbered[number]]
            entries |= {(STATE, names.stored(local), key): names.outward(local, item) for key, item in state.items()}
        settings = own[GROUPS] if keeper is optimizer else optimizer.param_groups
        for group, options in zip(optimizer.param_groups, settings):
            stored = names.everyones([names.stored(known[item]) for item in group["params"]])
            groups.append({**options, "params": stored})
            if names.groups and "param_names" in options:
                groups[-1]["param_names"] = list(stored)
    return {**entries, (GROUPS,): groups}


def nested(entries: Entries) -> dict[str, Any]:
    """The usual form: "state" by parameter, and "param_groups"."""
    state: dict[str, Any] = {}
    for path, item in entries.items():
        if path[0] == STATE:
            state.setdefault(path[1], {})[path[2]] = item
    return {STATE: state, GROUPS: entries[GROUPS,]}


def flat(entries: Entries) -> dict[str, Any]:
    """The form with one level, in which each parameter has its group's options."""
    return {**{".".join(map(str, path)): item for path, item in entries.items() if path[0] == STATE},
            **{f"{GROUPS}.{name}.{key}": item for group in entries[GROUPS,] for name in group["params"]
               for key, item in group.items() if key != "params"}}


def parsed(state: Mapping[str, Any]) -> Entries:
    """The reverse of `nested` and of `flat`."""
    if STATE in state and GROUPS in state:
        if any(isinstance(name, int) for group in state[GROUPS] for name in group["params"]):
            raise ValueError("the optimizer's state numbers its parameters, as optimizer.state_dict() does. Load it "
                             "with optimizer.load_state_dict, or save what get_optimizer_state_dict gives.")
        return {**{(STATE, name, key): item for name, own in state[STATE].items() for key, item in own.items()},
                (GROUPS,): state[GROUPS]}
    entries: Entries = {}
    groups: dict[str, dict[str, Any]] = {}
    for path, item in state.items():
        kind, _, rest = str(path).partition(".")
        name, _, key = rest.rpartition(".")
        if kind == STATE and name:
            entries[STATE, name, key] = item
        elif kind == GROUPS and name:
            groups.setdefault(name, {"params": [name]})[key] = item
        else:
            raise ValueError(f"an optimizer's state dict has {STATE!r} and {GROUPS!r}, but this one has {path!r}")
    return {**entries, (GROUPS,): list(groups.values())}


def load(names: Names, optimizers: Sequence[Optimizer], entries: Iterator[tuple[tuple[Any, ...], Any]],
         strict: bool) -> Callable[[], None]:
    """Take this rank's part of the entries, and check it. The function that is returned hands it to the optimizers."""
    known = _local_names(names, optimizers)
    kept = {names.stored(known[item]): item for optimizer in optimizers for item in _parameters(_keeper(optimizer))}
    states: dict[str, dict[str, Any]] = {}
    groups = []
    for path, item in entries:
        if path[0] == GROUPS:
            groups = item
            continue
        own = states.setdefault(path[1], {})
        if (parameter := kept.get(path[1])) is not None:
            own[path[2]] = names.inward(known[parameter], item, parameter)
    options = {name: group for group in groups for name in group["params"]}
    ready = [_numbered(item, lambda parameter: names.stored(known[parameter]), states, options, strict)
             for item in optimizers]

    def hand_over() -> None:
        for optimizer, state in zip(optimizers, ready):
            optimizer.load_state_dict(state)

    return hand_over


def _numbered(optimizer: Optimizer, name_of: Callable[[Tensor], str], states: Mapping[str, Any],
              options: Mapping[str, Any], strict: bool) -> dict[str, Any]:
    """What the optimizer's own `load_state_dict` takes."""
    result: dict[str, Any] = {STATE: {}, GROUPS: []}
    start, current, kept = 0, _keeper(optimizer).state, set(_parameters(_keeper(optimizer)))
    for group in optimizer.param_groups:
        listed = list(map(name_of, group["params"]))
        saved = next((options[name] for name in listed if name in options), None)
        stateful = any(name in states for name in listed)
        if strict and listed and saved is None:
            raise RuntimeError(f"the saved optimizer has no group with {listed[0]!r} or any parameter beside it")
        for number, (name, parameter) in enumerate(zip(listed, group["params"]), start):
            if name in states or current.get(parameter) and not strict:
                result[STATE][number] = states.get(name) or current.get(parameter, {})
            elif strict and parameter in kept and parameter.requires_grad and (stateful or current.get(parameter)):
                raise RuntimeError(f"Missing optimizer state for parameter {name!r}. If it never had a gradient, pass "
                                   "StateDictOptions(strict=False).")
        result[GROUPS].append({**{key: item for key, item in (saved or group).items() if key != "param_names"},
                               "params": list(range(start, start + len(listed)))})
        start += len(listed)
    return result
