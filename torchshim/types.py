"""Names for type annotations."""

import os as _os
import typing as _typing

from torchshim._api.storage_objects import TypedStorage as _TypedStorage, UntypedStorage as _UntypedStorage
from torchshim._tensor.devices import device as _device
from torchshim._tensor.dtypes import dtype
from torchshim._tensor.layouts import Size as _Size, layout

__all__ = ["Device", "FileLike", "Number", "Storage"]

Number = int | float | bool
Device = _device | str | int | None
FileLike = _typing.Union[str, _os.PathLike[str], _typing.IO[bytes]]
Storage = _TypedStorage | _UntypedStorage

_int, _float, _bool, _dtype, _layout = int, float, bool, dtype, layout
_size = _Size | list[int] | tuple[int, ...]
del dtype, layout
