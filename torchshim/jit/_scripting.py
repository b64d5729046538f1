"""`torch.jit.script`, and the functions that scripted code calls."""

from __future__ import annotations

import builtins
import copy
import types
import typing
from collections.abc import Callable
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.futures import Future
from torchshim.jit._modules import snapshot
from torchshim.nn.modules.module import Module

_COMPILER_ONLY = "Only TorchScript's compiler would read it."


@constrained(ignored=dict.fromkeys(("optimize", "_frames_up", "_rcb", "example_inputs"), _COMPILER_ONLY),
             differences="Nothing is compiled or checked. A function or a class is returned as it is, and a module's "
             "copy keeps its class, so it is no `ScriptModule`.")
def script(obj: Any, optimize: Any = None, _frames_up: int = 0, _rcb: Any = None, example_inputs: Any = None) -> Any:
    """For a module, one with the same parameters and buffers, and a training mode and attributes of its own."""
    del optimize, _frames_up, _rcb, example_inputs
    return snapshot(obj, {}) if builtins.isinstance(obj, Module) else obj


@constrained(ignored={"preserved_attrs": "All attributes and methods stay.", "optimize_numerics": "Nothing is folded."},
             differences="The copy still lists its parameters, which need no gradient.")
def freeze(mod: Module, preserved_attrs: list[str] | None = None, optimize_numerics: bool = True) -> Any:
    """A copy of a scripted or traced module for inference, with constant weights."""
    del preserved_attrs, optimize_numerics
    if not builtins.isinstance(mod, Module) or mod.training:
        raise RuntimeError("freeze() takes a scripted or traced module on which eval() has been called")
    return copy.deepcopy(mod).requires_grad_(False)


@constrained(ignored={"other_methods": "All methods stay."})
def optimize_for_inference(mod: Module, other_methods: list[str] | None = None) -> Any:
    """`freeze`, after `eval()`. The engine does the rest for every module."""
    return freeze(mod.eval() if builtins.isinstance(mod, Module) else mod, other_methods)


def isinstance(obj: Any, target_type: Any) -> bool:
    """The built-in test, extended to the items of `list[...]`, `tuple[...]` and `dict[...]`, and to unions."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if builtins.isinstance(target_type, list):
        raise RuntimeError("jit.isinstance takes a type or a tuple of types, not a list")
    if builtins.isinstance(target_type, tuple) or origin in (typing.Union, types.UnionType):
        return any(isinstance(obj, option) for option in parts or target_type)
    if (origin or target_type) in (list, tuple, dict) and not parts:
        raise RuntimeError(f"jit.isinstance needs the type of the items in {target_type}, as in list[int]")
    if target_type is Any or not builtins.isinstance(obj, origin or target_type):
        return target_type is Any
    if origin is dict:
        return all(isinstance(key, parts[0]) and isinstance(item, parts[1]) for key, item in obj.items())
    if origin is list or parts[1:] == (...,):
        return all(isinstance(item, parts[0]) for item in obj)
    return origin is not tuple or len(obj) == len(parts) and all(map(isinstance, obj, parts))


def fork(func: Callable[..., Any], *args: Any, **kwargs: Any) -> Future[Any]:
    """A future that holds the result of the call, which is made at once."""
    future: Future[Any] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[Any]) -> Any:
    """The result of a `fork`."""
    return future.wait()
