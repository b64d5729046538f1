"""A checkpoint's folder.

The data files of each save have new names, and renaming `.metadata` switches from the old files to the new at once.
"""

from __future__ import annotations

import contextlib
import enum
import io
import os
import pathlib
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

import torchshim as torch
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim.distributed.checkpoint import _index, _objects
from torchshim.distributed.checkpoint._index import _StorageInfo
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex
from torchshim.serialization._containers import damaged

__all__ = ["FileSystemReader", "FileSystemWriter", "SerializationFormat"]

_OWN_FILE = re.compile(r"__\d+_\d+(_[0-9a-f]+)?\.distcp|\.metadata_[0-9a-f]+\.tmp")
_LOCK_SECONDS = 1800
_NO_EXTENSIONS = "It is private to PyTorch."


class SerializationFormat(enum.Enum):
    """How tensors are written. Only the first is supported."""

    TORCH_SAVE = "torch_save"
    SAFETENSORS = "safetensors"


class _Folder:
    def __init__(self, path: Any) -> None:
        if not self.validate_checkpoint_id(path):
            raise ValueError(f"a checkpoint is a folder of the file system, but got {path!r}")
        self.path = pathlib.Path(path)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: Any) -> bool:
        """Whether this is a path, and not a URL."""
        return isinstance(checkpoint_id, os.PathLike) or isinstance(checkpoint_id, str) and "://" not in checkpoint_id

    @property
    def checkpoint_id(self) -> pathlib.Path:
        """The folder."""
        return self.path

    def reset(self, checkpoint_id: Any = None) -> None:
        """Turn to another folder, if one is given."""
        self.path = _Folder(checkpoint_id or self.path).path

    def _check_present(self, places: Iterable[_StorageInfo]) -> None:
        ends: dict[str, int] = {}
        for place in places:
            ends[place.relative_path] = max(ends.get(place.relative_path, 0), place.offset + place.length)
        for name, end in ends.items():
            if not (path := self.path / name).is_file():
                raise FileNotFoundError(f"the checkpoint's shard {path} is missing. All ranks must see the same "
                                        "folder, with every file of the save.")
            if (size := path.stat().st_size) < end:
                raise damaged(f"the shard {path} has {size} bytes, and should have at least {end}")


@constrained(unsupported={"_extensions": _NO_EXTENSIONS, "serialization_format": "`torch.save` writes the records."},
             ignored=dict.fromkeys(("thread_count", "per_thread_copy_ahead", "cache_staged_state_dict"),
                                   "It only tunes PyTorch's speed."),
             differences=("The names of the data files end in an id of the save, so that the checkpoint that is there "
                          "stays whole until the new one is.", "All ranks must see the same folder."))
class FileSystemWriter(_Folder):
    """Where and how `save` writes.

    sync_files: wait for the disk, so that a checkpoint also survives a power cut.
    overwrite: replace a checkpoint that is in the folder, and otherwise raise.
    """

    def __init__(self, path: Any, single_file_per_rank: bool = True, sync_files: bool = True, thread_count: int = 1,
                 per_thread_copy_ahead: int = 10_000_000, cache_staged_state_dict: bool = False, overwrite: bool = True,
                 _extensions: Any = None, serialization_format: Any = SerializationFormat.TORCH_SAVE) -> None:
        del thread_count, per_thread_copy_ahead, cache_staged_state_dict, _extensions, serialization_format
        super().__init__(path)
        self.single_file_per_rank, self.sync_files, self.overwrite = single_file_per_rank, sync_files, overwrite

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        """Make the folder, and keep other saves out of it: each would delete the other's files."""
        import fcntl  # pylint: disable=import-outside-toplevel  # Windows lacks it
        self.path.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path, os.O_RDONLY)
        try:
            _lock(handle, self.path)
            if not self.overwrite and (self.path / _index.NAME).exists():
                raise RuntimeError(f"{self.path} already holds a checkpoint, and the writer has overwrite=False")
            yield
        finally:
            with contextlib.suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_UN)  # closing is not enough while a forked worker has the handle
            os.close(handle)

    @contextlib.contextmanager
    def _new_file(self, name: str) -> Iterator[io.BufferedWriter]:
        with open(self.path / name, "xb") as file:
            yield file
            if self.sync_files:
                file.flush()
                os.fsync(file.fileno())

    def _write(self, rank: int, token: str, records: dict[MetadataIndex, Any]) -> dict[MetadataIndex, _StorageInfo]:
        """Write tensors, and objects that are bytes already."""
        places = {}
        for number, keys in enumerate([list(records)] * bool(records) if self.single_file_per_rank
                                      else [[key] for key in records]):
            with self._new_file(name := f"__{rank}_{number}_{token}.distcp") as file:
                for key in keys:
                    start, record = file.tell(), records[key]
                    if isinstance(record, bytes):
                        file.write(record)
                    else:
                        torch.save(record(), file)
                    places[key] = _StorageInfo(name, start, file.tell() - start)
        return places

    def _sync_folder(self) -> None:
        if self.sync_files:
            handle = os.open(self.path, os.O_RDONLY)
            with contextlib.suppress(OSError):  # some file systems cannot
                os.fsync(handle)
            os.close(handle)

    def _commit(self, metadata: Metadata, token: str) -> None:
        """Make the files that were written the checkpoint, and delete those of earlier saves."""
        self._check_present(metadata.storage_data.values())
        with self._new_file(partial := f"{_index.NAME}_{token}.tmp") as file:
            file.write(_index.dumps(metadata))
        self._sync_folder()
        os.replace(self.path / partial, self.path / _index.NAME)
        self._sync_folder()
        self._delete(lambda name: token not in name)

    def _delete(self, chosen: Any) -> None:
        with contextlib.suppress(OSError):  # they only take room, and the next save tries again
            for path in list(self.path.iterdir()):
                if _OWN_FILE.fullmatch(path.name) and chosen(path.name):
                    path.unlink(missing_ok=True)


def _lock(handle: int, path: pathlib.Path) -> None:
    import fcntl  # pylint: disable=import-outside-toplevel  # Windows lacks it
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            time.sleep(0.05)
        except OSError:  # a file system without locks
            return
    raise TimeoutError(f"another process has been saving to {path} for {_LOCK_SECONDS} seconds")


class _Window(io.RawIOBase):
    """A range of a file's bytes, as a file."""

    def __init__(self, file: io.BufferedReader, place: _StorageInfo) -> None:
        self._file, self._start, self._length = file, place.offset, place.length
        file.seek(self._start)

    def tell(self) -> int:
        return self._file.tell() - self._start

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self.tell(), self._length)[whence]
        if position < 0:
            raise OSError("seek before the start of a record")
        return self._file.seek(self._start + position) - self._start

    def readinto(self, buffer: Any, /) -> int:
        return self._file.readinto(memoryview(buffer)[:max(0, self._length - self.tell())])


@constrained(unsupported={"_extension_registry": _NO_EXTENSIONS},
             differences="No code from the folder is run: docs/checkpoints.md lists the objects that are built.")
class FileSystemReader(_Folder):
    """Where `load` reads."""

    def __init__(self, path: Any, _extension_registry: Any = None) -> None:
        del _extension_registry
        super().__init__(path)

    def read_metadata(self) -> Metadata:
        """The checkpoint's index, with the name, dtype and shape of every entry."""
        path = self.path / _index.NAME
        if not path.is_file():
            cause = ("there is no such folder" if not self.path.exists() else
                     "it is a file, perhaps for torch.load" if self.path.is_file() else
                     "it was saved with use_collectives=False, which torchshim cannot read"
                     if (self.path / "__0.metadata").exists() else f"it lacks {_index.NAME}, so no save to it finished")
            raise FileNotFoundError(f"{self.path} holds no distributed checkpoint: {cause}")
        return _index.loads(path.read_bytes(), path)

    def _read(self, key: MetadataIndex, metadata: Metadata, like: Any = None) -> Any:
        place = metadata.storage_data[key]
        with open(self.path / place.relative_path, "rb") as file:
            try:
                return _objects.load(_Window(file, place), None if key.offset is None else "cpu", like)
            except Exception as error:
                raise type(error)(f"{key.fqn!r} in {file.name}: {error}") from None


_populate(globals())
