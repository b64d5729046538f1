"""Giving a path new contents, so that its name always leads to a whole file and its other users are not left behind.

A rename does the first, but parts the name from the file's hard links and open handles. Where there are any, the new
file only stands in under the name while the old one is rewritten.
"""

from __future__ import annotations

import contextlib
import errno
import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from typing import IO

from torchshim.serialization import _readers

_CHUNK = 1 << 24


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:  # another user's process, one that has ended, or a system without /proc
        return []


def _is_open_here(status: os.stat_result) -> bool:
    for name in _listed("/dev/fd"):
        with contextlib.suppress(OSError):
            if os.path.samestat(os.fstat(int(name)), status):
                return True
    return False


def _is_open_for_writing(path: str, status: os.stat_result) -> bool:
    """Whether any process has it so, as the maker of a temporary file does."""
    for pid in filter(str.isdigit, _listed("/proc")):
        for name in _listed(f"/proc/{pid}/fd"):
            link = f"/proc/{pid}/fd/{name}"
            with contextlib.suppress(OSError):  # the link's own mode tells how the file was opened
                if (os.readlink(link).removesuffix(" (deleted)") == path and os.lstat(link).st_mode & stat.S_IWUSR
                        and os.path.samestat(os.stat(link), status)):
                    return True
    return False


def _has_other_users(path: str, status: os.stat_result) -> bool:
    """Whether anybody expects the new contents elsewhere than at the name. A load that is under way wants the old."""
    return (status.st_nlink > 1 or _is_open_here(status) and not _readers.is_read(status)
            or _is_open_for_writing(path, status))


def _spare_name(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:50]}.{secrets.token_hex(6)}.tmp")


def _remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _sync(file: IO[bytes]) -> None:
    """After a power cut, the old contents must not be gone before the new are on the disk."""
    file.flush()
    os.fsync(file.fileno())


def _rewrite(path: str, source: IO[bytes]) -> None:
    with open(path, "r+b") as file:
        _readers.detach(os.fstat(file.fileno()))
        source.seek(0)
        shutil.copyfileobj(source, file, _CHUNK)
        file.truncate()
        _sync(file)


def _rewrite_behind(path: str, stand_in: str) -> None:
    """Copy `stand_in` into the file at `path`, and let it bear that name meanwhile."""
    kept = _spare_name(path)
    with open(stand_in, "rb") as source:
        try:
            try:
                os.link(path, kept)
                os.replace(stand_in, path)
            except OSError:  # a file system without hard links, or a file that is a mount point
                _rewrite(path, source)
            else:
                _rewrite(kept, source)
                os.replace(kept, path)
        finally:
            _remove(kept)


def _takes_attributes(new: str, old: str, status: os.stat_result) -> bool:
    """Give a file the owner, mode and extended attributes of another, and say whether that was allowed."""
    if hasattr(os, "chown"):
        with contextlib.suppress(OSError):
            os.chown(new, status.st_uid, status.st_gid)
    with contextlib.suppress(OSError):
        shutil.copystat(old, new)
    found = os.stat(new)
    return (found.st_uid, found.st_gid, found.st_mode) == (status.st_uid, status.st_gid, status.st_mode)


@contextlib.contextmanager
def _beside(path: str, previous: os.stat_result | None) -> Iterator[IO[bytes]]:
    partial = _spare_name(path)
    try:
        with open(partial, "xb") as file:
            alike = previous is None or _takes_attributes(partial, path, previous)
            yield file
            if previous:
                _sync(file)
        if previous and (not alike or _has_other_users(path, previous)):
            _rewrite_behind(path, partial)
            return
        try:
            os.replace(partial, path)
        except OSError as error:
            if error.errno != errno.EBUSY:  # a mount point, as a single file in a container is
                raise
            _rewrite_behind(path, partial)
    finally:
        _remove(partial)


def _may_rename(path: str, status: os.stat_result) -> bool:
    """Whether a file really has this name, as an unnamed one behind /dev/fd has not, in a folder that we may change."""
    folder = os.path.dirname(path)
    if not (os.path.exists(path) and os.access(folder, os.W_OK)):
        return False
    return not os.stat(folder).st_mode & stat.S_ISVTX or os.geteuid() in (0, status.st_uid)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file to write to, whose contents become those of `path` only once they are whole."""
    previous, real = os.stat(path) if os.path.exists(path) else None, os.path.realpath(path)
    if previous is None and not os.path.isdir(os.path.dirname(real)):
        raise RuntimeError(f"Parent directory {os.path.dirname(path) or os.path.dirname(real)} does not exist.")
    if previous and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    if previous and (not stat.S_ISREG(previous.st_mode) or not previous.st_size and _is_open_here(previous)):
        with open(path, "wb") as file:  # a pipe, a device or a new temporary file, which has nothing to lose
            yield file
    elif previous is None or _may_rename(real, previous):
        with _beside(real, previous) as partial:
            yield partial
    else:
        with tempfile.TemporaryFile() as staged:
            yield staged
            _rewrite(path, staged)
