"""Arguments that stay on the tape and yet get no gradient: they have none, or the op cannot compute it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.layouts import Layout
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.tensor import Tensor, alias


class _Unused(Node):
    __slots__ = ()

    def name(self) -> str:
        return "UnusedBackward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return [None]


class _NotImplemented(Node):
    __slots__ = ("operation",)

    def __init__(self, edges: Sequence[Edge], layouts: Sequence[Layout], operation: str) -> None:
        super().__init__(edges, layouts)
        self.operation = operation

    def name(self) -> str:
        return "NotImplemented"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        raise NotImplementedError(f"A backward pass reached {self.operation}, which has no derivative. If no "
                                  "gradient is meant to pass there, use detach().")


def without_derivative(operation: str, result: Tensor, *arguments: Any) -> Tensor:
    """A result that depends on some arguments in a way that is not derived. A backward pass through it raises.

    Left off the tape, it would silently count as a constant.
    """
    if Duals.level and (result.dtype.is_floating_point or result.dtype.is_complex):
        Duals.level.refuse(operation, *arguments)
    edges = [edge for item in arguments if mode.grad and isinstance(item, Tensor) and (edge := edge_of(item))]
    if not edges or not (result.dtype.is_floating_point or result.dtype.is_complex):
        return result
    result = alias(result)
    result._edge = (_NotImplemented(edges, (result._layout,), operation), 0)
    return result


def unused(tensor: Tensor) -> Tensor:
    """The tensor, for an op that does not depend on it. Its `.grad` then stays None, so that an optimizer skips it.

    Unlike after `detach`, the op's result still requires a gradient.
    """
    edge = mode.grad and isinstance(tensor, Tensor) and edge_of(tensor)
    if not edge:
        return tensor
    result = alias(tensor)
    result._edge = (_Unused((edge,), (tensor._layout,)), 0)
    return result
