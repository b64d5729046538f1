"""Which elements of a global tensor each rank holds. Nothing here communicates."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from torchshim._engine import Shape
from torchshim.distributed.device_mesh import DeviceMesh
from torchshim.distributed.tensor.placement_types import Partial, Placement, Replicate, Shard, _StridedShard

Placements = tuple[Placement, ...]
Span = tuple[int, int]  # a start and a length
SHARDS = (Shard, _StridedShard)
REPLICATE = Replicate()
SUM = Partial()


class Cut(NamedTuple):
    """The division of a tensor dimension among the ranks along one axis of the mesh, block by block."""

    axis: int
    blocks: int = 1


def replicated(mesh: DeviceMesh) -> Placements:
    """The placements of a tensor that every rank holds whole."""
    return (REPLICATE,) * mesh.ndim


def reduced(placements: Placements) -> Placements:
    """The placements once every Partial is reduced. They are also those of the tensor's gradient."""
    return tuple(REPLICATE if isinstance(item, Partial) else item for item in placements)


def on_dim(shard: Any, dim: int) -> Placement:
    """A shard of the same kind, on another tensor dimension."""
    return shard if shard.dim == dim else dataclasses.replace(shard, dim=dim)


def checked(placements: Sequence[Placement] | None, mesh: DeviceMesh, ndim: int) -> Placements:
    """A `placements=` argument for a tensor of `ndim` dimensions, with negative dimensions resolved."""
    if placements is None:
        return replicated(mesh)
    if not isinstance(placements, Sequence) or not all(
            isinstance(item, (*SHARDS, Replicate, Partial)) for item in placements):
        raise TypeError(f"placements must be a sequence of Shard, Replicate and Partial objects, not {placements!r}")
    if len(placements) != mesh.ndim:
        raise ValueError(f"there must be one placement for each of the {mesh.ndim} dimensions of {mesh}, but got "
                         f"{list(placements)}")
    if any(isinstance(item, SHARDS) and not -ndim <= item.dim < ndim for item in placements):
        raise AssertionError(f"{list(placements)} shards a dimension that a tensor of {ndim} dimensions does not have")
    kinds = {item.reduce_op for item in placements if isinstance(item, Partial)}
    if len(kinds) > 1 and kinds != {"sum", "avg"}:
        raise ValueError(f"the result of {list(placements)} would depend on the order of the reductions")
    return tuple(on_dim(item, item.dim % ndim) if isinstance(item, SHARDS) else item for item in placements)


@functools.lru_cache(maxsize=1024)
def cuts_of(mesh: DeviceMesh, placements: Placements) -> dict[int, tuple[Cut, ...]]:
    """For each sharded dimension, its cuts in the order in which they are made.

    That is the order of the mesh's axes. But a strided shard whose blocks are the shards of the later axes is a plain
    cut that is made after those, which is the same for even sizes and stays exact for uneven ones.
    """
    found: dict[int, tuple[Cut, ...]] = {}
    for axis, item in reversed(list(enumerate(placements))):
        if isinstance(item, SHARDS):
            later, blocks = found.get(item.dim, ()), getattr(item, "split_factor", 1)
            nested = blocks > 1 and blocks == math.prod(mesh.size(cut.axis) for cut in later) and all(
                cut.blocks == 1 for cut in later)
            found[item.dim] = (*later, Cut(axis)) if nested else (Cut(axis, blocks), *later)
    return found


def _chunk(length: int, count: int, index: int, balanced: bool) -> Span:
    if balanced:
        least, longer = divmod(length, count)
        return index * least + min(index, longer), least + (index < longer)
    size, start = Shard.local_shard_size_and_offset(length, count, index)
    return start, size


@functools.lru_cache(maxsize=4096)
def spans_of(mesh: DeviceMesh, cut: Cut, length: int) -> list[list[Span]]:
    """For each rank along a cut's axis, the runs that it gets of a dimension."""
    count = mesh.size(cut.axis)
    blocks = [_chunk(length, cut.blocks, index, mesh._balanced) for index in range(cut.blocks)]
    return [[(first + start, size) for first, whole in blocks
             for start, size in [_chunk(whole, count, index, mesh._balanced)]] for index in range(count)]


def total(spans: Sequence[Span]) -> int:
    """The number of indices in some runs."""
    return sum(size for _, size in spans)


def position(mesh: DeviceMesh) -> tuple[int, ...]:
    """This rank's coordinate. A rank outside the mesh follows the shapes of the first one inside."""
    return mesh._coordinate or (0,) * mesh.ndim


def lengths(mesh: DeviceMesh, cuts: Sequence[Cut], length: int, coordinate: Sequence[int]) -> list[int]:
    """The length that a rank holds of a dimension: at first, and after each cut."""
    return list(itertools.accumulate(cuts, lambda left, cut: total(spans_of(mesh, cut, left)[coordinate[cut.axis]]),
                                     initial=length))


def local_shape(shape: Sequence[int], mesh: DeviceMesh, placements: Placements,
                coordinate: Sequence[int] | None = None) -> Shape:
    """The shape of the piece of this rank, or of the one at `coordinate`."""
    cuts, coordinate = cuts_of(mesh, placements), coordinate or position(mesh)
    return tuple(lengths(mesh, cuts[dim], size, coordinate)[-1] if dim in cuts else size
                 for dim, size in enumerate(shape))


def global_spans(shape: Sequence[int], mesh: DeviceMesh, placements: Placements,
                 coordinate: Sequence[int] | None = None) -> list[list[Span]]:
    """For each dimension, the runs of global indices that a rank holds. Only a strided shard has several."""
    found, coordinate = [[(0, size)] for size in shape], coordinate or position(mesh)
    for dim, cuts in cuts_of(mesh, placements).items():
        for cut in cuts:
            found[dim] = [part for span in spans_of(mesh, cut, total(found[dim]))[coordinate[cut.axis]]
                          for part in _within(found[dim], *span)] or [(shape[dim], 0)]
    return found


def _within(spans: Sequence[Span], skip: int, count: int) -> list[Span]:
    """The runs that hold `count` of the indices in `spans`, after the first `skip`."""
    found = []
    for start, size in spans:
        if (taken := min(size - skip, count)) > 0:
            found.append((start + skip, taken))
            count -= taken
        skip = max(skip - size, 0)
    return found


def is_even(length: int, mesh: DeviceMesh, cuts: Sequence[Cut]) -> bool:
    """Whether the cuts of a dimension leave every rank the same length."""
    for cut in cuts:
        if length % (cut.blocks * mesh.size(cut.axis)):
            return False
        length //= mesh.size(cut.axis)
    return True
