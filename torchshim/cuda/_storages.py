"""`cuda.FloatStorage` and its kin."""

from __future__ import annotations

from typing import Any

from torchshim._api.storage_objects import STORAGE_TYPES, TYPE_NAMES, StorageType, TypedStorage
from torchshim._tensor.publish import export


class _OnAccelerator(StorageType):
    def __call__(cls, *args: Any, wrap_storage: Any = None, dtype: Any = None, device: Any = None) -> TypedStorage:
        if wrap_storage is not None and not wrap_storage.is_cuda:
            raise RuntimeError(f"cuda.{cls.__name__} wraps a storage on an accelerator, not on {wrap_storage.device}")
        storage = super().__call__(*args, wrap_storage=wrap_storage, dtype=dtype, device=device)
        return storage if storage.is_cuda else storage.cuda()

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype and instance.is_cuda


for _dtype in TYPE_NAMES:
    _name = STORAGE_TYPES[_dtype].__name__
    export("torch.cuda", _name, _OnAccelerator(_name, (), {
        "dtype": _dtype, "__module__": "torchshim.cuda",
        "__doc__": f"A `TypedStorage` of {_dtype} on an accelerator."}))
