"""Checking and converting the tensors and children that a module holds."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from torchshim._tensor.grad_mode import no_grad
from torchshim._tensor.tensor import Tensor
from torchshim.nn.parameter import Parameter, is_lazy

if TYPE_CHECKING:
    from torchshim.nn.modules.module import Module


def too_early(table: str) -> AttributeError:
    """The error for filling one of a module's tables before it exists."""
    return AttributeError(f"cannot assign {table[1:]} before Module.__init__() call; call super().__init__() first")


def check_member(module: Module, table: str, name: str, member: Any, kind: type) -> None:
    """Raise unless `member` can go into one of the module's tables under this name."""
    if table not in module.__dict__:
        raise too_early(table)
    if not isinstance(name, str):
        raise TypeError(f"the name of a {table[1:-1]} must be a string, not {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f'the name of a {table[1:-1]} must not be empty or contain ".", but got {name!r}')
    if name not in module.__dict__[table] and hasattr(module, name):
        raise KeyError(f"attribute '{name}' already exists")
    check_kind(table, name, member, kind)


def check_kind(table: str, name: str, member: Any, kind: type) -> None:
    """Raise unless `member` is of the kind that a table holds."""
    if member is not None and not isinstance(member, kind):
        raise TypeError(f"cannot assign {type(member).__name__} as {table[1:-1]} '{name}': it takes a {kind.__name__} "
                        "or None")


def converted(parameter: Parameter, convert: Callable[[Tensor], Tensor]) -> Parameter:
    """A parameter after `convert`: the same object, unless it changes class or enters or leaves the meta device."""
    grad = parameter.grad
    with no_grad():
        data, new_grad = convert(parameter), None if grad is None else convert(grad)
    if data is parameter:
        return parameter
    if is_lazy(parameter) or data.is_meta == parameter.is_meta and type(data) in (Tensor, type(parameter)):
        parameter.data = data
        if grad is not None and new_grad is not None:
            grad.data = new_grad
        return parameter
    parameter = Parameter(data, parameter.requires_grad)
    parameter.grad = new_grad
    return parameter


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop the gradients of some tensors, or fill them with zeros."""
    for parameter in parameters:
        if set_to_none:
            parameter.grad = None
        elif (grad := parameter.grad) is not None:
            (grad.requires_grad_(False) if grad.is_leaf else grad.detach_()).zero_()
