"""Tensors that stand for every example of a batch, and their place on the tape.

Inside a mapped call each example has its own gradients. In a backward pass from outside, a gradient that reaches a node
which all examples share, such as a captured weight, is summed over them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim._engine.ir.values import Value
from torchshim._engine.transforms import vmap
from torchshim._engine.transforms.vmap import Level
from torchshim._tensor import primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.tensor import Tensor, is_dual, value_of, wrap


def levels_of(tensor: Tensor) -> tuple[Level, ...]:
    """The mapped calls between whose examples a tensor varies."""
    value = tensor._storage.value
    return () if value is None else vmap.parts(value)[0]


class _Border(Node):
    """The backward of entering a mapped call, which is to leave it, and the other way round."""

    __slots__ = ("levels", "level", "adjoint")

    def __init__(self, edge: Edge, result: Tensor, level: Level, adjoint: Callable[[Tensor, Level], Tensor]) -> None:
        super().__init__((edge,), (result._layout,))
        self.levels, self.level, self.adjoint = levels_of(result), level, adjoint

    def own_levels(self) -> Sequence[Any]:
        return self.levels

    def name(self) -> str:
        return "VmapBackward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return (None if grads[0] is None else self.adjoint(grads[0], self.level),)


def _crossed(tensor: Tensor, value: Value, level: Level, adjoint: Callable[[Tensor, Level], Tensor]) -> Tensor:
    result, edge = wrap(value), edge_of(tensor)
    if edge and mode.grad:
        result._edge = (_Border(edge, result, level, adjoint), 0)
    return result


def enter(tensor: Tensor, level: Level) -> Tensor:
    """The example of a tensor whose first dimension is the batch."""
    if is_dual(tensor):
        return Duals.level.linear(enter, tensor, level)
    return _crossed(tensor, vmap.split(value_of(tensor), level), level, leave)


def leave(tensor: Tensor, level: Level) -> Tensor:
    """All examples of a tensor, along a new first dimension."""
    if is_dual(tensor):
        return Duals.level.linear(leave, tensor, level)
    return _crossed(tensor, vmap.join(value_of(tensor), level), level, enter)


def _levels_at(start: Node) -> set[Level]:
    levels: set[Level] = set()
    seen, stack = {start}, [start]
    while stack:
        node = stack.pop()
        own = node.own_levels()
        levels.update(own or ())
        fresh = {edge[0] for edge in node.edges if edge} - seen if own is None else set()
        seen |= fresh
        stack += fresh
    return levels


def summed_for(node: Node, grad: Tensor) -> Tensor:
    """A gradient, summed over the examples of each finished mapped call in which `node` was shared."""
    finished = [level for level in levels_of(grad) if level not in mode.levels]
    for level in sorted({*finished} - _levels_at(node)) if finished else ():
        grad = primitives.sum_to_size(leave(grad, level), grad._layout.shape)
    return grad
