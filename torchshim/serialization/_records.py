"""Reading single records of a checkpoint, for libraries that load its tensors only when they are needed."""

from __future__ import annotations

import os
import sys
import weakref
from typing import Any

import numpy as np

from torchshim._catalog.records import constrained
from torchshim._tensor import dtypes
from torchshim._tensor.tensor import Tensor, wrap_host
from torchshim.serialization import _readers
from torchshim.serialization._containers import ZipReader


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
