"""The steps for streams that draw no random numbers."""

# pylint: disable=abstract-method

from __future__ import annotations

import copy
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from torchshim._catalog.records import constrained
from torchshim.utils.data._utils.collate import default_collate
from torchshim.utils.data.datapipes._decorator import functional_datapipe
from torchshim.utils.data.datapipes.datapipe import DataChunk, IterDataPipe

_COLUMNS = "Take the item apart in the function."


class IterableWrapper(IterDataPipe[Any]):
    """Any iterable. With `deepcopy` each pass runs over a copy, so that later steps may change the items."""

    def __init__(self, iterable: Any, deepcopy: bool = True) -> None:
        self.iterable, self.deepcopy = iterable, deepcopy

    def __iter__(self) -> Iterator[Any]:
        source = self.iterable
        try:
            source = copy.deepcopy(source) if self.deepcopy else source
        except TypeError:
            warnings.warn("this iterable cannot be copied, so a step that changes an item changes the original")
        yield from source

    def __len__(self) -> int:
        return len(self.iterable)


@functional_datapipe("map")
@constrained(unsupported={"input_col": _COLUMNS, "output_col": _COLUMNS})
class Mapper(IterDataPipe[Any]):
    """`fn(item)` for each item."""

    def __init__(self, datapipe: Any, fn: Callable[[Any], Any], input_col: Any = None, output_col: Any = None) -> None:
        del input_col, output_col
        self.datapipe, self.fn = datapipe, fn

    def __iter__(self) -> Iterator[Any]:
        return (self.fn(item) for item in self.datapipe)

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("collate")
class Collator(Mapper):
    """Each batch as tensors, or as the given function makes it."""

    def __init__(self, datapipe: Any, conversion: Any = default_collate, collate_fn: Any = None) -> None:
        if not callable(collate_fn or conversion):
            raise NotImplementedError("torchshim collates with a function, not with a table of DataFrame columns")
        super().__init__(datapipe, collate_fn or conversion)


@functional_datapipe("filter")
@constrained(unsupported={"input_col": _COLUMNS})
class Filter(IterDataPipe[Any]):
    """The items for which a function gives True."""

    def __init__(self, datapipe: Any, filter_fn: Callable[[Any], bool], input_col: Any = None) -> None:
        del input_col
        self.datapipe, self.filter_fn = datapipe, filter_fn

    def __iter__(self) -> Iterator[Any]:
        for item in self.datapipe:
            if not isinstance(wanted := self.filter_fn(item), bool):
                raise ValueError(f"a filter's function must return a bool, but gave a {type(wanted).__name__}")
            if wanted:
                yield item


@functional_datapipe("batch")
class Batcher(IterDataPipe[Any]):
    """`wrapper_class(items)` for each run of `batch_size` items."""

    def __init__(self, datapipe: Any, batch_size: int, drop_last: bool = False, wrapper_class: Any = DataChunk) -> None:
        if batch_size < 1:
            raise AssertionError(f"batch_size must be at least 1, but got {batch_size}")
        self.datapipe, self.wrapper_class = datapipe, wrapper_class
        self.batch_size, self.drop_last = batch_size, drop_last

    def __iter__(self) -> Iterator[Any]:
        stream = (item for item in self.datapipe)  # `islice` would rewind a pipe that is its own iterator
        while items := list(itertools.islice(stream, self.batch_size)):
            if len(items) == self.batch_size or not self.drop_last:
                yield self.wrapper_class(items)

    def __len__(self) -> int:
        whole, rest = divmod(len(self.datapipe), self.batch_size)
        return whole + bool(rest and not self.drop_last)


def _opened(items: Iterable[Any], levels: int) -> Iterator[Any]:
    for item in items:
        if levels and isinstance(item, list):
            yield from _opened(item, levels - 1)
        elif levels > 0:
            raise IndexError(f"unbatch_level asks for {levels} more levels of lists, but met a {type(item).__name__}")
        else:
            yield item


@functional_datapipe("unbatch")
class UnBatcher(IterDataPipe[Any]):
    """The items inside so many levels of lists; with -1, inside all."""

    def __init__(self, datapipe: Any, unbatch_level: int = 1) -> None:
        self.datapipe, self.unbatch_level = datapipe, unbatch_level

    def __iter__(self) -> Iterator[Any]:
        if self.unbatch_level < -1:
            raise ValueError(f"unbatch_level is a count of levels or -1, but got {self.unbatch_level}")
        return _opened(self.datapipe, self.unbatch_level)


def _streams(datapipes: tuple[Any, ...]) -> tuple[Any, ...]:
    if not all(isinstance(item, IterDataPipe) for item in datapipes):
        raise TypeError("only IterDataPipes can be combined with one. Put the others in an IterableWrapper.")
    return datapipes


@functional_datapipe("concat")
class Concater(IterDataPipe[Any]):
    """Streams one after another."""

    def __init__(self, *datapipes: Any) -> None:
        self.datapipes = _streams(datapipes)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datapipes)

    def __len__(self) -> int:
        return sum(map(len, self.datapipes))


@functional_datapipe("zip")
class Zipper(IterDataPipe[Any]):
    """Tuples of one item from each stream, until the shortest ends."""

    def __init__(self, *datapipes: Any) -> None:
        self.datapipes = _streams(datapipes)

    def __iter__(self) -> Iterator[Any]:
        return zip(*self.datapipes)

    def __len__(self) -> int:
        return min(map(len, self.datapipes))


@functional_datapipe("sharding_filter")
@constrained(unsupported={"sharding_group_filter": "Ranks and workers share a stream as one group."})
class ShardingFilter(IterDataPipe[Any]):
    """The share of the items that falls to this worker of this rank. A DataLoader says which that is."""

    def __init__(self, source_datapipe: Any, sharding_group_filter: Any = None) -> None:
        del sharding_group_filter
        self.source_datapipe, self.num_of_instances, self.instance_id = source_datapipe, 1, 0

    def apply_sharding(self, num_of_instances: int, instance_id: int) -> None:
        """Keep every `num_of_instances`-th item, from the `instance_id`-th on."""
        if not 0 <= instance_id < num_of_instances:
            raise ValueError(f"there is no share {instance_id} among {num_of_instances}")
        self.num_of_instances, self.instance_id = num_of_instances, instance_id

    def __iter__(self) -> Iterator[Any]:
        return itertools.islice(self.source_datapipe, self.instance_id, None, self.num_of_instances)

    def __len__(self) -> int:
        return len(range(self.instance_id, len(self.source_datapipe), self.num_of_instances))
