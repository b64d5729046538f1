"""Shuffling a stream."""

from __future__ import annotations

import random
from collections.abc import Iterator
from typing import Any

from torchshim.utils.data.datapipes._decorator import functional_datapipe
from torchshim.utils.data.datapipes.datapipe import IterDataPipe
from torchshim.utils.data.datapipes.iter._steps import UnBatcher
from torchshim.utils.data.sampler import _draw_seed

# pylint: disable=abstract-method


class _Shuffling(IterDataPipe[Any]):
    """A step that a DataLoader can switch off, and seed alike in all its workers and ranks."""

    datapipe: Any
    _enabled = True
    _seed: int | None = None

    def set_shuffle(self, shuffle: bool = True) -> Any:
        """Switch shuffling on or off."""
        self._enabled = shuffle
        return self

    def set_seed(self, seed: int) -> Any:
        """Seed the next pass. Otherwise its seed comes from the default random stream."""
        self._seed = seed
        return self

    def _stream(self) -> random.Random:
        seed, self._seed = self._seed, None
        return random.Random(_draw_seed(None) if seed is None else seed)

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("shuffle")
class ShufflerIterDataPipe(_Shuffling):
    """Each item is drawn at random from a buffer of the next `buffer_size`."""

    def __init__(self, datapipe: Any, *, buffer_size: int = 10000, unbatch_level: int = 0) -> None:
        if buffer_size < 1:
            raise AssertionError(f"buffer_size must be at least 1, but got {buffer_size}")
        self.datapipe, self.buffer_size = UnBatcher(datapipe, unbatch_level) if unbatch_level else datapipe, buffer_size

    def __iter__(self) -> Iterator[Any]:
        if not self._enabled:
            yield from self.datapipe
            return
        stream, held = self._stream(), list[Any]()
        for item in self.datapipe:
            if len(held) < self.buffer_size:
                held.append(item)
            else:
                yield held[place := stream.randrange(len(held))]
                held[place] = item
        while held:
            yield held.pop(stream.randrange(len(held)))
