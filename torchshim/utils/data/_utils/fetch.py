"""Fetching one batch, in the main process or in a worker."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any

from torchshim import _engine
from torchshim.utils.data.dataset import _fetch_many


class _BaseDatasetFetcher:
    """One pass over a data set. With `auto_collation` it takes lists of indices, and otherwise single ones."""

    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        self.dataset, self.auto_collation = dataset, auto_collation
        self.collate_fn, self.drop_last = collate_fn, drop_last

    def _samples(self, index: Any) -> Any:
        raise NotImplementedError

    def fetch(self, possibly_batched_index: Any) -> Any:
        """The batch for a list of indices, or the sample for one. Raises StopIteration at the end of a stream."""
        # Samples differ in shape from call to call, so nothing is gained by recording this work.
        with _engine.at_once():
            return self.collate_fn(self._samples(possibly_batched_index))


class _MapDatasetFetcher(_BaseDatasetFetcher):
    def _samples(self, index: Any) -> Any:
        return _fetch_many(self.dataset, index) if self.auto_collation else self.dataset[index]


class _IterableDatasetFetcher(_BaseDatasetFetcher):
    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        super().__init__(dataset, auto_collation, collate_fn, drop_last)
        self.dataset_iter = iter(dataset)
        self.ended = False  # some iterators start again when asked after their end

    def _samples(self, index: Any) -> Any:
        if self.ended:
            raise StopIteration
        if not self.auto_collation:
            return next(self.dataset_iter)
        # `islice` would call `__iter__` at each batch, which rewinds a data set that is its own iterator.
        items = list(map(next, itertools.repeat(self.dataset_iter, len(index))))
        self.ended = len(items) < len(index)
        if not items or self.ended and self.drop_last:
            raise StopIteration
        return items


class _DatasetKind:
    """Whether a data set is indexed or is a stream."""

    Map, Iterable = 0, 1

    @staticmethod
    def create_fetcher(kind: int, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any],
                       drop_last: bool) -> _BaseDatasetFetcher:
        """Begin a pass."""
        fetcher = _MapDatasetFetcher if kind == _DatasetKind.Map else _IterableDatasetFetcher
        return fetcher(dataset, auto_collation, collate_fn, drop_last)
