"""Passes over a DataLoader, in this process or through workers."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator
from typing import Any

from torchshim.utils.data._utils import pipes
from torchshim.utils.data._utils.fetch import _DatasetKind
from torchshim.utils.data._utils.pool import Pool
from torchshim.utils.data._utils.worker import BATCH, END, shard_pipe
from torchshim.utils.data.datapipes.datapipe import IterDataPipe
from torchshim.utils.data.graph_settings import apply_sharding
from torchshim.utils.data.sampler import _draw_seed


class _BaseDataLoaderIter(Iterator[Any]):
    """Counts the batches that a subclass gives from `_next_data`."""

    _pin_memory = False  # JAX stages transfers itself
    _shared_seed: int | None = None  # of this pass, if it is over an IterDataPipe

    def __init__(self, loader: Any) -> None:
        self._dataset, self._dataset_kind, self._collate_fn = loader.dataset, loader._dataset_kind, loader.collate_fn
        self._auto_collation, self._drop_last = loader._auto_collation, loader.drop_last
        self._IterableDataset_len_called = loader._IterableDataset_len_called
        self._num_workers, self._timeout = loader.num_workers, loader.timeout
        self._persistent_workers = loader.persistent_workers
        self._index_sampler = loader._index_sampler
        self._share_seed(loader)
        self._sampler_iter = iter(self._index_sampler)
        # It is drawn without workers too, so that the random stream is the same with and without them.
        self._base_seed = _draw_seed(loader.generator)
        self._num_yielded = 0

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        del first_iter
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0
        self._share_seed(loader)

    def _share_seed(self, loader: Any) -> None:
        if isinstance(self._dataset, IterDataPipe):
            self._shared_seed = pipes.shared_seed(loader.generator)
            pipes.seed(self._dataset, self._shared_seed)

    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __next__(self) -> Any:
        data = self._next_data()
        self._num_yielded += 1
        return data

    def __len__(self) -> int:
        return len(self._index_sampler)

    def __reduce__(self) -> Any:
        raise TypeError("a DataLoader's iterator cannot be pickled")

    def _fetcher_arguments(self) -> tuple[Any, ...]:
        return self._dataset_kind, self._dataset, self._auto_collation, self._collate_fn, self._drop_last


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    """Fetches each batch when it is asked for."""

    def __init__(self, loader: Any) -> None:
        if loader.timeout:
            raise AssertionError("a DataLoader's timeout needs num_workers > 0")
        super().__init__(loader)
        if self._shared_seed is not None:
            apply_sharding(self._dataset, *pipes.place())
        self._dataset_fetcher = _DatasetKind.create_fetcher(*self._fetcher_arguments())

    def _next_data(self) -> Any:
        return self._dataset_fetcher.fetch(self._next_index())


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    """Keeps a few tasks ahead with each worker. With persistent workers, `_reset` begins the next pass."""

    _pool: Pool | None = None

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._in_order, self._sent = loader.in_order, 0
        self._epoch: tuple[int, int | None] = 0, None  # its number, and the seed for a DataPipe's steps
        self._turns: collections.deque[int] = collections.deque()  # the workers whose streams have not ended
        self._waiting: dict[int, int] = {}  # the worker of each task not yet handed out, oldest first
        self._arrived: dict[int, tuple[str, Any]] = {}
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        if self._pool is None or not self._pool.close.alive:
            initialise = loader.worker_init_fn if self._shared_seed is None else functools.partial(
                shard_pipe, loader.worker_init_fn, *pipes.place())
            self._pool = Pool(self._fetcher_arguments(), self._num_workers, self._base_seed, initialise,
                              loader.multiprocessing_context)
        first_seed = self._shared_seed
        super()._reset(loader, first_iter)
        self._epoch = self._epoch[0] + 1, first_seed if first_iter else self._shared_seed
        self._turns, self._waiting, self._arrived = collections.deque(range(self._num_workers)), {}, {}
        for _ in range((loader.prefetch_factor or 2) * self._num_workers):
            self._submit()

    @property
    def _workers(self) -> list[Any]:
        return [] if self._pool is None else self._pool.processes()

    def _shutdown_workers(self) -> None:
        if self._pool is not None:
            self._pool.close()

    def __del__(self) -> None:
        self._shutdown_workers()

    def _submit(self, free: int | None = None) -> None:
        """Send the next task to the worker whose turn it is; where order does not matter, to the one that is free."""
        if not self._turns or self._pool is None:
            return
        try:
            index = self._next_index()
        except StopIteration:
            return
        worker = free if free is not None and free in self._turns and not self._in_order else self._turns[0]
        self._turns.rotate(-1)
        self._pool.submit(worker, (self._epoch, self._sent, index))
        self._waiting[self._sent] = worker
        self._sent += 1

    def _next_data(self) -> Any:
        while self._waiting:
            number = next(iter(self._waiting if self._in_order else self._arrived), -1)
            if number not in self._arrived:
                self._collect()
                continue
            kind, content = self._arrived.pop(number)
            self._submit(self._waiting.pop(number))
            if kind == BATCH:
                return content
            if kind != END:
                error = content.rebuilt()  # a StopIteration from a data set must not pass for the end of the epoch
                raise RuntimeError(str(error)) if isinstance(error, StopIteration) else error
        if not self._persistent_workers:
            self._shutdown_workers()
        raise StopIteration

    def _collect(self) -> None:
        assert self._pool is not None
        epoch, number, kind, content = self._pool.receive(self._timeout)
        if epoch == self._epoch:
            self._arrived[number] = kind, content
            if kind == END and self._waiting[number] in self._turns:
                self._turns.remove(self._waiting[number])
