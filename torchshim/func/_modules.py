"""Using modules as pure functions of their parameters."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.batchnorm import _BatchNorm
from torchshim.nn.modules.module import Module


def _merged(given: Any) -> dict[str, Any]:
    if isinstance(given, dict):
        return given
    if not isinstance(given, Sequence) or not all(isinstance(item, dict) for item in given):
        raise ValueError(f"expected a dict of tensors or a sequence of such dicts, but got {type(given).__name__}")
    counts = collections.Counter(name for item in given for name in item)
    if repeated := sorted(name for name, count in counts.items() if count > 1):
        raise ValueError(f"{repeated} appeared in multiple dictionaries, so it is unclear which tensor to use")
    return {name: tensor for item in given for name, tensor in item.items()}


def _with_tied(present: dict[str, Tensor], given: dict[str, Any]) -> dict[str, Any]:
    """`given`, with each tensor also under the other names that the module has for the one that it replaces."""
    replacements: dict[int, Any] = {}
    for name in given.keys() & present.keys():
        if replacements.setdefault(id(present[name]), given[name]) is not given[name]:
            raise ValueError(f"functional_call got multiple values for {name!r} and the weights tied to it. Pass one, "
                             "or set tie_weights=False.")
    return {name: replacements[id(tensor)] for name, tensor in present.items() if id(tensor) in replacements} | given


def _holder(module: Module, path: str) -> tuple[dict[str, Any], str]:
    """The dictionary in which a module keeps an attribute, and its key."""
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    table: Any = next((item for item in (owner._parameters, owner._buffers) if name in item), owner.__dict__)
    if name in owner._modules or not isinstance(table.get(name), (Tensor, type(None))):
        raise TypeError(f"the attribute {path!r} is not a tensor")
    return table, name


def functional_call(module: Module, parameter_and_buffer_dicts: Any, args: Any = None,
                    kwargs: dict[str, Any] | None = None, *, tie_weights: bool = True, strict: bool = False) -> Any:
    """Call a module with other tensors in place of the parameters and buffers that are named."""
    given = _merged(parameter_and_buffer_dicts)
    present = dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])
    tensors = _with_tied(present, given) if tie_weights else given
    if strict and tensors.keys() != present.keys():
        raise RuntimeError(f"functional_call with strict=True: unexpected keys {sorted({*tensors} - {*present})}, "
                           f"missing keys {sorted({*present} - {*tensors})}")
    for path, tensor in tensors.items():
        if tensor is not None and not isinstance(tensor, Tensor):
            raise TypeError(f"the value for {path!r} must be a Tensor, not {type(tensor).__name__}")
    places = {path: _holder(module, path) for path in tensors}
    originals = {path: table[name] for path, (table, name) in places.items() if name in table}
    try:
        for path, (table, name) in places.items():
            table[name] = tensors[path]
        result = module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
        given.update((path, table.get(name)) for path, (table, name) in places.items() if path in given)
        return result
    finally:
        for path, (table, name) in places.items():
            if path in originals:
                table[name] = originals[path]
            else:
                table.pop(name, None)


def stack_module_state(models: Sequence[Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of several like modules, stacked for `vmap`. The results are new leaves."""
    if len({(type(model), model.training) for model in models}) != 1:
        raise RuntimeError("stack_module_state: expected at least one model, all of one class and in one training mode")

    def stacked(tables: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        result = {}
        for name in tables[0]:
            if len({table[name].requires_grad for table in tables}) > 1:
                raise RuntimeError(f"stack_module_state: {name} requires a gradient in some models and not in others")
            result[name] = torch.stack([table[name].detach() for table in tables])
            result[name].requires_grad_(tables[0][name].requires_grad)
        return result

    return (stacked([dict(model.named_parameters()) for model in models]),
            stacked([dict(model.named_buffers()) for model in models]))


def replace_all_batch_norm_modules_(root: Module) -> Module:
    """Take the running statistics out of every batch normalisation, so that it writes to nothing."""
    for module in root.modules():
        if isinstance(module, _BatchNorm) and module.track_running_stats:
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
