"""The settings that change how `torch.save` and `torch.load` treat a file."""

from __future__ import annotations

import enum
import mmap
import sys
import threading
from typing import Any

from torchshim._catalog.records import constrained

_PRIVATE, _SHARED = getattr(mmap, "MAP_PRIVATE", None), getattr(mmap, "MAP_SHARED", None)


class LoadEndianness(enum.Enum):
    """The byte order to assume for a file that does not record its own."""

    NATIVE, LITTLE, BIG = range(1, 4)


class Options:
    """What was last set, for all threads."""

    checksums = True
    endianness: LoadEndianness | None = None


class _Thread(threading.local):
    skips_data = False


thread = _Thread()


def get_crc32_options() -> bool:
    """Whether `save` writes a checksum for each record."""
    return Options.checksums


def set_crc32_options(compute_crc32: bool) -> None:
    """Without checksums `save` is faster, but `load` cannot tell a damaged file, and `unzip` complains."""
    Options.checksums = compute_crc32


def get_default_load_endianness() -> LoadEndianness | None:
    """What `set_default_load_endianness` was given."""
    return Options.endianness


def set_default_load_endianness(endianness: LoadEndianness | None) -> None:
    """Set the byte order of the files that do not record one. None means little-endian."""
    if not isinstance(endianness, LoadEndianness | None):
        raise TypeError(f"the byte order is a member of LoadEndianness or None, not {endianness!r}")
    Options.endianness = endianness


def assumed_byteorder() -> str:
    """"little" or "big"."""
    chosen = Options.endianness or LoadEndianness.LITTLE
    return sys.byteorder if chosen is LoadEndianness.NATIVE else chosen.name.lower()


def get_default_mmap_options() -> int | None:
    """`mmap.MAP_PRIVATE`: writes to a tensor from `load(mmap=True)` never reach the file."""
    return _PRIVATE


@constrained(inert="It takes `MAP_PRIVATE`, which is the default, and raises for `MAP_SHARED`.")
class set_default_mmap_options:
    """Say how `load(mmap=True)` maps a file, from now on or for a block."""

    def __init__(self, flags: int) -> None:
        if flags not in (_PRIVATE, _SHARED):
            raise ValueError(f"flags must be mmap.MAP_PRIVATE or mmap.MAP_SHARED, but got {flags!r}")
        if flags != _PRIVATE:
            raise NotImplementedError("torchshim does not write through to a checkpoint, whose checksums would no "
                                      "longer hold. Save it again, or map raw bytes with torch.from_file(shared=True).")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: Any) -> None:
        pass


@constrained(ignored={"materialize_fake_tensors": "There are no fake tensors."})
class skip_data:
    """In this block `save` leaves blank room for each storage, and `load` gives zeros without reading any."""

    def __init__(self, materialize_fake_tensors: bool = False) -> None:
        del materialize_fake_tensors
        self._outer: list[bool] = []

    def __enter__(self) -> None:
        self._outer.append(thread.skips_data)
        thread.skips_data = True

    def __exit__(self, *_: Any) -> None:
        thread.skips_data = self._outer.pop()
