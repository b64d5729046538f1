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
from torchshim._tracebacks import formatted
from torchshim.utils.data._utils.fetch import Fetcher

BATCH, END, ERROR = "batch", "end", "error"
_PARENT_CHECK_SECONDS = 1.0


@dataclasses.dataclass(frozen=True)
class WorkerInfo:
    """Which worker this process is, with its seed and its own copy of the data set."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class _Process:
    info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """This worker's details; None outside a worker."""
    return _Process.info


def _seed(info: WorkerInfo) -> None:
    base = info.seed - info.id
    random.seed(info.seed)
    torch.manual_seed(info.seed)
    np.random.seed(np.random.SeedSequence([info.id, base & 0xFFFFFFFF, base >> 32, 0]).generate_state(4))


def _described(error: BaseException, worker: int) -> tuple[str, Any]:
    """An exception as its type and its traceback, since the object itself may not pickle."""
    kind: type = type(error)
    text = (f"Caught {kind.__name__} in DataLoader worker process {worker}.\n"
            f"Original {formatted(error)}")
    try:
        pickle.dumps(kind)
    except (pickle.PicklingError, AttributeError):
        kind = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    return ERROR, (kind, text)


def _send_all(outbox: queue.SimpleQueue[bytes | None], connection: Any) -> None:
    with contextlib.suppress(OSError):  # the loader has gone
        for message in iter(outbox.get, None):
            connection.send_bytes(message)


def work(info: WorkerInfo, fetcher: Fetcher, initialise: Callable[[int], None] | None, tasks: Any,
         connection: Any) -> None:
    """Answer each (pass, number, index) in `tasks` on `connection`, until None arrives or the parent has gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent, current, broken = os.getppid(), None, None
    _Process.info = info
    _seed(info)
    # A thread does the sending, so that the next batch is made while this one waits to be taken.
    outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
    threading.Thread(target=_send_all, args=(outbox, connection), daemon=True).start()
    try:
        if initialise is not None:
            initialise(info.id)
    except Exception as error:  # pylint: disable=broad-exception-caught
        broken = _described(error, info.id)
    while os.getppid() == parent:
        try:
            task = tasks.get(timeout=_PARENT_CHECK_SECONDS)
        except queue.Empty:
            continue
        if task is None:
            return
        epoch, number, index = pickle.loads(task)
        try:
            if epoch != current and not broken:
                fetcher.restart()
                current = epoch
            answer = dumps_compactly((epoch, number, *(broken or (BATCH, fetcher.fetch(index)))))
        except Exception as error:  # pylint: disable=broad-exception-caught
            ended = isinstance(error, StopIteration) and fetcher.stream is not None
            answer = pickle.dumps((epoch, number, *((END, None) if ended else _described(error, info.id))))
        outbox.put(answer)
