"""A checkpoint's folder.

The data files of each save have new names, and renaming `.metadata` switches from the old files to the new at once.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import enum
import io
import os
import pathlib
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

import torchshim as torch
from torchshim import _engine
from torchshim._catalog.records import constrained
from torchshim._namespace import populate as _populate
from torchshim._tensor.tensor import Tensor
from torchshim.distributed.checkpoint import _boxes, _index, _objects, _shards
from torchshim.distributed.checkpoint._index import _StorageInfo
from torchshim.distributed.checkpoint.default_planner import DefaultLoadPlanner
from torchshim.distributed.checkpoint.metadata import Metadata, MetadataIndex, StorageMeta
from torchshim.distributed.checkpoint.planner import (LoadItemType, LoadPlan, LoadPlanner, ReadItem, SavePlan,
                                                      SavePlanner)
from torchshim.distributed.checkpoint.storage import StorageReader, StorageWriter, WriteResult, _finished
from torchshim.futures import Future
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

    def prepare_local_plan(self, plan: Any) -> Any:
        """The plan as it is."""
        return plan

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
class FileSystemWriter(_Folder, StorageWriter):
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
        self.save_id, self._named = str(uuid.uuid4()), ""

    def reset(self, checkpoint_id: Any = None) -> None:
        super().reset(checkpoint_id)
        self.save_id = str(uuid.uuid4())

    def storage_meta(self) -> StorageMeta:
        return StorageMeta(self._named or str(self.path), self.save_id)

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Nothing is written before all ranks have a plan."""

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        return [dataclasses.replace(plan, storage_data=(rank, self._token)) for rank, plan in enumerate(plans)]

    @property
    def _token(self) -> str:
        return self.save_id.rpartition("-")[2]

    def _pinned(self) -> FileSystemWriter:
        """A copy that neither `reset` nor a change of the working directory turns to another folder."""
        twin = copy.copy(self)
        twin._named, twin.path = str(self.path), self.path.absolute()
        return twin

    def _check_vacant(self) -> None:
        if not self.overwrite and (self.path / _index.NAME).exists():
            raise RuntimeError(f"{self.path} already holds a checkpoint, and the writer has overwrite=False")

    @contextlib.contextmanager
    def _claimed(self) -> Iterator[None]:
        """Make the folder, and keep other saves out of it: each would delete the other's files."""
        import fcntl  # pylint: disable=import-outside-toplevel  # Windows lacks it
        self.path.mkdir(parents=True, exist_ok=True)
        handle = os.open(self.path, os.O_RDONLY)
        try:
            _lock(handle, self.path)
            self._check_vacant()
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

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> Future[list[WriteResult]]:
        self.path.mkdir(parents=True, exist_ok=True)
        (rank, token), results = plan.storage_data, []
        for number, items in enumerate([plan.items] * bool(plan.items) if self.single_file_per_rank
                                       else [[item] for item in plan.items]):
            with self._new_file(name := f"__{rank}_{number}_{token}.distcp") as file:
                for item in items:
                    start, record = file.tell(), planner.resolve_data(item)
                    if isinstance(record, Tensor):
                        torch.save(_shards.compact(record), file)
                    else:
                        file.write(record.getbuffer())
                    size = file.tell() - start
                    results.append(WriteResult(item.index, size, _StorageInfo(name, start, size)))
        return _finished(results)

    def _sync_folder(self) -> None:
        if self.sync_files:
            handle = os.open(self.path, os.O_RDONLY)
            with contextlib.suppress(OSError):  # some file systems cannot
                os.fsync(handle)
            os.close(handle)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        """Make the files that were written the checkpoint, and delete those of earlier saves."""
        metadata.storage_data = {item.index: item.storage_data for own in results for item in own}
        metadata.storage_meta, metadata.version, token = self.storage_meta(), _index.VERSION, self._token
        self._check_vacant()
        self._check_present(metadata.storage_data.values())
        _index.check(metadata)
        with self._new_file(partial := f"{_index.NAME}_{token}.tmp") as file:
            file.write(_index.dumps(metadata))
        self._sync_folder()
        os.replace(self.path / partial, self.path / _index.NAME)
        self._sync_folder()
        kept = {place.relative_path for place in metadata.storage_data.values()}
        self._delete(lambda name: name not in kept)

    def _abandon(self, token: str) -> None:
        """Delete what a save that failed has written."""
        self._delete(lambda name: token in name)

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
class FileSystemReader(_Folder, StorageReader):
    """Where `load` reads."""

    storage_data: dict[MetadataIndex, Any]
    _metadata: Metadata

    def __init__(self, path: Any, _extension_registry: Any = None) -> None:
        del _extension_registry
        super().__init__(path)

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        """The checkpoint's index, with the name, dtype and shape of every entry."""
        path = self.path / _index.NAME
        if not path.is_file():
            cause = ("there is no such folder" if not self.path.exists() else
                     "it is a file, perhaps for torch.load" if self.path.is_file() else
                     "it was saved with use_collectives=False, which torchshim cannot read"
                     if (self.path / "__0.metadata").exists() else f"it lacks {_index.NAME}, so no save to it finished")
            raise FileNotFoundError(f"{self.path} holds no distributed checkpoint: {cause}")
        return _index.loads(path.read_bytes(), path)

    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        self._metadata, self.storage_data = metadata, metadata.storage_data

    def prepare_global_plan(self, plans: list[LoadPlan]) -> list[LoadPlan]:
        return plans

    @torch.no_grad()
    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> Future[None]:
        for item in plan.items:
            if item.type is LoadItemType.BYTE_IO:
                with self._record(item.storage_index) as record:
                    planner.load_bytes(item, io.BytesIO(record.read()))
                continue
            target = planner.resolve_tensor(item)
            if target.shape != item.lengths or target.is_meta:
                raise ValueError(f"the planner must give a tensor of {list(item.lengths)} for {item.dest_index.fqn!r}, "
                                 f"but gave one of {list(target.shape)} on {target.device}")
            target.detach().copy_(self._piece(item))
            planner.commit_tensor(item, target)
            _engine.flush("loading a checkpoint")  # or all records would be in memory at once
        return _finished(None)

    def _rehearse(self, plan: LoadPlan, planner: Any) -> None:
        """Read everything once and keep nothing, so that a damaged record is found before anything changes."""
        self._check_present(self.storage_data.values())
        for item in plan.items:
            if item.type is LoadItemType.TENSOR:
                self._piece(item)
            elif type(planner).load_bytes is DefaultLoadPlanner.load_bytes:
                with self._record(item.storage_index) as record:
                    planner._rebuilt(item, record)

    @contextlib.contextmanager
    def _record(self, key: MetadataIndex) -> Iterator[_Window]:
        place = self.storage_data[key]
        with open(self.path / place.relative_path, "rb") as file:
            try:
                yield _Window(file, place)
            except Exception as error:
                error.args = (f"{key.fqn!r} in {file.name}: {error}",)
                raise

    def _piece(self, item: ReadItem) -> Tensor:
        """The elements that an item asks for, on the CPU."""
        key = item.storage_index
        with self._record(key) as file:
            record = _objects.load(file, "cpu")
        entry: Any = self._metadata.state_dict_metadata[key.fqn]
        sizes = next(chunk.sizes for chunk in entry.chunks if chunk.offsets == key.offset and chunk.sizes.numel())
        if not isinstance(record, Tensor) or record.shape != sizes or record.is_meta:
            raise damaged(f"the record of {key.fqn!r} at {list(key.offset or ())} is no tensor of {list(sizes)}")
        return _boxes.cut(record.detach(), item.storage_offsets, item.lengths)


_populate(globals())
