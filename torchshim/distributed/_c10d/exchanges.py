"""Exchanges of bytes in which parts may be empty, or of sizes that only their owner knows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchshim.distributed._c10d.buffers import NOTHING
from torchshim.distributed._c10d.reductions import Reduction, reduced
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed._transport.base import BYTE, Transport


def broadcast(transport: Transport, data: np.ndarray, root: int) -> np.ndarray:
    """The root's bytes."""
    return transport.broadcast(data.view(BYTE), root) if data.size else NOTHING


def all_gather(transport: Transport, data: np.ndarray, sizes: Sequence[int]) -> list[np.ndarray]:
    """Every rank's bytes, whose sizes all ranks know."""
    data, largest = data.view(BYTE), max(sizes)
    if not largest:
        return [NOTHING] * transport.size
    rows = transport.all_gather(data if data.size == largest else np.pad(data, (0, largest - data.size)))
    return [row[:size] for row, size in zip(rows, sizes)]


def reduce_scatter(transport: Transport, parts: Sequence[np.ndarray], reduction: Reduction) -> np.ndarray:
    """The reduction of the part that every rank has for this one. Unlike the others, it keeps the dtype."""
    rows = np.zeros((len(parts), max(part.size for part in parts)), parts[0].dtype)
    for row, part in zip(rows, parts):
        row[:part.size] = part
    return reduced(transport.reduce_scatter, rows.reshape(-1), reduction, len(rows))[:parts[transport.index].size]


def all_gather_numbers(transport: Transport, numbers: Sequence[int]) -> np.ndarray:
    """A row of integers from each rank."""
    return np.ascontiguousarray(transport.all_gather(np.array(numbers, np.int64).view(BYTE))).view(np.int64)


def all_to_all(transport: Transport, parts: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
    """The part that each rank has for this one, given the bytes that each sends to each."""
    if not sizes.any():
        return [NOTHING] * transport.size
    return transport.all_to_all([part.view(BYTE) for part in parts], sizes)


def checked_counts(transport: Transport, own: Sequence[int], expected: Sequence[int]) -> np.ndarray:
    """How many elements each rank sends to each, given what this one sends and expects. All raise if they differ."""
    sent, awaited = np.hsplit(all_gather_numbers(transport, [*own, *expected]), 2)
    for sender, receiver in np.argwhere(sent != awaited.T):
        raise DistBackendError(
            f"ranks disagree on all_to_all, so no data was moved. rank {transport.ranks[sender]} sends "
            f"{sent[sender, receiver]} elements to rank {transport.ranks[receiver]}, which expects "
            f"{awaited[receiver, sender]}")
    return sent


def checked_all_to_all(transport: Transport, parts: Sequence[np.ndarray], expected: Sequence[int]) -> list[np.ndarray]:
    """As `all_to_all`, where each rank knows only how many elements it sends and expects."""
    sent = checked_counts(transport, [part.size for part in parts], expected)
    return all_to_all(transport, parts, sent * parts[0].itemsize)


def gather(transport: Transport, data: np.ndarray, sizes: Sequence[int] | np.ndarray, root: int) -> list[np.ndarray]:
    """Every rank's bytes on the root, and nothing on the others."""
    table = np.zeros((transport.size, transport.size), np.int64)
    table[:, root] = sizes
    return all_to_all(transport, [data if index == root else NOTHING for index in range(transport.size)], table)


def scatter(transport: Transport, parts: Sequence[np.ndarray], sizes: Sequence[int] | np.ndarray,
            root: int) -> np.ndarray:
    """The root's part for this rank. The other ranks pass no parts."""
    table = np.zeros((transport.size, transport.size), np.int64)
    table[root] = sizes
    return all_to_all(transport, parts or [NOTHING] * transport.size, table)[root]
