"""The old way to name a COO tensor's dtype: `torch.sparse.FloatTensor` and its kin."""

from __future__ import annotations

from typing import Any

from torchshim._api.storage_objects import TYPE_NAMES
from torchshim._ops.sparse.construction import old_constructor
from torchshim._tensor import dtypes, layouts
from torchshim._tensor.publish import export
from torchshim._tensor.tensor import Tensor


class tensortype(type):
    """The type of the classes that make and recognise COO tensors of one dtype on one kind of device."""

    dtype: dtypes.dtype
    _kind: str

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return old_constructor(args, cls.dtype, device or cls._kind)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.is_sparse and (instance.device.type, instance.dtype) == (
            cls._kind, cls.dtype)


def define(kind: str) -> None:
    """Publish one for each dtype that has such a name, on "cpu" or on "cuda"."""
    path = "sparse" if kind == "cpu" else f"{kind}.sparse"
    for dtype, label in TYPE_NAMES.items():
        if not dtype.is_complex and dtype is not dtypes.bool_:
            export(f"torch.{path}", f"{label}Tensor", tensortype(f"{label}Tensor", (), {
                "dtype": dtype, "_kind": kind, "is_cuda": kind != "cpu", "is_sparse": True,
                "layout": layouts.sparse_coo, "__module__": f"torchshim.{path}",
                "__doc__": f"Makes a {dtype} COO tensor on {kind}."}))
