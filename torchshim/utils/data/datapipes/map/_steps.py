"""The steps for DataPipes with indices."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

from torchshim.utils.data.datapipes._decorator import functional_datapipe
from torchshim.utils.data.datapipes.datapipe import DataChunk, MapDataPipe
from torchshim.utils.data.datapipes.iter.combinatorics import _Shuffling


class SequenceWrapper(MapDataPipe[Any]):
    """Any sequence or dictionary, by default copied."""

    def __init__(self, sequence: Any, deepcopy: bool = True) -> None:
        self.sequence = copy.deepcopy(sequence) if deepcopy else sequence

    def __getitem__(self, index: Any) -> Any:
        return self.sequence[index]

    def __len__(self) -> int:
        return len(self.sequence)


def _same(item: Any) -> Any:
    return item


@functional_datapipe("map")
class Mapper(MapDataPipe[Any]):
    """`fn(item)` for each item."""

    def __init__(self, datapipe: Any, fn: Callable[[Any], Any] = _same) -> None:
        self.datapipe, self.fn = datapipe, fn

    def __getitem__(self, index: Any) -> Any:
        return self.fn(self.datapipe[index])

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("batch")
class Batcher(MapDataPipe[Any]):
    """`wrapper_class(items)` for each run of `batch_size` items."""

    def __init__(self, datapipe: Any, batch_size: int, drop_last: bool = False, wrapper_class: Any = DataChunk) -> None:
        if batch_size < 1:
            raise AssertionError(f"batch_size must be at least 1, but got {batch_size}")
        self.datapipe, self.wrapper_class = datapipe, wrapper_class
        self.batch_size, self.drop_last = batch_size, drop_last

    def __getitem__(self, index: int) -> Any:
        places = range(range(len(self))[index] * self.batch_size, len(self.datapipe))[:self.batch_size]
        return self.wrapper_class([self.datapipe[place] for place in places])

    def __len__(self) -> int:
        whole, rest = divmod(len(self.datapipe), self.batch_size)
        return whole + bool(rest and not self.drop_last)


class _Combined(MapDataPipe[Any]):  # pylint: disable=abstract-method
    def __init__(self, *datapipes: Any) -> None:
        if not all(isinstance(item, MapDataPipe) for item in datapipes):
            raise TypeError("only MapDataPipes can be combined with one. Put the others in a SequenceWrapper.")
        self.datapipes = datapipes


@functional_datapipe("concat")
class Concater(_Combined):
    """DataPipes one after another."""

    def __getitem__(self, index: int) -> Any:
        place = range(len(self))[index]
        for pipe in self.datapipes[:-1]:
            if place < len(pipe):
                return pipe[place]
            place -= len(pipe)
        return self.datapipes[-1][place]

    def __len__(self) -> int:
        return sum(map(len, self.datapipes))


@functional_datapipe("zip")
class Zipper(_Combined):
    """Tuples of the items that have one index."""

    def __getitem__(self, index: Any) -> Any:
        return tuple(pipe[index] for pipe in self.datapipes)

    def __len__(self) -> int:
        return min(map(len, self.datapipes))


class Shuffler(_Shuffling):  # pylint: disable=abstract-method
    """A stream of the items at some indices, by default all, in a random order."""

    def __init__(self, datapipe: Any, *, indices: list[Any] | None = None) -> None:
        self.datapipe, self.indices = datapipe, list(range(len(datapipe))) if indices is None else indices

    def __iter__(self) -> Iterator[Any]:
        order = self._stream().sample(self.indices, len(self.indices))[::-1] if self._enabled else self.indices
        yield from (self.datapipe[index] for index in order)


MapDataPipe.register_datapipe_as_function("shuffle", Shuffler)
