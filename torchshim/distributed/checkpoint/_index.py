"""Reading and writing `.metadata`, a pickle from which no code is run."""

from __future__ import annotations

import dataclasses
import io
import math
import pathlib
import pickle
from typing import Any

import torchshim as torch
from torchshim.distributed.checkpoint import metadata as records
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex, TensorStorageMetadata
from torchshim.serialization._containers import damaged
from torchshim.serialization._restricted import RestrictedUnpickler
from torchshim.serialization._saving import _Pickler

NAME = ".metadata"
VERSION = "1.0.0"


@dataclasses.dataclass
class _StorageInfo:
    """Where a record lies."""

    __module__ = "torchshim.distributed.checkpoint.filesystem"  # part of the format

    relative_path: str
    offset: int
    length: int
    transform_descriptors: Any = None


def _path(*parts: str) -> pathlib.Path:
    return pathlib.Path(*parts)


def _encoding(number: int) -> Any:
    return records._MEM_FORMAT_ENCODING(number)


_BUILDERS: dict[tuple[str, str], Any] = {
    **{("torch.distributed.checkpoint.metadata", name): getattr(records, name) for name in records.__all__},
    ("torch.distributed.checkpoint.metadata", "_MEM_FORMAT_ENCODING"): _encoding,
    ("torch.distributed.checkpoint.filesystem", "_StorageInfo"): _StorageInfo,
    **{(module, name): _path for module in ("pathlib", "pathlib._local") for name in ("PosixPath", "WindowsPath")}}


class _Unpickler(RestrictedUnpickler):
    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self._allowed = self._allowed | _BUILDERS
        self._trusted |= set(map(id, _BUILDERS.values()))


def dumps(metadata: Metadata) -> bytes:
    """The contents of `.metadata`."""
    _Pickler(file := io.BytesIO(), protocol=4).dump(metadata)
    return file.getvalue()


def loads(data: bytes, where: pathlib.Path) -> Metadata:
    """The index in `data`, if it is sound."""
    try:
        metadata = _Unpickler(io.BytesIO(data)).load()
        if str(metadata.version or VERSION).partition(".")[0] != VERSION.partition(".")[0]:
            raise NotImplementedError(f"{where} has the format version {metadata.version}, and torchshim reads "
                                      f"{VERSION}. Upgrade torchshim.")
        check(metadata)
        return metadata
    except NotImplementedError:
        raise
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError) and "Weights only" in str(error):
            raise pickle.UnpicklingError(f"{where} holds more than a checkpoint's index, and is not read: "
                                         + str(error).partition(": ")[2].partition(". If")[0]) from None
        raise damaged(f"{where} cannot be read ({type(error).__name__}: {error})") from None


def _checked_offsets(name: str, entry: TensorStorageMetadata) -> list[Any]:
    inside = all(0 <= start <= start + length <= whole for box in entry.chunks if math.prod(box.sizes)
                 for start, length, whole in zip(box.offsets, box.sizes, entry.size, strict=True))
    if not inside or not isinstance(entry.properties.dtype, torch.dtype):
        raise ValueError(f"its description of {name!r} fits no tensor")
    return [box.offsets for box in entry.chunks]


def check(metadata: Metadata) -> None:
    """Raise unless every entry of an index has its records, within the folder."""
    for name, entry in metadata.state_dict_metadata.items():
        for offset in _checked_offsets(name, entry) if isinstance(entry, TensorStorageMetadata) else [None]:
            place = metadata.storage_data[MetadataIndex(name, offset)]
            path = pathlib.PurePath(place.relative_path)
            if path.is_absolute() or ".." in path.parts or min(place.offset, place.length) < 0:
                raise ValueError(f"it places {name!r} outside the checkpoint's files, in {place.relative_path}")
            if place.transform_descriptors:
                raise NotImplementedError(f"the checkpoint uses the extensions {place.transform_descriptors}"
                                          ", which torchshim does not have. Save it again without them.")
