"""What libraries ask about the transforms of `torch.func`, before they write in place or read a value.

Only `vmap` shows here. Under the others tensors are ordinary ones on the tape, with which everything is allowed.
"""

from __future__ import annotations

import dataclasses
import enum

from torchshim._catalog.missing import module_getattr as _module_getattr
from torchshim._tensor import mapping
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor

TransformType = enum.Enum("TransformType", "Torch Vmap Grad Jvp Functionalize", start=0)


@dataclasses.dataclass(frozen=True)
class CInterpreter:
    """One transform that is under way."""

    depth: int

    def key(self) -> TransformType:
        """Which transform it is."""
        return TransformType.Vmap

    def level(self) -> int:
        """Its depth, from 1 for the outermost."""
        return self.depth


def get_interpreter_stack() -> list[CInterpreter] | None:
    """The transforms under way, the outermost first; None if there are none."""
    return [CInterpreter(depth + 1) for depth in range(len(mode.levels))] or None


def peek_interpreter_stack() -> CInterpreter | None:
    """The innermost transform."""
    return CInterpreter(len(mode.levels)) if mode.levels else None


def maybe_current_level() -> int | None:
    """The depth of the innermost transform."""
    return len(mode.levels) or None


def maybe_get_level(tensor: Tensor) -> int:
    """The depth of the innermost `vmap` between whose examples the tensor varies, or -1."""
    own = mapping.levels_of(tensor)
    return max((depth + 1 for depth, level in enumerate(mode.levels) if level in own), default=-1)


def is_batchedtensor(tensor: Tensor) -> bool:
    """Whether the tensor stands for every example of a `vmap`."""
    return bool(mapping.levels_of(tensor))


is_functorch_wrapped_tensor = is_batchedtensor


def get_unwrapped(tensor: Tensor) -> Tensor:
    """All examples of the innermost `vmap`, along a new first dimension."""
    if not is_batchedtensor(tensor):
        raise RuntimeError("get_unwrapped needs a tensor that varies between the examples of a vmap")
    return mapping.leave(tensor, max(mapping.levels_of(tensor)))


__getattr__ = _module_getattr(__name__)
