"""The `mpi` transport: mpi4py on host buffers."""

from __future__ import annotations

import functools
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
from torchshim.distributed._transport.base import BYTE, SHORT_BYTES, Buffers, Check, Transport, aligned

_ADVICE = ("Install both with `pip install mpi4py mpich`, which brings MPICH and its mpirun, or use the backend "
           "'gloo', which needs neither.")
_SPIN_SECONDS = 0.002
_SLOWEST_BYTES_A_SECOND = 1e7  # MPI only moves data while it is polled, so a transfer is not slept through
_TAGS = 32767  # as many as every MPI has
_PIECE_BYTES = 1 << 30  # MPI before version 4 counts in 32 bits

_given_up: list[Any] = []  # requests, whose memory MPI may still touch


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
            f"another MPI ({mpi.get_vendor()[0]}). Use the mpirun that belongs to it, or the backend 'nccl'.")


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
        self._tag = 0
        self._receives: list[Any] = []  # that were given up

    def _connect(self, serial: int) -> None:
        # A new communicator may get the context of a freed one, and with it the messages that were never read there.
        world, self._tag = self._mpi.COMM_WORLD, serial % _TAGS
        members = world.group.Incl([self.job.cards[rank].mpi_rank for rank in self.ranks])
        self._communicator = world.Create_group(members, zlib.crc32(self.name.encode()) % _TAGS)
        members.Free()

    def _swap(self, sends: Buffers, receives: Buffers, check: Check) -> None:
        requests: list[Any] = []
        peers, total = [], 0
        for begin, buffers in ((self._communicator.Irecv, receives), (self._communicator.Isend, sends)):
            for index, buffer in buffers:
                total += (size := len(buffer))
                for first in range(0, size, _PIECE_BYTES):
                    piece = buffer[first:first + _PIECE_BYTES] if size > _PIECE_BYTES else buffer
                    requests.append(begin(piece, index, self._tag))
                    peers.append(index)

        if self._mpi.Request.Testall(requests):
            return

        def check_peers(since: float) -> None:
            if awaited := {index for index, request in zip(peers, requests) if not request.Get_status()}:
                check(sorted(awaited), since)

        try:
            _poll(functools.partial(self._mpi.Request.Testall, requests), total, check_peers)
        except BaseException:
            _given_up.extend(requests)
            self._receives += requests[:len(receives)]
            raise

    def _op(self, op: str) -> Any:
        return getattr(self._mpi, "PROD" if op == "PRODUCT" else op)

    def all_reduce(self, array: np.ndarray, op: str) -> np.ndarray:
        if self.size == 2 and array.nbytes > SHORT_BYTES:  # MPI's own way takes twice as long at 25 MB
            return super().all_reduce(array, op)
        result, step = aligned(array.size, array.dtype), _PIECE_BYTES // array.itemsize
        for first in range(0, array.size, step):
            piece = slice(first, first + step)
            _poll(self._communicator.Iallreduce(array[piece], result[piece], self._op(op)).Test, array.nbytes)
        return result

    def reduce_scatter(self, array: np.ndarray, op: str) -> np.ndarray:
        if array.nbytes > _PIECE_BYTES:
            return super().reduce_scatter(array, op)
        result = aligned(array.size // self.size, array.dtype)
        _poll(self._communicator.Ireduce_scatter_block(array, result, self._op(op)).Test, array.nbytes)
        return result

    def broadcast(self, data: np.ndarray, root: int) -> np.ndarray:
        result = data if root == self.index else aligned(data.size, BYTE)
        for first in range(0, data.size, _PIECE_BYTES):
            _poll(self._communicator.Ibcast(result[first:first + _PIECE_BYTES], root).Test, data.size)
        return result

    def all_gather(self, data: np.ndarray) -> np.ndarray:
        if self.size * data.size > _PIECE_BYTES:
            return super().all_gather(data)
        result = aligned(self.size * data.size, BYTE)
        _poll(self._communicator.Iallgather(data, result).Test, result.size)
        return result.reshape(self.size, -1)

    def close(self) -> None:
        if self._communicator is not None and not self._mpi.Is_finalized():
            for request in self._receives:
                if not request.Test():
                    request.Cancel()
            self._communicator.Free()
            self._communicator, self._receives = None, []
