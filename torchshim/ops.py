"""The operators of `aten`, and the custom ones of `torch.library`, as `torch.ops.NAMESPACE.NAME`."""

from __future__ import annotations

from pathlib import Path as _Path
from typing import Any as _Any

from torchshim import _deferred, _torchvision
from torchshim._catalog.records import constrained as _constrained
from torchshim.library import _aten, _operators
from torchshim.library._overloads import OpOverloadPacket as _OpOverloadPacket, packet as _packet
from torchshim.library._torchaudio import load as _load_audio

__all__ = ["load_library"]

_NATIVE = "torchshim cannot run operators that were compiled against PyTorch's C++ library."
_DEFINED_BY = {"profiler": "profiler._operators", "torch_attn": "nn.attention.varlen",
               "_c10d_functional": "distributed._functional_operators"}


class _Namespace:
    """The operators that are defined under one name. As in PyTorch, every namespace exists."""

    def __init__(self, name: str) -> None:
        self.__name__ = name

    def __getattr__(self, name: str) -> _OpOverloadPacket:
        qualified = f"{self.__name__}::{name}"
        if self.__name__ == "aten" and name in _aten.index():
            return _packet(qualified)
        if self.__name__ in _DEFINED_BY:
            _deferred.module(_DEFINED_BY[self.__name__])
        if name.startswith("__") or not _operators.overloads(qualified):
            raise AttributeError(f"torch.ops.{self.__name__}.{name} is not defined: beside the operators of aten, "
                                 f"torch.ops holds only what torch.library has defined in Python. {_NATIVE}")
        return _packet(qualified)


@_constrained(differences=f"For torchvision's and torchaudio's libraries it defines torchshim's own operators. For any "
              f"other it raises OSError. {_NATIVE}")
def load_library(path: _Any) -> None:
    """Define the operators of a native library, if torchshim has its own for them."""
    if not (_torchvision.load(_Path(path)) or _load_audio(_Path(path))):
        raise OSError(f"Could not load {path}: {_NATIVE}")


def __getattr__(name: str) -> _Namespace:
    if name.startswith("__"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, _Namespace(name))
