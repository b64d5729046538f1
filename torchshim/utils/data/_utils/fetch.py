"""Fetching one batch, in the main process or in a worker."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from torchshim import _engine
from torchshim.utils.data.dataset import IterableDataset, _fetch_many


@dataclasses.dataclass
class Fetcher:
    """One pass over a data set."""

    dataset: Any
    collate: Callable[[Any], Any]
    batched: bool
    drop_last: bool
    stream: Iterator[Any] | None = None

    def restart(self) -> None:
        """Begin a pass."""
        self.stream = iter(self.dataset) if isinstance(self.dataset, IterableDataset) else None

    def fetch(self, index: Any) -> Any:
        """The batch for a list of indices, or the sample for one. Raises StopIteration at the end of a stream."""
        # Samples differ in shape from call to call, so nothing is gained by recording this work.
        with _engine.at_once():
            if self.stream is None:
                return self.collate(_fetch_many(self.dataset, index) if self.batched else self.dataset[index])
            wanted = len(index) if self.batched else 1
            items = list(itertools.islice(self.stream, wanted))
            if len(items) < wanted:
                self.stream = iter(())  # some iterators start again when asked after their end
            if len(items) >= (wanted if self.drop_last else 1):
                return self.collate(items if self.batched else items[0])
        raise StopIteration
