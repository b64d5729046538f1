"""How `multiprocessing` sends a CPU storage: as memory that both processes then read and write."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
from multiprocessing import context, reduction
from typing import Any

import numpy as np

from torchshim._api.storage_objects import UntypedStorage, untyped
from torchshim._tensor import memory


@functools.cache
def _allow_more_files() -> None:
    """Each shared storage holds two descriptors, so a large model would pass the usual soft limit of 1,024."""
    import resource  # pylint: disable=import-outside-toplevel  # Windows lacks it
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _reduce(storage: UntypedStorage) -> tuple[Any, ...]:
    if not hasattr(reduction, "DupFd"):
        raise NotImplementedError("this system cannot pass a tensor's memory to another process. Send tensor.numpy(), "
                                  "and give a DataLoader num_workers=0.")
    _allow_more_files()
    inner = storage._storage
    # The receiver fetches the descriptor from the sender, and a worker may well end before its results are read.
    may_end = multiprocessing.parent_process() is not None and context.get_spawning_popen() is None
    spare = np.array(memory.raw_bytes(inner)) if may_end and not storage.is_shared() and storage.nbytes() and (
        storage.device.type == "cpu") else None
    memory.share_between_processes(inner)
    mapping = memory.shared_map(inner)
    if mapping is None:
        return storage.__reduce__()
    return _receive, (reduction.DupFd(mapping.descriptor), storage.nbytes(), spare)


def _receive(handle: Any, nbytes: int, spare: np.ndarray | None) -> UntypedStorage:
    _allow_more_files()
    try:
        descriptor = handle.detach()
    except (ConnectionError, FileNotFoundError, EOFError, multiprocessing.AuthenticationError) as error:
        if spare is None:
            raise RuntimeError("a shared tensor cannot be received, because the process that sent it has ended. Keep "
                               "that one alive until then, or send a clone().") from error
        return untyped(memory.from_bytes(spare))
    return untyped(memory.over_descriptor(descriptor, nbytes))


reduction.ForkingPickler.register(UntypedStorage, _reduce)
