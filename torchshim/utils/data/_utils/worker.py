"""What runs inside a DataLoader's worker process."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pickle
import queue
import random
import signal
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

import torchshim as torch
from torchshim._api.pickling import dumps_compactly
from torchshim.utils.data._utils import pipes
from torchshim.utils.data._utils.failures import ExceptionWrapper
from torchshim.utils.data._utils.fetch import _DatasetKind
from torchshim.utils.data.graph_settings import apply_sharding

BATCH, END, ERROR = "batch", "end", "error"
_PARENT_CHECK_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """Which worker this process is, with its seed and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """This worker's details; None outside a worker."""
    return _worker_info


def shard_pipe(initialise: Callable[[int], None] | None, world_size: int, rank: int, worker: int) -> None:
    """A `worker_init_fn` for an IterDataPipe, which comes before the user's."""
    info: Any = get_worker_info()
    apply_sharding(info.dataset, world_size * info.num_workers, worker * world_size + rank)
    if initialise is not None:
        initialise(worker)


@dataclasses.dataclass(frozen=True)
class _IterableDatasetStopIteration:
    """The message with which a library's own worker says that its stream has ended."""

    worker_id: int


@dataclasses.dataclass(frozen=True)
class _ResumeIteration:
    """The message that has such a worker begin another pass."""

    seed: int | None = None


class ManagerWatchdog:
    """Made in a worker, it tells whether the process that started the worker is still there."""

    def __init__(self) -> None:
        self.manager_pid = os.getppid()

    def is_alive(self) -> bool:
        """Whether this process still has that parent."""
        return os.getppid() == self.manager_pid


def _generate_state(base_seed: int, worker_id: int) -> list[int]:
    """A worker's seed for NumPy."""
    return np.random.SeedSequence([worker_id, base_seed & 0xFFFFFFFF, base_seed >> 32, 0]).generate_state(4).tolist()


def _become(info: WorkerInfo) -> None:
    global _worker_info  # pylint: disable=global-statement  # libraries' own workers assign it
    _worker_info = info
    random.seed(info.seed)
    torch.manual_seed(info.seed)
    np.random.seed(_generate_state(info.seed - info.id, info.id))


def _failure(worker: int) -> tuple[str, Any]:
    return ERROR, ExceptionWrapper(where=f"in DataLoader worker process {worker}")


def _send_all(outbox: queue.SimpleQueue[bytes | None], connection: Any) -> None:
    with contextlib.suppress(OSError):  # the loader has gone
        for message in iter(outbox.get, None):
            connection.send_bytes(message)


def work(info: WorkerInfo, recipe: tuple[Any, ...], initialise: Callable[[int], None] | None, tasks: Any,
         connection: Any) -> None:
    """Answer each (pass, number, index) in `tasks` on `connection`, until None arrives or the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent, current, broken = ManagerWatchdog(), None, None
    fetcher: Any = None
    _become(info)
    # A thread does the sending, so that the next batch is made while this one waits to be taken.
    outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(outbox, connection), daemon=True).start()
    try:
        if initialise is not None:
            initialise(info.id)
    except Exception:  # pylint: disable=broad-exception-caught
        broken = _failure(info.id)
    while parent.is_alive():
        try:
            task = tasks.get(timeout=_PARENT_CHECK_SECONDS)
        except queue.Empty:
            continue
        if task is None:
            return
        epoch, number, index = pickle.loads(task)
        try:
            if epoch != current and not broken:
                if epoch[1] is not None:
                    pipes.seed(info.dataset, epoch[1])
                fetcher, current = _DatasetKind.create_fetcher(*recipe), epoch
            answer = dumps_compactly((epoch, number, *(broken or (BATCH, fetcher.fetch(index)))))
        except Exception as error:  # pylint: disable=broad-exception-caught
            ended = isinstance(error, StopIteration) and recipe[0] == _DatasetKind.Iterable and current == epoch
            answer = pickle.dumps((epoch, number, *((END, None) if ended else _failure(info.id))))
        outbox.put(answer)
