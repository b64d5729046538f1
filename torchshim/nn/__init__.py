"""Neural network layers."""

from typing import Any as _Any

from torchshim import _deferred
from torchshim._namespace import populate as _populate
from torchshim.nn import functional, init, modules, parameter, utils
from torchshim.nn._factories import factory_kwargs
from torchshim.nn.modules import *
from torchshim.nn.parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = [*modules.__all__, "Buffer", "Parameter", "UninitializedBuffer", "UninitializedParameter", "factory_kwargs"]

_populate(globals())
_explain = globals()["__getattr__"]

# These are imported only by programs that use them. The first three need `torchshim.distributed`.
_ELSEWHERE = {"DataParallel": "parallel", "Graph": "graph", "SyncBatchNorm": "parallel", **dict.fromkeys("""
    CoinFlip CropMirrorNormalize OFRecordBytesDecoder OFRecordImageDecoder OFRecordImageDecoderRandomCrop
    OFRecordImageGpuDecoderRandomCropResize OFRecordRawDecoder OFRecordReader OfrecordRawDecoder OfrecordReader
    """.split(), "_ofrecord")}


def __getattr__(name: str) -> _Any:
    if name not in _ELSEWHERE:
        return _explain(name)
    globals()[name] = getattr(_deferred.module(f"nn.{_ELSEWHERE[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_ELSEWHERE})
