"""PyTorch's module database, and how to rebuild its samples on either side."""

import copy
import dataclasses
import random

import torch as pytorch
from torch.testing._internal.common_modules import module_db

from testing.opinfo import database as operators

ENTRIES = {info.module_cls.__name__: info for info in module_db}
_BOOKKEEPING = vars(pytorch.nn.Module()).keys() - {"training"}


def layer_class(torch, name):
    """The class of an entry on one side; None if that side lacks it."""
    return getattr(torch.nn, name, None)


def samples(name, dtype, training):
    """An entry's ModuleInputs, the same on every run."""
    pytorch.manual_seed(0)
    random.seed(0)
    info = ENTRIES[name]
    return info.module_inputs_func(info, device="cpu", dtype=getattr(pytorch, dtype), requires_grad=True,
                                   training=training)


def error_samples(name):
    """The ModuleInputs that PyTorch refuses."""
    pytorch.manual_seed(0)
    info = ENTRIES[name]
    cases = info.module_error_inputs_func(info, device="cpu", dtype=pytorch.float32, requires_grad=False,
                                          training=True) if info.module_error_inputs_func else ()
    return [case.module_error_input for case in cases]


def _mirror_layer(layer, torch):
    if torch is pytorch:
        return copy.deepcopy(layer)
    result = object.__new__(layer_class(torch, type(layer).__name__) or getattr(
        getattr(torch.nn.modules, type(layer).__module__.rpartition(".")[2]), type(layer).__name__))
    torch.nn.Module.__init__(result)  # pylint: disable=unnecessary-dunder-call
    for name, item in layer._parameters.items():
        result.register_parameter(name, None if item is None else torch.nn.Parameter(mirror(item.detach(), torch)))
    for name, item in layer._buffers.items():
        result.register_buffer(name, mirror(item, torch))
    for name, item in {**layer._modules, **vars(layer)}.items():
        if name not in _BOOKKEEPING:
            setattr(result, name, mirror(item, torch))
    return result


def mirror(item, torch, grad=False):  # pylint: disable=too-many-return-statements
    """A copy of a sample's argument for one side. Beyond what operators take, it may be a layer or a function."""
    if isinstance(item, pytorch.nn.Module):
        return _mirror_layer(item, torch)
    if dataclasses.is_dataclass(item):
        fields = {field.name: getattr(item, field.name) for field in dataclasses.fields(item) if field.init}
        return getattr(torch.nn, type(item).__name__)(**mirror(fields, torch))
    if callable(item) and getattr(pytorch.nn.functional, getattr(item, "__name__", ""), None) is item:
        return getattr(torch.nn.functional, item.__name__)
    if isinstance(item, pytorch.nn.utils.rnn.PackedSequence):
        return torch.nn.utils.rnn.PackedSequence(*mirror(tuple(item), torch, grad))
    if isinstance(item, dict):
        return {key: mirror(entry, torch, grad) for key, entry in item.items()}
    if type(item) in (list, tuple):
        return type(item)(mirror(entry, torch, grad) for entry in item)
    return operators.mirror(item, torch, grad)


def summary(item):
    """A ModuleInput, or any part of one, in a line."""
    if isinstance(item, pytorch.Tensor):
        return f"{str(item.dtype).removeprefix('torch.')}{list(item.shape)}"
    if hasattr(item, "constructor_input"):
        return f"{item.desc} {summary(item.constructor_input)}{summary(item.forward_input)}".strip()
    if hasattr(item, "kwargs"):
        keywords = [f"{key}={summary(entry)}" for key, entry in item.kwargs.items()]
        return f"({', '.join([*map(summary, item.args), *keywords])})"
    if isinstance(item, (list, tuple)):
        return f"({', '.join(map(summary, item))})"
    return type(item).__name__ if isinstance(item, pytorch.nn.Module) else repr(item)
