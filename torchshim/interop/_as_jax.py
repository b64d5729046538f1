"""`as_jax`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from torchshim._catalog.records import constrained
from torchshim._engine import CPU, bridge
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor
from torchshim.interop._state import Member, array_of, members_of
from torchshim.interop._tracing import Call, Operand, traced
from torchshim.nn.modules.module import Module

Arrays = dict[str, Any]


def _is_array(item: Any) -> bool:
    return isinstance(item, Tensor) or bridge.is_array(item)


def _members(target: Any) -> dict[str, Member]:
    owner = getattr(target, "__self__", target)
    return members_of(owner) if isinstance(owner, Module) else {}


def _operand(item: Any, name: str, device: str, like: Tensor | None = None) -> Operand:
    """An array as torch code sees it. Without 64 bits in JAX, an int32 stands for PyTorch's usual int64."""
    if isinstance(item, Tensor):
        return Operand(array_of(item, name), item.dtype, item._layout.spec.device if like is None else device)
    if not bridge.is_array(item) or bridge.is_key(item):
        raise TypeError(f"{name} must be an array of numbers, not {getattr(item, 'dtype', type(item).__name__)}. A "
                        "random key is passed as key=.")
    array = bridge.to_array(item, name)
    usual = dtypes.int64 if like is None else like.dtype
    widened = bridge.canonical(usual._numpy) == array.dtype and not (usual.is_floating_point or usual.is_complex)
    return Operand(array, usual if widened else dtypes.from_numpy(array.dtype), device)


def _state(members: dict[str, Member], params: Any, buffers: Any) -> dict[str, Operand]:
    if not isinstance(params, Mapping) or not isinstance(buffers, Mapping):
        raise TypeError("apply() takes the dicts of parameters and of buffers first, and then the module's arguments, "
                        f"but got {type(params).__name__} and {type(buffers).__name__}")
    given = {**params, **buffers}
    faults = {"lack": [name for name, member in members.items() if member.is_saved and name not in given],
              "hold the unknown names": [name for name in given if name not in members],
              "both hold": [name for name in params if name in buffers]}
    if found := ", and ".join(f"{how} {names}" for how, names in faults.items() if names):
        raise ValueError(f"params and buffers {found}. Each of those that as_jax() gave must be in one of them.")
    return {name: _operand(given[name], name, member.tensor._layout.spec.device, member.tensor)
            for name, member in members.items() if name in given}


@constrained(extension="It gives a module, or a function of tensors, as a pure function of JAX's arrays.")
def as_jax(module: Callable[..., Any]) -> tuple[Callable[..., tuple[Any, Arrays]], Arrays, Arrays]:
    """`apply`, and copies of the parameters and the buffers, for a module, one of its methods or a plain function.

    `apply(params, buffers, *args, key=None, **kwargs)` gives the outputs and the new buffers, and works under all of
    JAX's transforms. Arrays among the arguments become tensors, and random ops draw from `key`.
    """
    if not callable(module):
        raise TypeError(f"as_jax() takes a module or a function of tensors, not {type(module).__name__}")

    def apply(params: Arrays, buffers: Arrays, /, *args: Any, key: Any = None, **kwargs: Any) -> tuple[Any, Arrays]:
        members = _members(module)
        state = _state(members, params, buffers)
        device = next((item.device for item in state.values()), CPU)
        leaves, tree = bridge.flatten((args, list(kwargs.values())), _is_array)
        places = [place for place, item in enumerate(leaves) if _is_array(item)]
        fixed = {place: item for place, item in enumerate(leaves) if not _is_array(item)}

        def run(own: Any, tensors: list[Tensor]) -> tuple[list[Any], Any]:
            given = {**own[1], **dict(zip(places, tensors))}
            positional, named = tree.unflatten(map(given.get, range(len(leaves))))
            return bridge.flatten(own[0](*positional, **dict(zip(kwargs, named))), _is_array)

        arguments = [_operand(leaves[place], "an argument", device) for place in places]
        outcome = traced(Call((module, fixed), run, arguments, members, state, list(buffers),
                              () if key is None else bridge.key_words(key)))
        if error := bridge.first_failure(outcome.alarms, outcome.checks):
            raise error
        return outcome.nesting.unflatten(outcome.leaves), {**buffers, **outcome.changed}

    saved = {name: member for name, member in _members(module).items() if member.is_saved}
    return (apply, {name: array_of(item.tensor, name) for name, item in saved.items() if item.is_parameter},
            {name: array_of(item.tensor, name) for name, item in saved.items() if not item.is_parameter})
