"""State dicts of models and optimizers that look the same however the model is wrapped, sharded or spread."""

from __future__ import annotations

import collections
import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _full, _optimizer_state
from torchshim.distributed.checkpoint._names import Names
from torchshim.distributed.checkpoint._owned import OWNER_NOTE
from torchshim.distributed.checkpoint._team import Team, group_for
from torchshim.nn.modules._state import _IncompatibleKeys
from torchshim.nn.modules.module import Module
from torchshim.optim import Optimizer

__all__ = ["DictValueType", "FQNS_T", "ListDictValueType", "OptimizerStateType", "PrimitiveType", "StateDictOptions",
           "ValueType", "get_model_state_dict", "get_optimizer_state_dict", "get_state_dict", "set_model_state_dict",
           "set_optimizer_state_dict", "set_state_dict"]

FQNS_T = set[str]
PrimitiveType = Tensor | int | float | str
ValueType = PrimitiveType | list[Any] | tuple[Any, ...] | dict[str, Any]
DictValueType = dict[str, ValueType]
ListDictValueType = list[DictValueType]
OptimizerStateType = dict[str, DictValueType | ListDictValueType]

_Optimizers = Optimizer | Iterable[Optimizer]
_init_optim_state = _optimizer_state.init_state


@constrained(unsupported={"dsd_fqn_modifiers": "Names follow the model's modules."})
@dataclasses.dataclass
class StateDictOptions:
    """What the functions of this module put in a state dict, and what they expect of one."""

    full_state_dict: bool = False
    """Whole tensors, and the experts of all ranks, in place of this rank's parts."""

    cpu_offload: bool = False
    """Tensors on the CPU. A full state dict then goes to rank 0 alone, and the others get an empty one."""

    ignore_frozen_params: bool = False
    """Leave out the parameters that require no gradient."""

    keep_submodule_prefixes: bool = True
    """With `submodules`, keep their paths in the names."""

    strict: bool = True
    """Raise when setting, if the model or the optimizer has something that the state dict lacks."""

    broadcast_from_rank0: bool = False
    """When setting, only rank 0 has the full state dict, and the others pass an empty one."""

    flatten_optimizer_state_dict: bool = False
    """One level of keys, with each parameter's options under its own name, so that ranks may differ in their groups."""

    dsd_fqn_modifiers: str = "_fqn_modifiers"
    """Any other value raises, since names follow the model's modules."""


def _checked(options: StateDictOptions | None) -> StateDictOptions:
    options = options or StateDictOptions()
    if options.broadcast_from_rank0 and not options.full_state_dict:
        raise ValueError("broadcast_from_rank0 sends whole tensors, so it needs full_state_dict=True")
    return options


def _listed(optimizers: _Optimizers) -> list[Optimizer]:
    return [optimizers] if isinstance(optimizers, Optimizer) else list(optimizers)


def _own_state(model: Module) -> dict[str, Any]:
    """The model's state dict, with this rank's parts of what is sharded."""
    wrapper = next((item for item in model.modules() if hasattr(type(item), "state_dict_type")), None)
    if wrapper is None:
        return model.state_dict()
    with wrapper.state_dict_type(model, type(wrapper.get_state_dict_type(model).state_dict_type).SHARDED_STATE_DICT):
        return model.state_dict()


def _finished(entries: dict[Any, Any], groups: list[Any], options: StateDictOptions) -> dict[Any, Any]:
    if options.full_state_dict:
        return _full.joined(entries, groups, options.cpu_offload)
    return {key: item.cpu() if options.cpu_offload and isinstance(item, Tensor) else item
            for key, item in entries.items()}


def _arriving(entries: Callable[[], Mapping[Any, Any]], options: StateDictOptions) -> Iterator[tuple[Any, Any]]:
    group = group_for(None, not options.broadcast_from_rank0)
    if group is None:
        return iter(entries().items())
    team = Team(group, "broadcasting a state dict")
    return _full.broadcast(team.privately(dict if team.rank else entries), group)


def _frozen(names: Names, options: StateDictOptions) -> set[str]:
    return {prefix + name for prefix, module in names.modules for name, item in module._parameters.items()
            if options.ignore_frozen_params and item is not None and not item.requires_grad}


def _prefixes(names: Names, submodules: Iterable[Module]) -> dict[Module, str]:
    warnings.warn("state dicts by submodule are deprecated; filter the whole one by name", FutureWarning, stacklevel=3)
    found = {module: prefix for prefix, module in reversed(names.modules)}
    if not all(item in found for item in submodules):
        raise ValueError("one of the submodules is not part of the model")
    return {item: found[item] for item in submodules}


def get_model_state_dict(model: Module, *, submodules: set[Module] | None = None,
                         options: StateDictOptions | None = None) -> dict[str, Any]:
    """The model's state dict, under the names that it has without wrappers. Every rank calls this.

    Sharded parameters and stacked experts are DTensors, and other experts have their numbers in the whole model.
    """
    options, names = _checked(options), Names(model)
    own, frozen = _own_state(model), _frozen(names, options)
    entries = {names.stored(local): names.outward(local, item) for key, item in own.items()
               if (local := names.local(key)) not in frozen}
    if submodules:
        prefixes = _prefixes(names, submodules).values()
        entries = {name if options.keep_submodule_prefixes else name.removeprefix(prefix): item
                   for name, item in entries.items() for prefix in prefixes if name.startswith(prefix)}
    result: Any = collections.OrderedDict(_finished(entries, names.groups, options))
    result._metadata = {names.local(path): {key: item for key, item in notes.items() if key != OWNER_NOTE}
                        for path, notes in getattr(own, "_metadata", {}).items()}
    return result


@constrained(ignored={"submodules": "PyTorch gives the whole optimizer's state too."})
def get_optimizer_state_dict(model: Module, optimizers: _Optimizers, *, submodules: set[Module] | None = None,
                             options: StateDictOptions | None = None) -> dict[str, Any]:
    """The state of one or more optimizers, by the names of the model's parameters. Every rank calls this.

    An optimizer without state or gradients first takes a step with zero gradients and a zero learning rate.
    """
    del submodules
    options, names, listed = _checked(options), Names(model), _listed(optimizers)
    entries = listed and _finished(_optimizer_state.entries_of(names, listed),
                                   names.groups + _optimizer_state.sharing_groups(listed), options)
    if not entries:
        return {}
    return _optimizer_state.flat(entries) if options.flatten_optimizer_state_dict else _optimizer_state.nested(entries)


def get_state_dict(model: Module, optimizers: _Optimizers, *, submodules: set[Module] | None = None,
                   options: StateDictOptions | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """`get_model_state_dict` and `get_optimizer_state_dict`."""
    return (get_model_state_dict(model, submodules=submodules, options=options),
            get_optimizer_state_dict(model, optimizers, options=options))


@constrained(differences="With `ignore_frozen_params`, those are not missed. Parameters on the meta device are "
             "replaced by the loaded ones, also when the state dict is not a full one.")
def set_model_state_dict(model: Module, model_state_dict: dict[Any, Any], *,
                         options: StateDictOptions | None = None) -> _IncompatibleKeys:
    """Load what `get_model_state_dict` gave. Of whole tensors, each rank takes its part. Every rank calls this."""
    options, names = _checked(options), Names(model)
    if model_state_dict and all(isinstance(key, Module) for key in model_state_dict):
        model_state_dict = {prefix + name: item for module, prefix in _prefixes(names, model_state_dict).items()
                            for name, item in model_state_dict[module].items()}
    own = _own_state(model)
    keys = {names.stored(names.local(key)): key for key in own}
    everyones, frozen = set(names.everyones(list(keys))), _frozen(names, options)
    state: Any = collections.OrderedDict((key, item) for key, item in own.items() if names.local(key) in frozen)
    state._metadata = getattr(own, "_metadata", None)
    for name, item in _arriving(lambda: model_state_dict, options):
        key = keys.get(name, name if name in own and name not in everyones else None)  # a wrapper's own keys work too
        if key is not None:
            state[key] = names.inward(names.local(key), item, own[key])
        elif name not in everyones:
            state[name] = item
    assign = any(isinstance(item, Tensor) and item.is_meta for item in own.values())
    return model.load_state_dict(state, options.strict, assign)


def set_optimizer_state_dict(model: Module, optimizers: _Optimizers, optim_state_dict: dict[str, Any], *,
                             options: StateDictOptions | None = None) -> None:
    """Load what `get_optimizer_state_dict` gave. Of whole tensors, each rank takes its part. Every rank calls this."""
    _prepared(model, optimizers, optim_state_dict, _checked(options))()


def _prepared(model: Module, optimizers: _Optimizers, state: Any, options: StateDictOptions) -> Callable[[], None]:
    if not (listed := _listed(optimizers)):
        return lambda: None
    return _optimizer_state.load(Names(model), listed, _arriving(lambda: _optimizer_state.parsed(state), options),
                                 options.strict)


def set_state_dict(model: Module, optimizers: _Optimizers, *, model_state_dict: dict[Any, Any],
                   optim_state_dict: dict[str, Any], options: StateDictOptions | None = None) -> _IncompatibleKeys:
    """`set_model_state_dict` and `set_optimizer_state_dict`. The optimizers change only if the model loads."""
    hand_over = _prepared(model, optimizers, optim_state_dict, _checked(options))
    keys = set_model_state_dict(model, model_state_dict, options=options)
    hand_over()
    return keys


_populate(globals())
