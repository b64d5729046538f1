"""XLA's collectives as a program sees them, and the bodies that are made of them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine import AXIS, Shape, is_floating
from torchshim.distributed._c10d.reductions import Reduction, reduced
from torchshim.distributed._transport.base import FOLDS

_ROW = 64  # rows grow to a multiple of so many elements
_GLOO_ROW_BYTES = 1 << 17
_REDUCTIONS = {"SUM": lax.psum, "MIN": lax.pmin, "MAX": lax.pmax}


class Wire:
    """The collectives of one program. Each sends a few more elements, which hang on the one before it and on the rank.

    So XLA can neither reorder nor merge them, whatever each rank's compiler finds fastest. Nor can it drop one whose
    result this rank does not read, or take the operand for the same on all ranks and multiply instead.
    """

    def __init__(self, size: int) -> None:
        self.size, self.index = size, lax.axis_index(AXIS)
        self.token = self.index

    def _send(self, collective: Callable[[Any], Any], rows: Any) -> Any:
        length = rows.shape[-1]
        extra = jnp.broadcast_to(self.token.astype(rows.dtype), (*rows.shape[:-1], _ROW - length % _ROW))
        result = lax.optimization_barrier(collective(lax.optimization_barrier(jnp.concatenate([rows, extra], -1))))
        self.token = self.index + (result[(-1,) * result.ndim] != 0)
        return result[..., :length]

    def _move(self, collective: Callable[[Any], Any], rows: Any) -> Any:
        """As integers, which keep every bit."""
        if rows.dtype.kind == "c":
            return _complex(self._move(collective, _real(rows)))
        if rows.dtype.kind == "b":
            return self._send(collective, rows.astype(np.uint8)) != 0
        return lax.bitcast_convert_type(
            self._send(collective, lax.bitcast_convert_type(rows, np.dtype(f"u{rows.dtype.itemsize}"))), rows.dtype)

    def all_gather(self, flat: Any) -> Any:
        """A row from each rank."""
        return self._move(lambda item: lax.all_gather(item, AXIS), flat)

    def all_to_all(self, rows: Any) -> Any:
        """The row that each rank has for this one."""
        return self._move(lambda item: lax.all_to_all(item, AXIS, 0, 0, tiled=True), rows)

    def broadcast(self, flat: Any, root: int) -> Any:
        """The root's vector."""
        return self._move(lambda item: lax.psum(jnp.where(self.index == root, item, 0), AXIS), flat)

    def all_reduce(self, flat: Any, op: str) -> Any:
        """As a host transport's."""
        if op in _REDUCTIONS:
            return self._send(lambda item: _REDUCTIONS[op](item, AXIS), flat)
        return functools.reduce(getattr(jnp, FOLDS[op]), self.all_gather(flat))

    def reduce_scatter(self, flat: Any, op: str) -> Any:
        """As a host transport's."""
        rows = flat.reshape(self.size, -1)
        if op == "SUM":
            return self._send(lambda item: lax.platform_dependent(item, cpu=_scatter_over_gloo, default=_scatter), rows)
        return functools.reduce(getattr(jnp, FOLDS[op]), self.all_to_all(rows))


def _scatter(rows: Any) -> Any:
    return lax.psum_scatter(rows, AXIS)


def _scatter_over_gloo(rows: Any) -> Any:
    """Gloo's own reduce-scatter is sound only for one message each way, which fits a socket's send buffer.

    It reuses memory without waiting for its sends. It also fixes that buffer at the size of its longest message, and
    under two of loopback's 64 KB segments, each segment of every later collective waits 40 ms to be acknowledged.
    """
    count, length = rows.shape
    if count == 2 and (spare := _GLOO_ROW_BYTES // rows.dtype.itemsize - length) > 0:
        arrived = lax.psum(rows[0, -1], AXIS)  # this waits for a slow rank, on which Gloo's gives up after 30 s
        return _scatter(lax.optimization_barrier(lax.pad(rows, arrived, [(0, 0, 0), (0, spare, 0)])))[:length]
    return functools.reduce(jnp.add, lax.all_to_all(rows, AXIS, 0, 0, tiled=True))


def traced(size: int, body: Callable[..., Sequence[Any]], statics: tuple[Any, ...], arrays: Sequence[Any]) -> list[Any]:
    """The results of a body, and then one that keeps all its collectives alive."""
    wire = Wire(size)
    return [*body(wire, arrays, *statics), wire.token]


def _real(array: Any) -> Any:
    return jnp.stack([array.real, array.imag], -1).reshape(*array.shape[:-1], 2 * array.shape[-1])


def _complex(array: Any) -> Any:
    return lax.complex(array[..., ::2], array[..., 1::2])


def _reduced(combine: Callable[[Any, str], Any], flat: Any, reduction: Reduction, size: int) -> Any:
    if flat.dtype.kind == "c":
        return _complex(reduced(combine, _real(flat), reduction, size))
    return reduced(combine, flat, reduction, size)


def joined(arrays: Iterable[Any]) -> Any:
    """The elements of arrays, end to end."""
    return jnp.concatenate([item.reshape(-1) for item in arrays])


def pieces(rows: Any, counts: Iterable[int]) -> list[Any]:
    """Runs of so many elements along the last axis."""
    return [rows[..., start:stop] for start, stop in itertools.pairwise(itertools.accumulate(counts, initial=0))]


def _split(flat: Any, shapes: Sequence[Shape]) -> list[Any]:
    return [piece.reshape(shape) for piece, shape in zip(pieces(flat, map(math.prod, shapes)), shapes)]


def widened(array: Any) -> Any:
    """Floats in at least 32 bits, in which their sum does not overflow."""
    return array.astype(np.float32) if is_floating(array.dtype) and array.dtype.itemsize < 4 else array


def all_reduce(wire: Wire, arrays: Sequence[Any], reduction: Reduction) -> list[Any]:
    """The reduction of each of some arrays of one dtype."""
    return _split(_reduced(wire.all_reduce, joined(arrays), reduction, wire.size), [item.shape for item in arrays])


def sum_buckets(wire: Wire, arrays: Sequence[Any], counts: Sequence[int], reduction: Reduction) -> list[Any]:
    """A flat sum for each run of so many arrays. Each can travel while the arrays of the next are computed."""
    rest = iter(arrays)
    return [_reduced(wire.all_reduce, widened(joined(itertools.islice(rest, count))), reduction, wire.size)
            for count in counts]


def broadcast(wire: Wire, arrays: Sequence[Any], root: int) -> list[Any]:
    """The root's arrays, which have one dtype."""
    return _split(wire.broadcast(joined(arrays), root), [item.shape for item in arrays])


def all_gather(wire: Wire, arrays: Sequence[Any]) -> list[Any]:
    """The elements of each rank's one array, as a row."""
    return [wire.all_gather(joined(arrays))]


def all_to_all(wire: Wire, arrays: Sequence[Any]) -> list[Any]:
    """From one array with an entry for each rank, one with an entry from each."""
    (array,) = arrays
    return [wire.all_to_all(array.reshape(wire.size, array.size // wire.size)).reshape(array.shape)]


def reduce_scatter(wire: Wire, arrays: Sequence[Any], reduction: Reduction) -> list[Any]:
    """This rank's part of one array's reduction, as a row."""
    return [_reduced(wire.reduce_scatter, joined(arrays), reduction, wire.size)[None]]
