"""The two layouts of a file, each a pickle with the bytes of its storages beside it."""

from __future__ import annotations

import io
import pickle
import struct
import sys
import zipfile
import zlib
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from torchshim.serialization import _options, _readers
from torchshim.serialization._restricted import Surveyor, allowed_names

ZIP_MARK = b"PK\x03\x04"
STREAM_MARK = 0x1950A86A20F9469CFC6C
_STREAM_VERSION = 1001
_ALIGNMENT = 64
_CHUNK = 1 << 24
_LOCAL_HEADER = struct.Struct("<4s22xHH")  # the mark, and the lengths of the name and of the extra field
_ZIP64_FIELD = 20
_BEST_DEFLATION = 1032


def damaged(cause: str) -> RuntimeError:
    """The error for a file that is one of PyTorch's, but not whole."""
    return RuntimeError(f"the checkpoint is truncated or damaged: {cause}")


class _Sink:
    """A file that cannot seek or tell, so that `zipfile` counts offsets from here and never goes back."""

    def __init__(self, file: Any) -> None:
        self.file, self.written = file, 0

    def write(self, data: Any) -> int:
        """Write all of `data`, in pieces that any file takes."""
        rest = view = memoryview(data)
        while rest:
            count = self.file.write(rest[:_CHUNK])
            rest = rest[count if isinstance(self.file, io.RawIOBase) else _CHUNK:]
        self.written += len(view)
        return len(view)

    def flush(self) -> None:
        """Pass the request on."""
        self.file.flush()


class ZipWriter:
    """Writes the zip format. Each record starts at a multiple of the alignment, so that it can be mapped."""

    def __init__(self, file: Any, folder: str = "archive", alignment: int = _ALIGNMENT) -> None:
        self.folder, self._alignment, self._sink = folder, alignment, _Sink(file)
        self.archive: Any = zipfile.ZipFile(self._sink, "w")  # type: ignore  # pylint: disable=consider-using-with

    def add(self, name: str, data: Any, checksum: bool) -> None:
        """Write a record of bytes."""
        entry, large = zipfile.ZipInfo(f"{self.folder}/{name}"), len(data) >= 1 << 30
        head = _LOCAL_HEADER.size + len(entry.filename.encode()) + 4 + _ZIP64_FIELD * large
        padding = -(self._sink.written + head) % self._alignment
        entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
        with self.archive.open(entry, "w", force_zip64=large) as record:
            if checksum:
                record.write(memoryview(data))
            else:  # past the record, whose checksum stays zero
                record._file_size = self.archive.fp.write(memoryview(data))

    def abandon(self) -> None:
        """Write no directory, so that what there is does not pass for a whole file."""
        self.archive.fp = None


def write_zip(file: Any, pickled: bytes, storages: Iterable[tuple[str, np.ndarray]], byteorder: bool) -> None:
    """Write a checkpoint in the zip format."""
    writer, checksums, blank = ZipWriter(file), _options.get_crc32_options(), _options.thread.skips_data
    try:
        writer.add("data.pkl", pickled, checksums)
        if byteorder:
            writer.add("byteorder", sys.byteorder.encode(), checksums)
        for key, data in storages:
            writer.add(f"data/{key}", bytes(len(data)) if blank else data, checksums and not blank)
        writer.add("version", b"3\n", checksums)
    except BaseException:
        writer.abandon()
        raise
    writer.archive.close()


def write_stream(file: Any, pickled: bytes, storages: Iterable[tuple[int, np.ndarray]], keys: list[str],
                 protocol: int) -> None:
    """Write the older format: five pickles, and then each storage after the number of its elements."""
    if _options.thread.skips_data:
        raise RuntimeError("skip_data leaves room in the zip format only. Leave out _use_new_zipfile_serialization.")
    sink = _Sink(file)
    system = {"protocol_version": _STREAM_VERSION, "little_endian": True,
              "type_sizes": {"short": 2, "int": 4, "long": 4}}
    for item in (STREAM_MARK, _STREAM_VERSION, system):
        sink.write(pickle.dumps(item, protocol))
    sink.write(pickled)
    sink.write(pickle.dumps(keys, protocol))
    for count, data in storages:
        sink.write(struct.pack("<q", count))
        sink.write(data)
    sink.flush()


class _Source:
    """A file of known length, which is never asked for more than it holds."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.start = file, file.tell()
        file.seek(0, io.SEEK_END)
        self.end = file.tell()
        file.seek(self.start)
        self.readline = file.readline

    def read(self, count: int) -> bytes:
        """At most `count` bytes."""
        return self.file.read(min(count, self.end))

    def array(self, position: int, nbytes: int) -> np.ndarray:
        """Some of the file's bytes, read straight into an array."""
        self.file.seek(position)
        return _read_into_array(self.file, nbytes)


def _read_into_array(file: Any, nbytes: int) -> np.ndarray:
    array = np.empty(nbytes, np.uint8)
    rest: Any = memoryview(array)  # type: ignore[arg-type]
    while rest:
        if hasattr(file, "readinto"):
            count = file.readinto(rest[:_CHUNK])
        else:
            piece = file.read(min(len(rest), _CHUNK))
            count, rest[:len(piece)] = len(piece), piece
        if not count:
            raise damaged(f"a record ends {len(rest)} bytes early")
        rest = rest[count:]
    return array


class ZipReader:
    """The zip format."""

    def __init__(self, file: IO[bytes], mapped: bool) -> None:
        self._source = _Source(file)
        try:
            self._archive = zipfile.ZipFile(file)  # pylint: disable=consider-using-with
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, OverflowError, struct.error) as error:
            raise damaged(f"failed finding the central directory at the end of the zip archive ({error})") from None
        entries = self._archive.infolist()
        if sum(entry.compress_size for entry in entries) > self._source.end:
            raise damaged(f"its records claim more than the {self._source.end} bytes of the file")
        self._entries = {entry.filename.partition("/")[2]: entry for entry in entries}
        if "constants.pkl" in self._entries:
            raise RuntimeError("the file is a TorchScript archive, which torchshim cannot run. Load it in PyTorch and "
                               "save its state_dict().")
        if "data.pkl" not in self._entries:
            raise RuntimeError("the file is a zip archive, but not a checkpoint: it has no data.pkl in its top folder")
        self._mapping = _readers.mapped(file) if mapped else None
        order = (self._record("byteorder").tobytes() if "byteorder" in self._entries
                 else _options.assumed_byteorder().encode())
        if order not in (b"little", b"big"):
            raise damaged(f"its byte order is {order[:20]!r}")
        self.byteorder = order.decode()
        self.pickled = self._record("data.pkl").tobytes()

    def storage(self, key: str, nbytes: int) -> np.ndarray:
        """The bytes of a storage."""
        entry = self._entries.get(f"data/{key}")
        if entry is None or entry.file_size != nbytes:
            raise damaged(f"storage {key!r} should have {nbytes} bytes, but the file holds "
                          f"{'none' if entry is None else entry.file_size}")
        return np.zeros(nbytes, np.uint8) if _options.thread.skips_data else self._record(f"data/{key}")

    def _record(self, name: str) -> np.ndarray:
        entry, source = self._entries[name], self._source
        if not 0 <= entry.header_offset <= source.end - _LOCAL_HEADER.size:
            raise damaged(f"the record {name} lies outside the file")
        if entry.compress_type != zipfile.ZIP_STORED:
            return self._inflated(name, entry)
        mark, *lengths = _LOCAL_HEADER.unpack(source.array(entry.header_offset, _LOCAL_HEADER.size).data)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if mark != ZIP_MARK or entry.file_size != entry.compress_size or start + entry.file_size > source.end:
            raise damaged(f"the record {name} of {entry.file_size} bytes is not where the directory says")
        if self._mapping is not None and name.startswith("data/"):
            return np.frombuffer(self._mapping, np.uint8, entry.file_size, start)
        data = source.array(start, entry.file_size)
        if entry.CRC and zlib.crc32(data.data) != entry.CRC:  # PyTorch can be told to leave the checksums at zero
            raise damaged(f"the record {name} does not match its checksum")
        return data

    def _inflated(self, name: str, entry: zipfile.ZipInfo) -> np.ndarray:
        if entry.compress_type != zipfile.ZIP_DEFLATED or entry.file_size > _BEST_DEFLATION * entry.compress_size:
            raise damaged(f"the record {name} claims a compression that cannot be read")
        try:
            with self._archive.open(entry) as record:
                return _read_into_array(record, entry.file_size)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
            raise damaged(f"the record {name} cannot be decompressed ({error})") from None

    def finish(self) -> None:
        """Leave the file after the checkpoint."""
        self._source.file.seek(self._source.end)


class StreamReader:
    """The older format. Only its pickle says how large an element of each storage is, so that is surveyed first."""

    byteorder = "little"

    def __init__(self, file: IO[bytes]) -> None:
        source = self._source = _Source(file)
        try:
            mark, version, _ = (Surveyor(source).load() for _ in range(3))
            start, survey = file.tell(), Surveyor(source)
            survey.load()
            stop, keys = file.tell(), list(Surveyor(source).load())
            known = allowed_names()
            sizes = {item[2]: getattr(known.get(item[1].label), "dtype", np.dtype(np.uint8)).itemsize
                     for item in survey.storages}
            itemsizes = [(key, sizes[key]) for key in keys]
        except Exception as error:
            raise damaged(f"its pickles cannot be read ({type(error).__name__}: {error})") from None
        if (mark, version) != (STREAM_MARK, _STREAM_VERSION):
            raise damaged(f"its format has the version {version!r}, not {_STREAM_VERSION}")
        self._places: dict[str, tuple[int, int]] = {}
        self._end = file.tell()
        for key, itemsize in itemsizes:
            nbytes = int.from_bytes(source.array(self._end, 8).data, "little") * itemsize
            self._places[key] = self._end + 8, nbytes
            self._end += 8 + nbytes
            if self._end > source.end:
                raise damaged(f"storage {key!r} claims {nbytes} bytes, which is more than the file holds")
        self.pickled = source.array(start, stop - start).tobytes()

    def storage(self, key: str, nbytes: int) -> np.ndarray:
        """The bytes of a storage."""
        position, found = self._places.get(key, (0, None))
        if found != nbytes:
            raise damaged(f"storage {key!r} should have {nbytes} bytes, but the file holds {found or 'none'}")
        return np.zeros(nbytes, np.uint8) if _options.thread.skips_data else self._source.array(position, nbytes)

    def finish(self) -> None:
        """Leave the file after the checkpoint, where another may follow."""
        self._source.file.seek(self._end)
