"""A module's parameters and buffers by name, as JAX's arrays and back."""

from __future__ import annotations

from typing import Any, NamedTuple

import torchshim as torch
from torchshim._engine import bridge
from torchshim._tensor.tensor import Tensor, host_array, wrap_host
from torchshim.nn.modules.module import Module
from torchshim.nn.parameter import is_lazy


class Member(NamedTuple):
    """A parameter or a buffer, with every module that holds it and the name that it has there."""

    tensor: Tensor
    places: list[tuple[Module, str]]
    is_parameter: bool
    is_saved: bool


def _identity(tensor: Tensor) -> Any:
    """Equal for tied weights, also where only their `.data` was tied."""
    return id(tensor._storage), tensor._layout, tensor._offset


def members_of(module: Module) -> dict[str, Member]:
    """Each parameter and buffer once, under its first name in the state dict if it has one."""
    saved = {id(item): name for name, item in reversed(module.state_dict(keep_vars=True).items())}
    found: dict[Any, tuple[str, Member]] = {}
    for prefix, owner in module.named_modules():
        for name, tensor in (*owner._parameters.items(), *owner._buffers.items()):
            if tensor is not None:
                path = saved.get(id(tensor), f"{prefix}.{name}".lstrip("."))
                _check_plain(path, tensor)
                member = Member(tensor, [], name in owner._parameters,
                                id(tensor) in saved or name not in owner._non_persistent_buffers_set)
                found.setdefault(_identity(tensor), (path, member))[1].places.append((owner, name))
    return dict(found.values())


def _check_plain(name: str, tensor: Tensor) -> None:
    if is_lazy(tensor):
        raise ValueError(f"{name} is uninitialized. Call the lazy module once before it is given to JAX.")
    if tensor.layout is not torch.strided or hasattr(tensor, "device_mesh"):
        raise TypeError(f"{name} is sparse or spread over ranks, which an array of JAX cannot be. Use a dense model "
                        "in one process, and shard its arrays with jax.device_put().")


def array_of(tensor: Tensor, name: str) -> Any:
    """A copy of a tensor as an array of JAX, in which integers may have 32 bits."""
    dtype = tensor._layout.spec.dtype
    if dtype.kind in "fc" and bridge.canonical(dtype) != dtype:
        raise TypeError(f"{name} is {tensor.dtype}, which JAX would round to 32 bits. Set jax_enable_x64, or convert "
                        "it with .float().")
    with bridge.apart_from_jax():
        contents = host_array(tensor, "a tensor was given to JAX")
    return bridge.to_array(contents, name)


def take_arrays(module: Module, state: dict[str, Any]) -> None:
    """Make tensors of the arrays in a state dict, and put a tied weight under its other names too."""
    own, taken = module.state_dict(keep_vars=True), {}
    for name, item in state.items():
        if bridge.is_array(item):
            tensor = wrap_host(bridge.from_array(item))
            if isinstance(target := own.get(name), Tensor) and not is_lazy(target):
                if tensor._layout.spec.dtype == bridge.canonical(target._layout.spec.dtype):
                    tensor = tensor.to(target.dtype)
                taken[_identity(target)] = tensor
            state[name] = tensor
    for name, target in own.items():
        if isinstance(target, Tensor) and not is_lazy(target) and _identity(target) in taken:
            state.setdefault(name, taken[_identity(target)])
