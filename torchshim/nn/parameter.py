"""Tensors that modules register."""

from __future__ import annotations

from torchshim._ops import creation
from torchshim._tensor.tensor import Tensor, alias


class Parameter(Tensor):
    """A tensor that a module lists among its parameters when it is assigned as an attribute."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Parameter:
        result = alias(creation.empty(0) if data is None else data, cls)
        result._counter = None
        return result.requires_grad_(requires_grad)  # type: ignore[return-value]
