"""Arguments that stay on the tape and yet get no gradient."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.modes import mode
from torchshim._tensor.nodes import Node
from torchshim._tensor.tensor import Tensor, alias


class _Unused(Node):
    __slots__ = ()

    def name(self) -> str:
        return "UnusedBackward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        return [None]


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
