"""The body that moves a sharded model's tensors between shards and wholes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from torchshim._engine import Shape, is_floating
from torchshim.distributed._transport.wire import Wire, joined, pieces, widened


class Share(NamedTuple):
    """A tensor of the shape `whole`, whose parts along `dim` are filled up to `part`. With None, each is the whole."""

    whole: Shape
    part: Shape
    dim: int | None


def _by_dtype(arrays: Sequence[Any]) -> Iterator[list[int]]:
    for dtype in dict.fromkeys(item.dtype for item in arrays):
        yield [place for place, item in enumerate(arrays) if item.dtype == dtype]


def _whole(rows: Any, share: Share) -> Any:
    assert share.dim is not None
    dim, (count, _) = share.dim, rows.shape
    padded = jnp.moveaxis(rows.reshape(count, *share.part), 0, dim).reshape(
        *share.part[:dim], count * share.part[dim], *share.part[dim + 1:])
    return padded[tuple(map(slice, share.whole))]


def _rows(whole: Any, share: Share, count: int) -> Any:
    if (dim := share.dim) is None:
        return jnp.broadcast_to(whole.reshape(-1), (count, whole.size))
    padded = jnp.pad(whole, [(0, (count * share.part[dim] - size) * (axis == dim))
                             for axis, size in enumerate(whole.shape)])
    parts = padded.reshape(*share.part[:dim], count, *share.part[dim:])
    return jnp.moveaxis(parts, dim, 0).reshape(count, math.prod(share.part))


def _gather(wire: Wire, parts: Sequence[Any], shares: Sequence[Share], dtype: np.dtype | None) -> list[Any]:
    wholes = [item.astype(dtype) if dtype is not None and is_floating(item.dtype) else item for item in parts]
    for places in list(_by_dtype(wholes)):
        if places := [place for place in places if shares[place].dim is not None]:
            rows = wire.all_gather(joined(wholes[place] for place in places))
            for place, block in zip(places, pieces(rows, [wholes[place].size for place in places])):
                wholes[place] = _whole(block, shares[place])
    return wholes


def _scatter_sum(wire: Wire, wholes: Sequence[Any], shares: Sequence[Share], scale: float) -> list[Any]:
    parts = list(wholes)
    for places in _by_dtype(wholes):
        rows = jnp.concatenate([_rows(wholes[place], shares[place], wire.size) for place in places], 1)
        if rows.dtype.itemsize < 4 or rows.dtype.kind == "c":  # 16-bit floats travel as they are, and are added wide
            total = widened(wire.all_to_all(rows)).sum(0)
        else:
            total = wire.reduce_scatter(rows.reshape(-1), "SUM") if rows.size else rows[0]
        for place, piece in zip(places, pieces(total * scale, [math.prod(shares[place].part) for place in places])):
            parts[place] = piece.reshape(shares[place].part)
    return parts


def move(wire: Wire, arrays: Sequence[Any], gathered: Sequence[Share], dtype: np.dtype | None,
         scattered: Sequence[Share], scale: float) -> list[Any]:
    """The wholes of some parts, their floats in `dtype`. Then this rank's part of the scaled sums of some wholes."""
    return [*_gather(wire, arrays[:len(gathered)], gathered, dtype),
            *_scatter_sum(wire, arrays[len(gathered):], scattered, scale)]
