"""Moving a unit's tensors between shards and wholes on the host, with one agreement and one cut of the graph.

Small tensors travel end to end in one buffer. A large one travels alone, straight from and into its own memory:
copying it through a buffer would cost more than its message does, and hold it twice.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchshim._engine import Shape, Spec
from torchshim.distributed._c10d import exchanges
from torchshim.distributed._c10d.group import ProcessGroup
from torchshim.distributed._transport.base import BYTE, Transport, aligned

_ALONE_BYTES = 1 << 20
_ROUND_BYTES = 1 << 24  # how much of a gradient is in flight at once


class Cut(NamedTuple):
    """A shape that is cut along `dim` as `chunk` does it. With None, every rank has the whole."""

    shape: Shape
    dim: int | None

    def width(self, count: int) -> int:
        """The number of elements in the largest of `count` parts."""
        size = math.prod(self.shape)
        return size if self.dim is None or not size else size // self.shape[self.dim] * self._rows(count)

    def _rows(self, count: int) -> int:
        return -(-self.shape[self.dim or 0] // count)

    def span(self, count: int, index: int) -> tuple[int, int]:
        """Where one of `count` parts starts along `dim`, and its length."""
        length, rows = self.shape[self.dim or 0], self._rows(count)
        start = min(index * rows, length)
        return start, min(rows, length - start)

    def part_shape(self, count: int, index: int) -> Shape:
        """The shape of one of `count` parts."""
        return tuple(self.span(count, index)[1] if dim == self.dim else size for dim, size in enumerate(self.shape))

    def flat(self, array: np.ndarray) -> np.ndarray:
        """The whole or a part, in the order in which each part is one run."""
        return np.ascontiguousarray(np.moveaxis(array, self.dim, 0) if self.dim else array).reshape(-1)

    def shaped(self, flat: np.ndarray, shape: Shape) -> np.ndarray:
        """The reverse of `flat`."""
        if not self.dim:
            return flat.reshape(shape)
        moved = flat.reshape(shape[self.dim], *shape[:self.dim], *shape[self.dim + 1:])
        return _copied(np.moveaxis(moved, 0, self.dim))

    def parts(self, array: np.ndarray, count: int) -> list[np.ndarray]:
        """The flat part of each of `count` ranks."""
        flat, width = self.flat(array), self.width(count)
        return [flat if self.dim is None else flat[index * width:][:width] for index in range(count)]

    def part(self, array: np.ndarray, count: int, index: int) -> np.ndarray:
        """A copy of one of `count` parts."""
        return self.shaped(_copied(self.parts(array, count)[index]), self.part_shape(count, index))


def _copied(array: np.ndarray) -> np.ndarray:
    result = aligned(array.size, array.dtype).reshape(array.shape)
    result[...] = array
    return result


def _messages(cuts: Sequence[Cut], arrays: Sequence[np.ndarray]) -> list[list[int]]:
    """The positions of the tensors that travel together. Those of one message have one dtype."""
    messages: dict[object, list[int]] = {}
    for position, (cut, array) in enumerate(zip(cuts, arrays)):
        large = math.prod(cut.shape) * array.itemsize >= _ALONE_BYTES
        messages.setdefault(position if large else array.dtype.name, []).append(position)
    return list(messages.values())


def _joined(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def described(what: str, cuts: Sequence[Cut], arrays: Sequence[np.ndarray | Spec]) -> str:
    """What the ranks compare."""
    return f"{what}: " + " ".join(f"{array.dtype}{list(cut.shape)}/{cut.dim}" for cut, array in zip(cuts, arrays))


def gather(group: ProcessGroup, what: str, cuts: Sequence[Cut], parts: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The whole tensors, from each rank's parts."""
    wholes = list(parts)

    def move(transport: Transport) -> None:
        for message in _messages(cuts, parts):
            widths = [cuts[position].width(transport.size) for position in message]
            flats = [cuts[position].flat(parts[position]) for position in message]
            own = _joined([flat if flat.size == width else np.pad(flat, (0, width - flat.size))
                           for flat, width in zip(flats, widths)])
            rows = transport.all_gather(own.view(BYTE)).view(own.dtype) if own.size else own.reshape(1, 0)
            for position, block in zip(message, np.split(rows, np.cumsum(widths)[:-1], axis=1)):
                cut = cuts[position]
                if cut.dim is not None:
                    flat = (block if len(message) == 1 else _copied(block)).reshape(-1)
                    wholes[position] = cut.shaped(flat[:math.prod(cut.shape)], cut.shape)

    if group.size() > 1:
        group._compute(described(what, cuts, parts), move)
    return wholes


def _add_up(terms: Sequence[np.ndarray], scale: float, total: np.ndarray) -> None:
    with np.errstate(all="ignore"):
        partial = terms[0]
        for term in terms[1:]:
            partial = np.add(partial, term, out=total, dtype=total.dtype)
        np.multiply(partial, scale, out=total, dtype=total.dtype)


def _room(count: int, dtype: np.dtype) -> np.ndarray:
    return aligned(count, np.dtype(np.float32) if dtype.itemsize < 4 else dtype)


def _sum_of_own(transport: Transport, parts: Sequence[np.ndarray], scale: float) -> np.ndarray:
    """Send each rank its part, and add up those that arrive.

    That moves no more than `reduce_scatter` would, needs no padding, and lets 16-bit floats travel as they are.
    """
    dtype = parts[0].dtype
    total, step = _room(parts[transport.index].size, dtype), max(1, _ROUND_BYTES // dtype.itemsize // transport.size)
    for start in range(0, max(part.size for part in parts), step):
        pieces = [part[start:start + step] for part in parts]
        sizes = np.tile([piece.nbytes for piece in pieces], (transport.size, 1))
        _add_up([item.view(dtype) for item in exchanges.all_to_all(transport, pieces, sizes)], scale,
                total[start:start + step])
    return total


def scatter_sum(group: ProcessGroup | None, what: str, cuts: Sequence[Cut], wholes: Sequence[np.ndarray],
                scale: float) -> list[np.ndarray]:
    """This rank's part of each tensor's sum over the ranks, times `scale`. 16-bit floats come back as float32."""
    results = list(wholes)

    def move(transport: Transport) -> None:
        for message in _messages(cuts, wholes):
            by_rank = list(zip(*(cuts[position].parts(wholes[position], transport.size) for position in message)))
            total = _sum_of_own(transport, list(map(_joined, by_rank)), scale)
            edges = np.cumsum([part.size for part in by_rank[transport.index]])[:-1]
            for position, flat in zip(message, np.split(total, edges)):
                cut = cuts[position]
                results[position] = cut.shaped(flat if len(message) == 1 else _copied(flat),
                                               cut.part_shape(transport.size, transport.index))

    if group is not None:
        group._compute(described(what, cuts, wholes), move)
        return results
    results = [_room(whole.size, whole.dtype).reshape(whole.shape) for whole in wholes]
    for whole, result in zip(wholes, results):
        _add_up([whole], scale, result)
    return results
