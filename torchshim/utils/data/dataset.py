"""Data sets, and ways to combine and split them."""

from __future__ import annotations

import bisect
import itertools
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import torchshim as torch
from torchshim import Generator, Tensor, default_generator

_Item_co = TypeVar("_Item_co", covariant=True)


def _fetch_many(dataset: Any, indices: Sequence[Any]) -> Any:
    """The items at some indices, in one call if the data set offers one."""
    bulk = getattr(dataset, "__getitems__", None)
    return bulk(indices) if callable(bulk) else [dataset[index] for index in indices]


class Dataset(Generic[_Item_co]):
    """Items by index. A subclass defines `__getitem__`, and normally `__len__`."""

    def __getitem__(self, index: Any) -> _Item_co:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __add__(self, other: Any) -> Dataset[_Item_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[_Item_co], Iterable[_Item_co]):  # pylint: disable=abstract-method
    """A stream of items. A subclass defines `__iter__`; each DataLoader worker iterates over its own copy."""

    def __add__(self, other: Any) -> Dataset[_Item_co]:
        return ChainDataset([self, other])


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """The rows of tensors that have equally many."""

    def __init__(self, *tensors: Tensor) -> None:
        if len({item.size(0) for item in tensors}) > 1:
            raise AssertionError(f"Size mismatch between tensors: they have {[item.size(0) for item in tensors]} rows")
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple(item[index] for item in self.tensors)

    def __len__(self) -> int:
        return self.tensors[0].size(0)


class StackDataset(Dataset[Any]):
    """Data sets of one length side by side. An item is a tuple, or a dict if they are given by keyword."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if bool(args) == bool(kwargs):
            raise ValueError("give at least one data set, and either all by position or all by keyword")
        self.datasets: Any = args or kwargs
        self._parts = args or tuple(kwargs.values())
        if len(set(map(len, self._parts))) > 1:
            raise ValueError(f"Size mismatch between datasets: their lengths are {list(map(len, self._parts))}")

    def _join(self, items: Iterable[Any]) -> Any:
        return dict(zip(self.datasets, items)) if isinstance(self.datasets, dict) else tuple(items)

    def __getitem__(self, index: Any) -> Any:
        return self._join(part[index] for part in self._parts)

    def __getitems__(self, indices: list[Any]) -> list[Any]:
        columns = [_fetch_many(part, indices) for part in self._parts]
        if any(len(column) != len(indices) for column in columns):
            raise ValueError(f"a data set gave a different number of items than the {len(indices)} asked for")
        return [self._join(row) for row in zip(*columns)]

    def __len__(self) -> int:
        return len(self._parts[0])


class ConcatDataset(Dataset[_Item_co]):
    """Data sets one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(item, IterableDataset) for item in self.datasets):
            raise AssertionError("ConcatDataset needs at least one data set, and takes no IterableDataset")
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, idx: int) -> _Item_co:
        if idx < -len(self):
            raise ValueError(f"the index {idx} lies before the start of {len(self)} items")
        place = idx + len(self) if idx < 0 else idx
        part = bisect.bisect_right(self.cumulative_sizes, place)
        return self.datasets[part][place - (self.cumulative_sizes[part - 1] if part else 0)]


class ChainDataset(IterableDataset[Any]):  # pylint: disable=abstract-method
    """Streams one after another."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = datasets

    def _streams(self) -> Iterator[Any]:
        for item in self.datasets:
            if not isinstance(item, IterableDataset):
                raise AssertionError(f"ChainDataset takes only IterableDatasets, not {type(item).__name__}")
            yield item

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self._streams())

    def __len__(self) -> int:
        return sum(map(len, self._streams()))


class Subset(Dataset[_Item_co]):
    """The items of a data set at the given indices."""

    def __init__(self, dataset: Any, indices: Sequence[int]) -> None:
        self.dataset = dataset
        self.indices = indices

    def __getitem__(self, idx: Any) -> _Item_co:
        return self.dataset[[self.indices[item] for item in idx] if isinstance(idx, list) else self.indices[idx]]

    def __getitems__(self, indices: list[int]) -> list[_Item_co]:
        if type(self).__getitem__ is not Subset.__getitem__:  # a subclass's own lookup must not be passed over
            return [self[index] for index in indices]
        return _fetch_many(self.dataset, [self.indices[index] for index in indices])

    def __len__(self) -> int:
        return len(self.indices)


def random_split(dataset: Any, lengths: Sequence[int | float],
                 generator: Generator | None = default_generator) -> list[Subset[Any]]:
    """Split a data set at random, by counts or by fractions that sum to one."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1) and sum(lengths) <= 1:
        if not all(0 <= share <= 1 for share in lengths):
            raise ValueError(f"each fraction must lie between 0 and 1, but got {list(lengths)}")
        floors = [math.floor(total * share) for share in lengths]
        each, extra = divmod(total - sum(floors), len(floors))
        lengths = [count + each + (place < extra) for place, count in enumerate(floors)]
        if 0 in lengths:
            warnings.warn(f"part {lengths.index(0)} of the split is empty")
    if sum(lengths) != total:
        raise ValueError(f"the lengths {list(lengths)} do not sum to the data set's length, {total}")
    order = torch.randperm(total, generator=generator).tolist()
    return [Subset(dataset, order[start:stop])
            for start, stop in itertools.pairwise(itertools.accumulate(lengths, initial=0))]
