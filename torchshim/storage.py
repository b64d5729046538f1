"""The classes of storages, under the path that PyTorch gives them."""

from __future__ import annotations

import importlib as _importlib
import io as _io

from torchshim._api.storage_objects import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]


def _load_from_bytes(b: bytes) -> TypedStorage:
    """The storage in a plain pickle that PyTorch wrote."""
    return _importlib.import_module("torchshim.serialization").load(_io.BytesIO(b))
