"""Single records of a checkpoint, for libraries that load or save its tensors one at a time."""

from __future__ import annotations

import ctypes
import os
import sys
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from torchshim._api.storage_objects import UntypedStorage
from torchshim._catalog.records import constrained
from torchshim._tensor import dtypes, memory
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.serialization import _readers
from torchshim.serialization._containers import ZipReader, ZipWriter


@constrained(differences="It reads the files of `torch.save` in this machine's byte order, and no TorchScript archive.")
class PyTorchFileReader:
    """A file in the zip format, given by its path or open. The storages are the records "data/KEY"."""

    def __init__(self, file: Any, /) -> None:
        if isinstance(file, (str, os.PathLike)):
            file = _readers.opened(file)
            weakref.finalize(self, file.close)
        self._reader = ZipReader(file, mapped=False)
        if self._reader.byteorder != sys.byteorder:
            raise RuntimeError(f"the file is {self._reader.byteorder}-endian. Read it with torch.load.")

    def get_all_records(self) -> list[str]:
        """The name of each record."""
        return list(self._reader._entries)

    def has_record(self, name: str, /) -> bool:
        """Whether there is a record of this name."""
        return name in self._reader._entries

    def _read(self, name: str) -> np.ndarray:
        if not self.has_record(name):
            raise RuntimeError(f"the file has no record {name!r}")
        return self._reader._record(name)

    def get_record(self, name: str, /) -> bytes:
        """A record's bytes."""
        return self._read(name).tobytes()

    def get_storage_from_record(self, name: str, numel: int, dtype: Any, /) -> Tensor:
        """A record of `numel` elements as a vector. With a class of storage in the place of the dtype, as bytes."""
        dtype = dtype if isinstance(dtype, dtypes.dtype) else dtypes.uint8
        data = self._read(name)
        if data.size != numel * dtype.itemsize:
            raise RuntimeError(f"the record {name!r} has {data.size} bytes, not {numel * dtype.itemsize}")
        return wrap_host(data.view(dtype._numpy))


@constrained(differences="It has `write_record`, `write_end_of_file`, `get_all_written_records` and `archive_name`. A "
             "file is whole only after `write_end_of_file`.")
class PyTorchFileWriter:
    """A new file in the zip format, given by its path or open."""

    def __init__(self, file: Any, /, compute_crc32: bool = True, storage_alignment: int = 64) -> None:
        is_path = isinstance(file, (str, os.PathLike))
        self._own = open(file, "wb") if is_path else None  # pylint: disable=consider-using-with
        self._writer = ZipWriter(self._own or file, Path(file).stem if is_path else "archive", storage_alignment)
        self._checksums, self._names = compute_crc32, set[str]()
        self._close = weakref.finalize(self, _close, self._writer, self._own)

    def archive_name(self) -> str:
        """The folder that holds the records."""
        return self._writer.folder

    def get_all_written_records(self) -> set[str]:
        """The name of each record so far."""
        return set(self._names)

    def write_record(self, name: str, data: Any, size: int, /) -> None:
        """Write the first `size` bytes of a text, of bytes or of a storage, or those at an address."""
        if name in self._names or not self._close.alive:
            raise RuntimeError(f"cannot write {name!r}: the file has that record already, or has been ended")
        if isinstance(data, int):
            data = ctypes.string_at(data, size)
        elif isinstance(data, UntypedStorage):
            data = memory.raw_bytes(data._storage)
        content = memoryview(data.encode() if isinstance(data, str) else data)
        if not 0 <= size <= len(content):
            raise RuntimeError(f"the record {name!r} should get {size} bytes, but its data has {len(content)}")
        self._writer.add(name, content[:size], self._checksums)
        self._names.add(name)

    def write_end_of_file(self) -> None:
        """Add the records that every file has, and the directory."""
        for name, text in (("version", "3\n"), ("byteorder", sys.byteorder)):
            if name not in self._names:
                self.write_record(name, text, len(text))
        self._writer.archive.close()
        self._close()


def _close(writer: ZipWriter, file: Any) -> None:
    writer.abandon()
    if file is not None:
        file.close()
