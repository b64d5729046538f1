"""One pass over a DataLoader, in this process or through workers."""

from __future__ import annotations

import collections
from collections.abc import Iterator
from typing import Any

from torchshim.utils.data._utils.fetch import Fetcher
from torchshim.utils.data._utils.pool import Pool
from torchshim.utils.data._utils.worker import BATCH, END


class _Pass(Iterator[Any]):  # pylint: disable=abstract-method
    def __init__(self, loader: Any, indices: Iterator[Any]) -> None:
        self._indices = indices
        self._length = loader.__len__

    def __len__(self) -> int:
        return self._length()

    def __reduce__(self) -> Any:
        raise TypeError("a DataLoader's iterator cannot be pickled")


class LocalPass(_Pass):
    """Fetches each batch when it is asked for."""

    def __init__(self, loader: Any, indices: Iterator[Any], fetcher: Fetcher) -> None:
        super().__init__(loader, indices)
        self._fetcher = fetcher
        fetcher.restart()

    def __next__(self) -> Any:
        return self._fetcher.fetch(next(self._indices))


class _Verbatim(str):
    """KeyError shows the repr of its message, which would put a traceback on one line."""

    def __repr__(self) -> str:
        return str(self)


class PooledPass(_Pass):
    """Keeps a few tasks ahead with each worker."""

    def __init__(self, loader: Any, indices: Iterator[Any], pool: Pool, epoch: int) -> None:
        super().__init__(loader, indices)
        self._loader, self._pool, self._epoch = loader, pool, epoch
        self._turns = collections.deque(range(loader.num_workers))  # the workers whose streams have not ended
        self._waiting: dict[int, int] = {}  # the worker of each task not yet handed out, oldest first
        self._arrived: dict[int, tuple[str, Any]] = {}
        self._sent = 0
        for _ in range((loader.prefetch_factor or 2) * loader.num_workers):
            self._submit()

    def _submit(self, free: int | None = None) -> None:
        """Send the next task to the worker whose turn it is; where order does not matter, to the one that is free."""
        for index in self._indices if self._turns else ():
            worker = free if free in self._turns and not self._loader.in_order else self._turns[0]
            self._turns.rotate(-1)
            self._pool.submit(worker, (self._epoch, self._sent, index))  # type: ignore[arg-type]
            self._waiting[self._sent] = worker  # type: ignore[assignment]
            self._sent += 1
            return

    def __next__(self) -> Any:
        if self._loader.persistent_workers and self._epoch != self._loader._passes:
            raise RuntimeError("with persistent_workers=True, a new pass over a DataLoader ends the one before")
        while self._waiting:
            number = next(iter(self._waiting if self._loader.in_order else self._arrived), None)
            if number not in self._arrived:
                self._collect()
                continue
            kind, content = self._arrived.pop(number)  # type: ignore[arg-type]
            self._submit(self._waiting.pop(number))  # type: ignore[arg-type]
            if kind == BATCH:
                return content
            if kind != END:
                raise _rebuilt(*content)
        if not self._loader.persistent_workers:
            self._pool.close()
        raise StopIteration

    def _collect(self) -> None:
        epoch, number, kind, content = self._pool.receive(self._loader.timeout)
        if epoch == self._epoch:
            self._arrived[number] = kind, content
            if kind == END and self._waiting[number] in self._turns:
                self._turns.remove(self._waiting[number])


def _rebuilt(kind: type[Exception], text: str) -> Exception:
    """A worker's exception. A StopIteration from a data set must not pass for the end of the epoch."""
    try:
        return RuntimeError(text) if issubclass(kind, StopIteration) else kind(_Verbatim(text))
    except Exception:  # pylint: disable=broad-exception-caught
        return RuntimeError(text)
