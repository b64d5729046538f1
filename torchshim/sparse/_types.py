"""The old way to name a COO tensor's dtype: `torch.sparse.FloatTensor` and its kin."""

from __future__ import annotations

from typing import Any

from torchshim._api.storage_objects import TYPE_NAMES
from torchshim._ops.sparse.construction import old_constructor
from torchshim._ops.sparse.entries import SPARSE
from torchshim._tensor import dtypes, layouts
from torchshim._tensor.publish import export
from torchshim._tensor.tensor import Tensor


class tensortype(type):
    """The type of the classes that make and recognise COO tensors of one dtype on the CPU."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, device: Any = None) -> Tensor:
        return old_constructor(args, cls.dtype, device or "cpu")

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Tensor) and instance.is_sparse and instance.is_cpu and instance.dtype is cls.dtype


def define() -> None:
    """Publish one for each dtype that has such a name."""
    for dtype, label in TYPE_NAMES.items():
        if not dtype.is_complex and dtype is not dtypes.bool_:
            export(SPARSE, f"{label}Tensor", tensortype(f"{label}Tensor", (), {
                "dtype": dtype, "is_cuda": False, "is_sparse": True, "layout": layouts.sparse_coo,
                "__module__": "torchshim.sparse", "__doc__": f"Makes a {dtype} COO tensor."}))
