"""`ScriptModule`, and the copy of a module that scripting and tracing both start from."""

from __future__ import annotations

import collections
import copy
import types
import weakref
from typing import Any, NamedTuple

from torchshim._catalog.records import constrained
from torchshim.nn.modules.module import Module

NO_FILE = ("There is no TorchScript, so there is no file of it either. Save the state dict with torch.save, or "
           "use torch.export.")
_scripted: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()


class Attribute(NamedTuple):
    """A value with its type. A `ScriptModule` or a scripted module holds just the value."""

    value: Any
    type: Any


@constrained(differences="A subclass is an ordinary module, whose methods run as Python. `save` raises, and there is "
             "no `graph` or `code`.")
class ScriptModule(Module):  # pylint: disable=abstract-method
    """The class of traced modules, and a base for modules whose methods are marked with `script_method`."""

    __module__ = "torchshim.jit"

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value.value if isinstance(value, Attribute) else value)

    def save(self, f: Any, **kwargs: Any) -> None:
        """Raise, as nothing was compiled."""
        raise NotImplementedError(f"ScriptModule.save cannot write {f!r}. {NO_FILE}")


def snapshot(item: Any, made: dict[int, Any], anew: bool = False) -> Any:
    """A copy of modules and containers, in which tensors and all other objects are the same ones.

    A module that is such a copy already is kept, unless `anew`.
    """
    if id(item) in made:
        return made[id(item)]
    kind = type(item)
    if isinstance(item, Module) and (anew or id(item) not in _scripted and not isinstance(item, ScriptModule)):
        result: Any = object.__new__(kind)
        made[id(item)] = _scripted[id(result)] = result
        vars(result).update(snapshot(vars(item), made, anew))
    elif kind in (dict, collections.OrderedDict):
        result = made[id(item)] = kind()
        result.update({key: snapshot(value, made, anew) for key, value in item.items()})
    elif kind is list:
        result = made[id(item)] = []
        result.extend(snapshot(value, made, anew) for value in item)
    elif kind is Attribute and not anew:
        result = snapshot(item.value, made)
    elif kind is tuple:
        result = tuple(snapshot(value, made, anew) for value in item)
    elif kind is types.MethodType:
        result = types.MethodType(item.__func__, snapshot(item.__self__, made, anew))
    else:
        result = copy.copy(item) if kind is set else item
    return result
