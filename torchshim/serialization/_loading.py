"""`torch.load`."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from torchshim._api import storage_objects
from torchshim._api.storage_objects import StorageType, UntypedStorage
from torchshim._catalog.records import constrained
from torchshim._engine import META
from torchshim._ops import global_tensors
from torchshim._tensor import dtypes, memory
from torchshim.serialization import _containers, _helpers, _locations, _names, _readers, _restricted
from torchshim.serialization._containers import StreamReader, ZipReader, damaged

_HEAD = 512
_STREAM_HEADS = tuple(pickle.dumps(_containers.STREAM_MARK, protocol)
                      for protocol in range(pickle.HIGHEST_PROTOCOL + 1))
# Files that get mistaken for checkpoints: where their mark lies, the mark, and what they are.
_OTHER_FILES = (
    (0, b"version https://git-lfs", "a Git LFS pointer; fetch the file itself with `git lfs pull`"),
    (0, b"<", "a web page, perhaps from a download that failed"),
    (0, b"\x93NUMPY", "a NumPy array; read it with numpy.load"),
    (0, b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (0, b"\x89HDF", "an HDF5 file"),
    (0, b"GGUF", "a GGUF file"),
    (8, b'{"', "a safetensors file; read it with safetensors.torch.load_file"),
    (257, b"ustar", "a tar archive, as the earliest PyTorch wrote; load it in PyTorch and save it again"),
    (0, pickle.PROTO, "a plain pickle; read it with pickle.load, if you trust it"))


@contextlib.contextmanager
def _opened(f: Any, mapped: bool) -> Iterator[ZipReader | StreamReader]:
    is_path = isinstance(f, (str, os.PathLike))
    if mapped and not is_path:
        raise ValueError(f"mmap=True maps a file by its name, but got {type(f).__name__}. "
                         "Pass the path, or leave out mmap.")
    with _readers.opened(f) if is_path else contextlib.nullcontext(f) as file:
        try:
            start = file.tell()
            head = file.read(_HEAD)
            file.seek(start)
        except (AttributeError, OSError) as error:
            raise type(error)(f"{error}. torch.load needs a path, or a binary file that can seek; put other data in "
                              "an io.BytesIO first.") from None
        if not head:
            raise EOFError("the file is empty, or was already read to its end")
        reader: ZipReader | StreamReader
        if head.startswith(_containers.ZIP_MARK):
            reader = ZipReader(file, mapped)
        elif not head.startswith(_STREAM_HEADS):
            raise pickle.UnpicklingError("the file is not a PyTorch checkpoint: " + next(
                (f"it looks like {kind}" for place, mark, kind in _OTHER_FILES if head.startswith(mark, place)),
                f"it starts with {head[:16]!r}"))
        elif mapped:
            raise RuntimeError("this file is not a zip archive, so mmap=True cannot map it. "
                               "Load it without mmap, and save it again.")
        else:
            reader = StreamReader(file)
        yield reader
        reader.finish()


class _Storages:
    """Reads each storage when the pickle first refers to it."""

    def __init__(self, reader: ZipReader | StreamReader, map_location: Any) -> None:
        self.reader, self.map_location = reader, map_location
        self.loaded: dict[str, UntypedStorage] = {}
        self.failure: Exception | None = None

    def __call__(self, reference: Any) -> Any:
        if isinstance(reference, tuple) and reference[0] == "module":  # the older format saved a class with its source
            return _helpers.with_source_checked(*reference[1:])
        tag, kind, key, location, count, *view = reference
        if (tag, type(key), type(location), type(count)) != ("storage", str, str, int) or count < 0 or not (
                kind is UntypedStorage or isinstance(kind, StorageType)):
            raise pickle.UnpicklingError("the checkpoint is damaged: it refers to a storage in an unknown way")
        if any(view):
            raise pickle.UnpicklingError("the file holds a view of a storage, as PyTorch wrote before 0.4. Load it in "
                                         "PyTorch and save it again.")
        dtype = kind.dtype if isinstance(kind, StorageType) else dtypes.uint8
        if key not in self.loaded:
            try:
                self.loaded[key] = self._read(key, dtype, count, location)
            except Exception as error:
                self.failure = error
                raise
        return self.loaded[key] if kind is UntypedStorage else storage_objects.typed(self.loaded[key], dtype)

    def _read(self, key: str, dtype: dtypes.dtype, count: int, location: str) -> UntypedStorage:
        if not callable(self.map_location) and _locations.destination(self.map_location, location) == META:
            return storage_objects.untyped(memory.zeroed(count * dtype.itemsize, META))
        data = self.reader.storage(key, count * dtype.itemsize)
        if self.reader.byteorder != sys.byteorder:
            data = data.view(f"u{dtype.to_real().itemsize}").byteswap().view(data.dtype)
        return _locations.restore(storage_objects.untyped(memory.from_bytes(data)), location, self.map_location)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "y", "yes", "true")


def _unrestricted(pickle_module: Any) -> Any:
    def find_class(self: Any, module: str, name: str) -> Any:
        if _names.is_pytorch(module):
            return _names.counterpart(module, name)
        return pickle_module.Unpickler.find_class(self, module, name)

    return type("Unpickler", (pickle_module.Unpickler,), {"find_class": find_class})


@constrained(differences="Checksums are verified unless `mmap` is set. Nested tensors, TorchScript archives and the "
             "tar format of PyTorch 0.1 raise. Writes to a mapped tensor never reach the file.")
def load(f: Any, map_location: Any = None, pickle_module: Any = None, *, weights_only: bool | None = None,
         mmap: bool | None = None, global_src_rank: int | None = None, **pickle_load_args: Any) -> Any:
    """Read what `save` wrote, here or in PyTorch, from a path or a binary file.

    map_location: a device for every tensor, a dictionary from saved devices to new ones, or a function of a storage
        and its saved device that returns the storage to use.
    weights_only: build only tensors, containers, plain values and what `add_safe_globals` allows. It is the default
        unless `pickle_module` is given. Without it a file can run any code.
    mmap: leave the tensors in the file until they are read.
    global_src_rank: every rank of the job makes the call, and that one reads. The tensors are global ones on it.
    """
    if global_src_rank is not None:
        return global_tensors.spelling("_files").load(global_src_rank, pickle_module or pickle, lambda: load(
            f, map_location, pickle_module, weights_only=weights_only, mmap=mmap, **pickle_load_args))
    _locations.check(map_location)
    if weights_only is None:
        weights_only = pickle_module is None and not _is_set("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD")
    weights_only = weights_only or _is_set("TORCH_FORCE_WEIGHTS_ONLY_LOAD")
    if weights_only and pickle_module is not None:
        raise RuntimeError("weights_only=True uses an unpickler of its own. "
                           "Leave out pickle_module, or for a file that you trust pass weights_only=False.")
    kind = _restricted.RestrictedUnpickler if weights_only else _unrestricted(pickle_module or pickle)
    return unpickle(f, map_location, lambda file: kind(file, **{"encoding": "utf-8", **pickle_load_args}), bool(mmap))


def unpickle(f: Any, map_location: Any, make_unpickler: Callable[[IO[bytes]], Any], mapped: bool = False) -> Any:
    """The object in a file, as the given kind of unpickler builds it."""
    with _opened(f, mapped) as reader, _locations.mapping_to(map_location):
        unpickler = make_unpickler(io.BytesIO(reader.pickled))
        storages = unpickler.persistent_load = _Storages(reader, map_location)
        try:
            return unpickler.load()
        except Exception as error:
            if (not isinstance(unpickler, _restricted.RestrictedUnpickler) or error is storages.failure
                    or isinstance(error, (pickle.UnpicklingError, _locations.AbsentDevice))):
                raise
            raise damaged(f"its pickle cannot be read ({type(error).__name__}: {error})") from error


def get_unsafe_globals_in_checkpoint(f: Any) -> list[str]:
    """The classes and functions that a file names and `weights_only` would refuse. Nothing in the file is run."""
    with _opened(f, False) as reader:
        survey = _restricted.Surveyor(io.BytesIO(reader.pickled))
        survey.load()
    return sorted(".".join(name) for name in survey.names - _restricted.allowed_names().keys())
