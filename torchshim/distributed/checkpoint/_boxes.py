"""Boxes within a tensor, each given by its first corner and its extent."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import torchshim as torch
from torchshim.distributed.checkpoint.metadata import ChunkStorageMetadata as Box


def box_of(offsets: Sequence[int], sizes: Sequence[int]) -> Box:
    """A box from plain sequences."""
    return Box(torch.Size(offsets), torch.Size(sizes))


def whole(sizes: Sequence[int]) -> Box:
    """The box of all elements."""
    return box_of([0] * len(sizes), sizes)


def cut(tensor: Any, offsets: Sequence[int], sizes: Sequence[int]) -> Any:
    """A view of a box of a tensor or an array."""
    return tensor[(*(slice(start, start + size) for start, size in zip(offsets, sizes)), ...)]


def overlap(left: Box, right: Box) -> Box | None:
    """What two boxes have in common, if anything."""
    starts = list(map(max, left.offsets, right.offsets))
    sizes = [min(a + m, b + n) - start
             for a, m, b, n, start in zip(left.offsets, left.sizes, right.offsets, right.sizes, starts)]
    return box_of(starts, sizes) if all(size > 0 for size in sizes) else None


def within(part: Box, outer: Box) -> tuple[slice, ...]:
    """The index of `part` in a tensor that holds `outer`."""
    return tuple(slice(start - origin, start - origin + size)
                 for start, origin, size in zip(part.offsets, outer.offsets, part.sizes))


def tile(parts: Sequence[Box], outer: Box) -> bool:
    """Whether boxes that lie within `outer` hold each of its elements once."""
    parts = [part for part in parts if math.prod(part.sizes)]
    if sum(math.prod(part.sizes) for part in parts) != math.prod(outer.sizes):
        return False
    if len(parts) < 2:
        return True
    starts = np.array([part.offsets for part in parts])
    ends = starts + np.array([part.sizes for part in parts])
    return not any(((starts[place] < ends[:place]) & (starts[:place] < ends[place])).all(1).any()
                   for place in range(1, len(parts)))
