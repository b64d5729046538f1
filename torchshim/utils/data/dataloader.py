"""The DataLoader."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from torchshim import Generator
from torchshim._catalog.missing import module_getattr
from torchshim._catalog.records import constrained
from torchshim.utils.data._utils.collate import default_collate, default_convert
from torchshim.utils.data._utils.fetch import _DatasetKind
from torchshim.utils.data._utils.iterators import (_BaseDataLoaderIter, _MultiProcessingDataLoaderIter,
                                                   _SingleProcessDataLoaderIter)
from torchshim.utils.data._utils.worker import get_worker_info
from torchshim.utils.data.datapipes.datapipe import IterDataPipe
from torchshim.utils.data.dataset import Dataset, IterableDataset
from torchshim.utils.data.graph_settings import apply_shuffle_settings
from torchshim.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler

__all__ = ["DataLoader", "Dataset", "IterableDataset", "default_collate", "default_convert", "get_worker_info"]

_Item_co = TypeVar("_Item_co", covariant=True)
_T = TypeVar("_T")
_collate_fn_t = Callable[[list[_T]], Any]
_worker_init_fn_t = Callable[[int], None]

# The samplers were built from these, so a later change would silently have no effect.
_FIXED = frozenset({"batch_size", "batch_sampler", "sampler", "drop_last", "dataset", "persistent_workers"})
_NO_PINNING = "JAX stages transfers to an accelerator itself."


@constrained(ignored={"pin_memory": _NO_PINNING, "pin_memory_device": _NO_PINNING},
             differences="A forked worker computes on NumPy and never enters XLA. The rare operation that has no NumPy "
             'form raises there; pass `multiprocessing_context="spawn"` for it.')
class DataLoader(Generic[_Item_co]):
    """Batches from a data set, fetched in this process or by `num_workers` others."""

    _iterator: Any = None  # with persistent workers, the one that serves every pass
    _IterableDataset_len_called: int | None = None
    __initialized = False

    def __init__(self, dataset: Any, batch_size: int | None = 1, shuffle: bool | None = None,
                 sampler: Iterable[Any] | None = None, batch_sampler: Iterable[list[Any]] | None = None,
                 num_workers: int = 0, collate_fn: Callable[[Any], Any] | None = None, pin_memory: bool = False,
                 drop_last: bool = False, timeout: float = 0, worker_init_fn: Callable[[int], None] | None = None,
                 multiprocessing_context: Any = None, generator: Generator | None = None, *,
                 prefetch_factor: int | None = None, persistent_workers: bool = False, pin_memory_device: str = "",
                 in_order: bool = True) -> None:
        if isinstance(dataset, IterDataPipe):
            apply_shuffle_settings(dataset, shuffle)
            shuffle = None
        stream, ordered = isinstance(dataset, IterableDataset), shuffle or sampler is not None
        for wrong, message in (
                (num_workers < 0 or timeout < 0, "num_workers and timeout must not be negative"),
                (not num_workers and (prefetch_factor is not None or persistent_workers or multiprocessing_context),
                 "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0"),
                (prefetch_factor is not None and prefetch_factor < 1, "prefetch_factor must be at least 1"),
                (stream and (ordered or batch_sampler is not None),
                 "an IterableDataset sets its own order, so it takes no shuffle, sampler or batch_sampler"),
                (shuffle and sampler is not None, "give either shuffle or a sampler"),
                (batch_sampler is not None and (batch_size != 1 or ordered or drop_last),
                 "a batch_sampler takes the place of batch_size, shuffle, sampler and drop_last"),
                (batch_size is None and drop_last, "drop_last needs a batch_size")):
            if wrong:
                raise ValueError(f"DataLoader: {message}")
        if sampler is None:
            sampler = (_InfiniteConstantSampler() if stream else RandomSampler(dataset, generator=generator)
                       if shuffle else SequentialSampler(dataset))
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.generator = batch_size, drop_last, generator
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self.multiprocessing_context, self.in_order = multiprocessing_context, in_order
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self.persistent_workers = persistent_workers
        self.__initialized = True

    def __setattr__(self, attr: str, val: Any) -> None:
        if attr in _FIXED and self.__initialized:
            raise ValueError(f"{attr} cannot be set once a DataLoader is made; make a new one")
        super().__setattr__(attr, _context(val) if attr == "multiprocessing_context" else val)

    @functools.cached_property
    def _dataset_kind(self) -> int:
        return _DatasetKind.Iterable if isinstance(self.dataset, IterableDataset) else _DatasetKind.Map

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def check_worker_number_rationality(self) -> None:
        """Warn if there are more workers than this process has cores."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        if cores and self.num_workers > cores:
            warnings.warn(f"this DataLoader starts {self.num_workers} workers on {cores} cores, which may be slower "
                          "than fewer would be", stacklevel=2)

    def _get_iterator(self) -> _BaseDataLoaderIter:
        return (_MultiProcessingDataLoaderIter if self.num_workers else _SingleProcessDataLoaderIter)(self)

    def __iter__(self) -> _BaseDataLoaderIter:
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is None:
            self._iterator = self._get_iterator()
        else:
            self._iterator._reset(self)
        return self._iterator

    def __len__(self) -> int:
        if self._dataset_kind == _DatasetKind.Map:
            return len(self._index_sampler)
        self._IterableDataset_len_called = len(self.dataset)
        whole, rest = divmod(self._IterableDataset_len_called, self.batch_size or 1)
        return whole + (rest > 0 and not self.drop_last)


def _context(given: Any) -> Any:
    if isinstance(given, str):
        return multiprocessing.get_context(given)
    if not isinstance(given, (multiprocessing.context.BaseContext, type(None))):
        raise TypeError(f"multiprocessing_context is no start method or context: {given!r}")
    return given


class _InfiniteConstantSampler(Sampler[None]):
    """The sampler for a stream, which has no indices."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


_Endless = _InfiniteConstantSampler  # stored pickles of loaders name it

__getattr__ = module_getattr(__name__)
