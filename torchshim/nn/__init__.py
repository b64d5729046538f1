"""Neural network layers."""

from typing import Any as _Any

from torchshim import _deferred
from torchshim._namespace import populate as _populate
from torchshim.nn import functional, init, modules, parameter, utils
from torchshim.nn.modules import *
from torchshim.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = [*modules.__all__, "Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter"]

_populate(globals())
_explain = globals()["__getattr__"]

# These need `torchshim.distributed`, which is imported only by programs that use it.
_DISTRIBUTED = {"DataParallel": "parallel", "Graph": "graph", "SyncBatchNorm": "parallel"}


def __getattr__(name: str) -> _Any:
    if name not in _DISTRIBUTED:
        return _explain(name)
    globals()[name] = getattr(_deferred.module(f"nn.{_DISTRIBUTED[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_DISTRIBUTED})
