"""`torch.jit.script`."""

from __future__ import annotations

import collections
import copy
import types
import weakref
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.nn.modules.module import Module

_scripted: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
_COMPILER_ONLY = "Only TorchScript's compiler would read it."


def _snapshot(item: Any, made: dict[int, Any]) -> Any:
    """A copy of modules and containers, in which tensors and all other objects are the same ones."""
    if id(item) in made:
        return made[id(item)]
    kind = type(item)
    if isinstance(item, Module) and id(item) not in _scripted:
        result: Any = object.__new__(kind)
        made[id(item)] = _scripted[id(result)] = result
        vars(result).update(_snapshot(vars(item), made))
    elif kind in (dict, collections.OrderedDict):
        result = made[id(item)] = kind()
        result.update({key: _snapshot(value, made) for key, value in item.items()})
    elif kind is list:
        result = made[id(item)] = []
        result.extend(_snapshot(value, made) for value in item)
    elif kind is tuple:
        result = tuple(_snapshot(value, made) for value in item)
    elif kind is types.MethodType:
        result = types.MethodType(item.__func__, _snapshot(item.__self__, made))
    else:
        result = copy.copy(item) if kind is set else item
    return result


@constrained(ignored=dict.fromkeys(("optimize", "_frames_up", "_rcb", "example_inputs"), _COMPILER_ONLY),
             differences="Nothing is compiled or checked. A function or a class is returned as it is, and a module's "
             "copy keeps its class, so it is no `ScriptModule`.")
def script(obj: Any, optimize: Any = None, _frames_up: int = 0, _rcb: Any = None, example_inputs: Any = None) -> Any:
    """For a module, one with the same parameters and buffers, and a training mode and attributes of its own."""
    del optimize, _frames_up, _rcb, example_inputs
    return _snapshot(obj, {}) if isinstance(obj, Module) else obj
