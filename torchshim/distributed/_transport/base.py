"""What a transport must do."""

from __future__ import annotations

import abc
from collections.abc import Sequence

import numpy as np

from torchshim.distributed._control.job import Job

BYTE = np.dtype(np.uint8)
_ALIGNMENT = 64  # XLA takes over a host array without a copy only at this alignment


class Transport(abc.ABC):
    """Collectives among some ranks of a job. `ranks` are the job's numbers; roots count within the group.

    The first call is `agree`. The other methods may take it that all ranks are present with matching arguments.
    Arrays are flat, contiguous and not empty. A transport never writes to its arguments or reuses a result.

    Reductions are "SUM" and "PRODUCT" on float32, float64, int32 and int64, and "MIN", "MAX", "BAND", "BOR" and "BXOR"
    on the two integer types. Everything else moves bytes.
    """

    def __init__(self, job: Job, ranks: Sequence[int], name: str) -> None:
        self.job, self.ranks, self.name = job, list(ranks), name
        self.index, self.size = self.ranks.index(job.rank), len(ranks)

    def agree(self, header: str, seconds: float) -> list[str]:
        """Every rank's header. Raises, with their numbers, if some ranks have left or are not there in time."""
        return self.job.exchange(self.ranks, f"call {self.name}", header, header, seconds)

    @abc.abstractmethod
    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        """The elementwise reduction over the ranks, with the same bits on each."""

    @abc.abstractmethod
    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        """This rank's part of the reduction, cut evenly."""

    @abc.abstractmethod
    def broadcast(self, data: np.ndarray, root: int) -> np.ndarray:
        """The root's bytes. On the other ranks only the size of `data` counts."""

    @abc.abstractmethod
    def all_gather(self, data: np.ndarray) -> np.ndarray:
        """Every rank's bytes, one row each."""

    @abc.abstractmethod
    def all_to_all(self, parts: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        """The part that each rank has for this one. Rank i sends `sizes[i, j]` bytes to rank j, which may be none."""

    def close(self) -> None:
        """Free what the transport holds. Other ranks need not do so at the same time."""


class Alone(Transport):
    """The transport of a group of one."""

    def agree(self, header: str, seconds: float) -> list[str]:
        return [header]

    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        return array

    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        return array

    def broadcast(self, data: np.ndarray, root: int) -> np.ndarray:
        return data

    def all_gather(self, data: np.ndarray) -> np.ndarray:
        return data[None]

    def all_to_all(self, parts: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        return list(parts)


def aligned(count: int, dtype: np.dtype) -> np.ndarray:
    """An uninitialised flat array that XLA can read in place."""
    memory = np.empty(count * dtype.itemsize + _ALIGNMENT, BYTE)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start:start + count * dtype.itemsize].view(dtype)
