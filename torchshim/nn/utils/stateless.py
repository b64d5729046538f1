"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn.modules.module import Module

__all__ = ["functional_call"]

_ABSENT = object()


def _members(module: Module) -> dict[str, Tensor]:
    return dict([*module.named_parameters(remove_duplicate=False), *module.named_buffers(remove_duplicate=False)])


def _with_ties(module: Module, given: dict[str, Tensor]) -> dict[str, Tensor]:
    """The replacements, also under every other name of each replaced tensor."""
    members, chosen = _members(module), dict[int, str]()
    for name in given.keys() & members.keys():
        other = chosen.setdefault(id(members[name]), name)
        if given[other] is not given[name]:
            raise ValueError(f"{name!r} and {other!r} are tied, but were given different tensors; give one of them, or "
                             "pass tie_weights=False")
    return {name: given[chosen[id(member)]] for name, member in members.items() if id(member) in chosen} | given


def _place(module: Module, path: str) -> tuple[dict[str, Any], str]:
    """The table that holds a tensor, and its key there."""
    parent, _, name = path.rpartition(".")
    owner = module.get_submodule(parent)
    if name in owner._modules or not isinstance(vars(owner).get(name), Tensor | None):
        raise TypeError(f"{path!r} names something other than a tensor, which a tensor cannot replace")
    return next((table for table in (owner._parameters, owner._buffers) if name in table), vars(owner)), name


@contextlib.contextmanager
def _reparametrize_module(module: Module, parameters_and_buffers: dict[str, Tensor], tie_weights: bool = False,
                          strict: bool = False) -> Iterator[None]:
    """Put tensors in place of the module's own for a block. What the module assigns to them lands in the dict."""
    given = _with_ties(module, parameters_and_buffers) if tie_weights else parameters_and_buffers
    if strict and given.keys() != (own := _members(module).keys()):
        raise RuntimeError(f"the tensors given for {module._get_name()} do not match its own. Unexpected key(s): "
                           f"{sorted(given.keys() - own)}. Missing key(s): {sorted(own - given.keys())}.")
    if odd := [path for path, item in given.items() if not isinstance(item, Tensor | None)]:
        raise TypeError(f"the replacements must be tensors, but those for {odd} are not")
    places = {path: _place(module, path) for path in given}
    originals = [(table, name, table.get(name, _ABSENT)) for table, name in places.values()]
    try:
        for path, (table, name) in places.items():
            table[name] = given[path]
        yield
    finally:
        parameters_and_buffers.update({path: table[name] for path, (table, name) in places.items()
                                       if path in parameters_and_buffers and name in table})
        for table, name, original in originals:
            if original is _ABSENT:
                table.pop(name, None)
            else:
                table[name] = original


def _functional_call(module: Module, parameters_and_buffers: dict[str, Tensor], args: Any = None,
                     kwargs: dict[str, Any] | None = None, *, tie_weights: bool = True, strict: bool = False) -> Any:
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with _reparametrize_module(module, parameters_and_buffers, tie_weights, strict):
        return module(*args, **(kwargs or {}))


def functional_call(module: Module, parameters_and_buffers: dict[str, Tensor], args: Any = None,
                    kwargs: dict[str, Any] | None = None, *, tie_weights: bool = True, strict: bool = False) -> Any:
    """Call a module with these tensors, by path, in place of its own. PyTorch deprecates it for `torch.func`'s."""
    warnings.warn("nn.utils.stateless.functional_call is deprecated", FutureWarning, stacklevel=2)
    return _functional_call(module, parameters_and_buffers, args, kwargs, tie_weights=tie_weights, strict=strict)
