"""Collectives on host memory, built on one exchange of buffers between pairs of ranks."""

from __future__ import annotations

import abc
import hashlib
import re
import struct
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchshim.distributed._control.job import Job

BYTE = np.dtype(np.uint8)
FOLDS = {"SUM": "add", "PRODUCT": "multiply", "MIN": "minimum", "MAX": "maximum", "BAND": "bitwise_and",
         "BOR": "bitwise_or", "BXOR": "bitwise_xor"}
PATIENT_SECONDS = 1800  # for ranks that are known to have arrived
_ALIGNMENT = 64  # XLA takes over a host array without a copy only at this alignment
_CACHED_BYTES = 1 << 20  # what arrives is added while it is in the cache
SHORT_BYTES = 1 << 16  # below this, a second round of messages costs more than sending everything to everybody
_UNIT_DIMENSION = re.compile(r"(?<=\[)(1(, |(?=\])))+|, 1(?=[,\]])")
# The largest of each field over the ranks tells everything: all gave the same if that of x is minus that of -x.
_BALLOT = struct.Struct("<5q")

Buffers = Sequence[tuple[int, Any]]  # bytes that are not empty, at most once for each index in the group
Check = Callable[[list[int], float], None]  # raises if it is no use waiting for these indices, idle since that time


class Agreement(NamedTuple):
    """What the ranks learn of each other before a collective."""

    headers: Sequence[str] = ()  # everybody's, if they differ
    same_offer: bool = True
    largest: int = 0  # of their numbers


class Transport(abc.ABC):
    """Collectives among some ranks of a job. `ranks` are the job's numbers; roots count within the group.

    The first call is `agree`. The other methods may take it that all ranks are present with matching arguments.
    Arrays are flat, contiguous and not empty. Only `fill` writes to its argument, and no result is reused.

    Reductions are "SUM" and "PRODUCT" on float32, float64, int32 and int64, and "MIN", "MAX", "BAND", "BOR" and "BXOR"
    on the two integer types. Everything else moves bytes.
    """

    _serial, _counting = 0, threading.Lock()

    def __init__(self, job: Job, ranks: Sequence[int], name: str) -> None:
        self.job, self.ranks, self.name = job, list(ranks), name
        self.index, self.size = self.ranks.index(job.rank), len(ranks)
        self.others = [index for index in range(self.size) if index != self.index]
        self.torn = False  # whether an exchange was left halfway, so that bytes of it may still come
        # Two binary trees whose roots are neighbours. Rank 0, which also runs the hub and often logs, is a leaf.
        last = self.size - 1
        place = last - self.index
        self._above = last - (1 - place if place < 2 else place // 2 - 1)
        self._below = [last - item for item in (2 * place + 2, 2 * place + 3) if item <= last]
        self._is_root = place < 2
        self._rounds = self._told = 0
        self._waiting: tuple[str, float, float] = "", 0.0, 0.0  # the latest header, its start and its timeout

    @abc.abstractmethod
    def _swap(self, sends: Buffers, receives: Buffers, check: Check) -> None:
        """Send and receive all of these at once. Bytes from one rank to another keep their order."""

    def _connect(self, serial: int) -> None:
        """Called once, when every rank has come. `serial` is above that of each transport that one of them has had."""

    def close(self) -> None:
        """Free what the transport holds. Other ranks need not do so at the same time."""

    def agree(self, header: str, seconds: float, offer: int = 0, number: int = 0) -> Agreement:
        """Wait for every rank, and compare. Raises, with their numbers, if some have left or are not there in time.

        Dimensions of size 1 in a header do not count. A rank sends at most three messages, whatever the group's size.
        """
        if not self._rounds:
            serial = 1 + max(self.job.exchange(self.ranks, f"first {self.name}", Transport._serial, header, seconds))
            with Transport._counting:
                Transport._serial = max(Transport._serial, serial)
            self._connect(serial)
        self._rounds += 1
        self._waiting = header, time.monotonic(), seconds
        digest = int.from_bytes(hashlib.blake2b(_UNIT_DIMENSION.sub("", header).encode(), digest_size=7).digest())
        most, least, most_offered, least_offered, largest = self._largest((digest, -digest, offer, -offer, number))
        if most != -least:
            return Agreement(self.job.exchange(self.ranks, f"headers {self.name}", header, header, PATIENT_SECONDS))
        return Agreement((), most_offered == -least_offered, largest)

    def _largest(self, ballot: Sequence[int]) -> Sequence[int]:
        check, heard = self._check_arrivals, bytearray(_BALLOT.size)
        for index in self._below:
            self._swap((), [(index, heard)], check)
            ballot = list(map(max, ballot, _BALLOT.unpack(heard)))
        self._swap([(self._above, _BALLOT.pack(*ballot))], [(self._above, heard)], check)
        ballot = list(map(max, ballot, _BALLOT.unpack(heard))) if self._is_root else _BALLOT.unpack(heard)
        if self._below:
            self._swap([(index, _BALLOT.pack(*ballot)) for index in self._below], (), check)
        return ballot

    def _check_arrivals(self, awaited: list[int], _: float) -> None:
        """A silent neighbour may itself be waiting. So ranks that have waited a while tell all that they are here."""
        (header, start, seconds), job = self._waiting, self.job
        others = [self.ranks[index] for index in self.others]
        if self._told < self._rounds and time.monotonic() - start > min(1.0, seconds / 4):
            self._told = self._rounds
            job.post(others, "arrived", [self.name, self._rounds])
        absent = [rank for rank in others if job.arrivals.get((self.name, rank), 0) < self._rounds]
        job.check_waiting(absent or [self.ranks[index] for index in awaited], header, start, seconds)

    def _check_progress(self, awaited: list[int], since: float) -> None:
        header, _, seconds = self._waiting
        self.job.check_waiting([self.ranks[index] for index in awaited], header, since, max(seconds, PATIENT_SECONDS))

    def _exchange(self, sent: Sequence[np.ndarray | None], received: Sequence[np.ndarray | None]) -> None:
        """Given an array or None for each rank. This rank's own are left alone."""
        sends, receives = ([(index, array.view(BYTE)) for index in self.others
                            if (array := arrays[index]) is not None and array.size] for arrays in (sent, received))
        self.torn = True
        self._swap(sends, receives, self._check_progress)
        self.torn = False

    def _reduce_parts(self, parts: Sequence[np.ndarray], op: str, result: np.ndarray) -> np.ndarray:
        """Send each rank its part, and combine those that arrive in the order of the ranks."""
        fold, step = getattr(np, FOLDS[op]), _CACHED_BYTES // result.itemsize
        spare = [np.empty(min(step, result.size), result.dtype) for _ in self.others[1:]]
        for first in range(0, max(part.size for part in parts), step):
            pieces, total = [part[first:first + step] for part in parts], result[first:first + step]
            terms = [total, *(item[:total.size] for item in spare)]
            terms.insert(self.index, pieces[self.index])
            self._exchange(pieces, terms)
            with np.errstate(all="ignore"):
                fold(terms[0], terms[1], out=total)
                for term in terms[2:]:
                    fold(total, term, out=total)
        return result

    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        """The elementwise reduction over the ranks, with the same bits on each."""
        result = aligned(array.size, array.dtype)
        if self.size == 2 or array.nbytes * self.size <= SHORT_BYTES:
            return self._reduce_parts([array] * self.size, op, result)
        totals = np.array_split(result, self.size)
        self._exchange([self._reduce_parts(np.array_split(array, self.size), op, totals[self.index])] * self.size,
                       totals)
        return result

    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        """This rank's part of the reduction, cut evenly."""
        return self._reduce_parts(np.split(array, self.size), op, aligned(array.size // self.size, array.dtype))

    def broadcast(self, data: np.ndarray, root: int) -> np.ndarray:
        """The root's bytes. On the other ranks only the size of `data` counts."""
        return self.fill(data if root == self.index else aligned(data.size, BYTE), root)

    def fill(self, memory: np.ndarray, root: int) -> np.ndarray:
        """Overwrite `memory` with the root's."""
        nothing, sends = [None] * self.size, root == self.index
        self._exchange([memory] * self.size if sends else nothing,
                       [memory if index == root else None for index in range(self.size)])
        return memory

    def all_gather(self, data: np.ndarray) -> np.ndarray:
        """Every rank's bytes, one row each."""
        rows = aligned(self.size * data.size, BYTE).reshape(self.size, -1)
        self._exchange([data] * self.size, list(rows))
        rows[self.index] = data
        return rows

    def all_to_all(self, parts: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        """The part that each rank has for this one. Rank i sends `sizes[i, j]` bytes to rank j, which may be none."""
        results = [parts[index] if index == self.index else aligned(size, BYTE)
                   for index, size in enumerate(sizes[:, self.index].tolist())]
        self._exchange(parts, results)
        return results


class Alone(Transport):
    """The transport of a group of one."""

    def _swap(self, sends: Buffers, receives: Buffers, check: Check) -> None:
        assert not sends and not receives

    def agree(self, header: str, seconds: float, offer: int = 0, number: int = 0) -> Agreement:
        return Agreement(largest=number)

    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        return array

    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        return array

    def all_gather(self, data: np.ndarray) -> np.ndarray:
        return data[None]


def aligned(count: int, dtype: np.dtype) -> np.ndarray:
    """An uninitialised flat array that XLA can read in place."""
    memory = np.empty(count * dtype.itemsize + _ALIGNMENT, BYTE)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start:start + count * dtype.itemsize].view(dtype)
