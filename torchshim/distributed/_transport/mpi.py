"""The `mpi` transport: mpi4py on host buffers."""

from __future__ import annotations

import functools
import hashlib
import importlib
import os
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._ranks import ending, environment
from torchshim.distributed._control.job import Job
from torchshim.distributed._errors import DistBackendError
from torchshim.distributed._transport.base import BYTE, Transport, aligned

_ADVICE = ("Install both with `pip install mpi4py mpich`, which brings MPICH and its mpirun, or use the backend "
           "'xla', which needs neither.")
_HEADER_BYTES = 256
_SPIN_SECONDS = 0.002
_SLOWEST_BYTES_A_SECOND = 1e7  # MPI only moves data while it is polled, so a transfer is not slept through
_PIECE_BYTES = 1 << 30  # MPI before version 4 counts in 32 bits
_CACHED_BYTES = 1 << 20


@functools.cache
def _vendor() -> str | None:
    """Whose MPI library mpi4py finds. Another process looks, since a look cannot be undone in this one."""
    if sys.modules.get("mpi4py.MPI") is not None:
        return sys.modules["mpi4py.MPI"].get_vendor()[0]
    probe = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"
    done = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True, check=False)
    return None if done.returncode else done.stdout.strip().rpartition("\n")[2]


def available() -> bool:
    """Whether mpi4py finds an MPI library."""
    return _vendor() is not None


def obstacle() -> str:
    """Why this process cannot start MPI; empty if it can. MPICH's library would abort under Open MPI's launcher."""
    if not available():
        return f"needs mpi4py and an MPI library, and cannot load them. {_ADVICE}"
    if environment.mpi_place() and environment.under_open_mpi() and "MPICH" in str(_vendor()):
        return ("cannot start: this is Open MPI's mpirun, but mpi4py finds MPICH's library. Use MPICH's mpirun, or set "
                "MPI4PY_LIBMPI to the path of Open MPI's libmpi.so.")
    return ""


def start(size: int) -> None:
    """Start MPI. Every process of the launcher must call this."""
    mpi = importlib.import_module("mpi4py.MPI")
    if not mpi.Is_initialized():
        mpi.Init_thread()
    if mpi.COMM_WORLD.size != size:
        raise DistBackendError(
            f"the launcher started {size} ranks, but MPI sees {mpi.COMM_WORLD.size}: mpi4py has loaded the library of "
            f"another MPI ({mpi.get_vendor()[0]}). Use the mpirun that belongs to it, or the backend 'xla'.")


def _poll(done: Callable[[], bool], nbytes: int = 0, check: Callable[[float], None] | None = None) -> None:
    """Wait without holding a core, as a blocking MPI call would, and without being deaf to Ctrl-C."""
    begin = time.monotonic()
    while not done():
        if cause := ending.reason_to_stop_waiting():
            raise DistBackendError(f"rank {ending.Rank.number} cannot finish a collective, because {cause}")
        waited = time.monotonic() - begin
        if waited < _SPIN_SECONDS + nbytes / _SLOWEST_BYTES_A_SECOND:
            os.sched_yield()
        else:
            if check is not None:
                check(begin)
            time.sleep(min(0.005, waited / 50))


class MpiTransport(Transport):
    """Collectives on a communicator of the group's own."""

    def __init__(self, job: Job, ranks: Sequence[int], name: str) -> None:
        super().__init__(job, ranks, name)
        self._mpi: Any = sys.modules["mpi4py.MPI"]
        self._communicator: Any = None
        self._others = [index for index in range(self.size) if index != self.index]
        self._headers = [bytearray(_HEADER_BYTES) for _ in ranks]
        self._requests: list[Any] = []

    def _connect(self) -> None:
        world = self._mpi.COMM_WORLD
        members = world.group.Incl([self.job.cards[rank].mpi_rank for rank in self.ranks])
        self._communicator = world.Create_group(members, zlib.crc32(self.name.encode()) % 32767)
        members.Free()
        # Messages between pairs, since a collective could not tell which rank is absent.
        self._requests = [self._communicator.Recv_init(self._headers[index], index) for index in self._others]
        self._requests += [self._communicator.Send_init(self._headers[self.index], index) for index in self._others]

    def agree(self, header: str, seconds: float) -> list[str]:
        if self._communicator is None:  # making one blocks, so first learn that everybody is there
            headers = super().agree(header, seconds)
            self._connect()
            return headers
        packed = header.encode()
        if len(packed) > _HEADER_BYTES:
            packed = packed[:_HEADER_BYTES - 36] + b"... " + hashlib.sha256(packed).hexdigest()[:32].encode()
        self._headers[self.index][:] = packed.ljust(_HEADER_BYTES)
        self._mpi.Prequest.Startall(self._requests)

        def check(begin: float) -> None:
            if absent := [self.ranks[index] for index, request in zip(self._others, self._requests)
                          if not request.Get_status()]:
                self.job.check_waiting(absent, header, begin, seconds)

        _poll(lambda: self._mpi.Request.Testall(self._requests), check=check)
        return [item.rstrip().decode() for item in self._headers]

    def _op(self, op: str) -> Any:
        return getattr(self._mpi, "PROD" if op == "PRODUCT" else op)

    def _sum_of_two(self, array: np.ndarray) -> np.ndarray:
        """Swap and add, a piece at a time while it is in the cache. MPI's own way passes over memory twice as often."""
        result, step, other = aligned(array.size, array.dtype), _CACHED_BYTES // array.itemsize, self._others[0]
        for first in range(0, array.size, step):
            mine, total = array[first:first + step], result[first:first + step]
            requests = [self._communicator.Irecv(total, other, 1), self._communicator.Isend(mine, other, 1)]
            _poll(functools.partial(self._mpi.Request.Testall, requests), array.nbytes)
            with np.errstate(all="ignore"):  # in the order of the ranks, so that two NaNs give both the same bits
                np.add(*((mine, total) if other else (total, mine)), out=total)
        return result

    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        if self.size == 2 and op == "SUM":
            return self._sum_of_two(array)
        result, step = aligned(array.size, array.dtype), _PIECE_BYTES // array.itemsize
        for first in range(0, array.size, step):
            piece = slice(first, first + step)
            _poll(self._communicator.Iallreduce(array[piece], result[piece], self._op(op)).Test, array.nbytes)
        return result

    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        result = aligned(array.size // self.size, array.dtype)
        _poll(self._communicator.Ireduce_scatter_block(array, result, self._op(op)).Test, array.nbytes)
        return result

    def broadcast(self, data: np.ndarray, root: int) -> np.ndarray:
        result = data if root == self.index else aligned(data.size, BYTE)
        for first in range(0, data.size, _PIECE_BYTES):
            _poll(self._communicator.Ibcast(result[first:first + _PIECE_BYTES], root).Test, data.size)
        return result

    def all_gather(self, data: np.ndarray) -> np.ndarray:
        result = aligned(self.size * data.size, BYTE)
        _poll(self._communicator.Iallgather(data, result).Test, result.size)
        return result.reshape(self.size, -1)

    def all_to_all(self, parts: Sequence[np.ndarray], sizes: np.ndarray) -> list[np.ndarray]:
        results = [parts[index] if index == self.index else aligned(size, BYTE)
                   for index, size in enumerate(sizes[:, self.index].tolist())]
        requests = [self._communicator.Irecv(results[index], index, 1) for index in self._others]
        requests += [self._communicator.Isend(parts[index], index, 1) for index in self._others]
        _poll(lambda: self._mpi.Request.Testall(requests), int(sizes.sum()))
        return results

    def close(self) -> None:
        if self._communicator is not None and not self._mpi.Is_finalized():
            for request in self._requests[:len(self._others)]:
                if not request.Test():  # left over from a timeout
                    request.Cancel()
            for request in self._requests:
                request.Free()
            self._communicator.Free()
            self._communicator, self._requests = None, []
