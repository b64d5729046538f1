"""`torch.save`."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import types
from typing import Any

import numpy as np

from torchshim._api.storage_objects import STORAGE_TYPES, TypedStorage, UntypedStorage
from torchshim._catalog.records import constrained
from torchshim._ops import global_tensors
from torchshim._tensor import layouts, memory
from torchshim._tensor.storage import Storage
from torchshim.serialization import _containers, _names
from torchshim.serialization._locations import location_tag
from torchshim.serialization._replacing import replacing


class _Pickler(pickle._Pickler):
    """Writes PyTorch's names for ours, and sets storages aside. The pickler in C cannot be made to rename."""

    zipped: bool
    storages: dict[Storage, tuple[str, Any]]  # the key of each, and the object that it was first met as

    def reducer_override(self, obj: Any) -> Any:
        """Reduce as PyTorch does, where its restricted loader accepts nothing else."""
        if isinstance(obj, (type, types.FunctionType)) and _names.name_in_file(obj):
            return obj.__qualname__  # which leads to `save_global`
        if obj.__class__ is layouts.Size:
            return layouts.Size, (tuple(obj),)
        if obj.__class__ is layouts.layout and obj in _names.LAYOUTS:
            return _names._get_layout, (repr(obj),)
        return getattr(super(), "reducer_override", lambda _: NotImplemented)(obj)

    def save_global(self, obj: Any, name: str | None = None) -> None:
        """Write a reference to a class, a function or a constant."""
        renamed, this = _names.name_in_file(obj, name), super()
        if renamed is None:
            this.save_global(obj, name)  # type: ignore[attr-defined]
        else:
            self.write(pickle.GLOBAL + "".join(f"{part}\n" for part in renamed).encode())  # type: ignore[attr-defined]
            this.memoize(obj)  # type: ignore[attr-defined]

    def persistent_id(self, obj: Any) -> Any:
        if not isinstance(obj, (TypedStorage, UntypedStorage)):
            return None
        key, first = self.storages.setdefault(obj._storage, (str(len(self.storages)), obj))
        kind = STORAGE_TYPES.get(obj.dtype) if isinstance(obj, TypedStorage) else UntypedStorage
        if first._dtype is not obj._dtype and obj.nbytes() or kind is None:
            raise RuntimeError("a checkpoint holds each storage under one dtype, and a typed storage under none of the "
                               f"newer ones, but one is used as {first._dtype} and as {obj._dtype}. "
                               "Save a clone() of one.")
        return ("storage", kind, key, location_tag(obj), len(obj)) + (() if self.zipped else (None,))


def _contents(storage: Any) -> np.ndarray:
    return memory.raw_bytes(storage._storage)[:len(storage) * storage.element_size()]


@constrained(differences="A path gets its new contents only once they are whole, so the disk needs room for both. "
             "`pickle_module` must build on Python's own pickler, as `pickle` and `dill` do.")
def save(obj: Any, f: Any, pickle_module: Any = pickle, pickle_protocol: int = 2,
         _use_new_zipfile_serialization: bool = True, _disable_byteorder_record: bool = False, *,
         global_dst_rank: int | None = None) -> None:
    """Write an object to a path or a binary file, in a form that PyTorch also reads.

    With `global_dst_rank` every rank of the job makes the call, and that one writes, with each global tensor whole.
    """
    if global_dst_rank is not None:
        global_tensors.spelling("_files").save(obj, global_dst_rank, pickle_module, lambda whole: save(
            whole, f, pickle_module, pickle_protocol, _use_new_zipfile_serialization, _disable_byteorder_record))
        return
    is_path = isinstance(f, (str, os.PathLike))
    if not is_path and not hasattr(f, "write"):
        raise AttributeError(f"expected 'f' to be a path or a binary file with a 'write' method, not "
                             f"{type(f).__name__}. The object to save comes first.")
    kind: Any = _Pickler
    if pickle_module is not pickle:
        if not issubclass(pickle_module.Pickler, pickle._Pickler):
            raise NotImplementedError(f"torchshim cannot save with pickle_module={pickle_module.__name__}: its "
                                      "pickler is written in C, and cannot write PyTorch's names. Use pickle or dill.")
        kind = type("Pickler", (_Pickler, pickle_module.Pickler), {})
    buffer = io.BytesIO()
    pickler = kind(buffer, protocol=pickle_protocol)
    pickler.zipped, pickler.storages = _use_new_zipfile_serialization, {}
    pickler.dump(obj)
    found = dict(pickler.storages.values())
    with replacing(os.fsdecode(f)) if is_path else contextlib.nullcontext(f) as file:
        if _use_new_zipfile_serialization:
            _containers.write_zip(file, buffer.getvalue(), ((key, _contents(item)) for key, item in found.items()),
                                  not _disable_byteorder_record)
        else:
            _containers.write_stream(file, buffer.getvalue(), ((len(item), _contents(item)) for item in found.values()),
                                     list(found), pickle_protocol)
