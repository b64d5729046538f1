"""`Variable`, the old name for a tensor on the tape."""

from __future__ import annotations

import types
import warnings
from typing import Any

from torchshim._tensor.backward import queue_callback
from torchshim._tensor.tensor import Tensor

__all__ = ["Variable"]


class _AnyTensor(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor)


class Variable(metaclass=_AnyTensor):
    """Gives a detached tensor, for old code. Every tensor counts as an instance."""

    _execution_engine = types.SimpleNamespace(queue_callback=queue_callback)

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = False, volatile: bool = False) -> Any:
        if volatile:
            warnings.warn("`volatile` is ignored. To record no history, "
                          "run the code under torch.no_grad().", stacklevel=2)
        if data is not None and not isinstance(data, Tensor):
            raise TypeError(f"Variable wraps a Tensor, not {type(data).__name__}. Convert it with torch.as_tensor().")
        return (Tensor() if data is None else data).detach().requires_grad_(requires_grad)
