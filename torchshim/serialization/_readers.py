"""The files that `torch.load` is reading or has mapped, whose tensors a save to the same path must not change."""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
import weakref
from typing import IO, Any

import numpy as np

_MOVE_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED

_users: weakref.WeakKeyDictionary[Any, os.stat_result] = weakref.WeakKeyDictionary()  # open files and mappings


def opened(path: Any) -> IO[bytes]:
    """A file, open for reading."""
    file = open(path, "rb")  # pylint: disable=consider-using-with
    _users[file] = os.fstat(file.fileno())
    return file


def mapped(file: IO[bytes]) -> mmap.mmap:
    """All of a file, mapped for reading."""
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _users[mapping] = os.fstat(file.fileno())
    return mapping


def _users_of(status: os.stat_result) -> list[Any]:
    return [user for user, found in _users.copy().items() if os.path.samestat(found, status) and not user.closed]


def is_read(status: os.stat_result) -> bool:
    """Whether a load is reading this file, or tensors lie in it."""
    return bool(_users_of(status))


def detach(status: os.stat_result) -> None:
    """Put a copy in the place of each mapping of a file that is about to be rewritten."""
    for user in _users_of(status):
        if isinstance(user, mmap.mmap):
            _replace_by_copy(np.frombuffer(user, np.uint8))
            del _users[user]


def _replace_by_copy(data: np.ndarray) -> None:
    """Arrays and compiled programs hold the address, so the copy must take it over, and in one step."""
    if sys.platform != "linux":  # only it has this mremap
        raise RuntimeError("tensors from torch.load(mmap=True) lie in this file, which has other names or is open. "
                           "Save to another path.")
    libc, size = ctypes.CDLL(None, use_errno=True), ctypes.c_size_t(data.size)
    libc.mmap.restype = libc.mremap.restype = ctypes.c_ssize_t
    copy = libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1,
                     ctypes.c_long(0))
    if copy != -1:
        ctypes.memmove(copy, data.ctypes.data, data.size)
        copy = libc.mremap(ctypes.c_void_p(copy), size, size, _MOVE_TO_ADDRESS, ctypes.c_void_p(data.ctypes.data))
    if copy == -1:
        raise OSError(ctypes.get_errno(), "the tensors that are mapped from this file cannot be copied into memory")
