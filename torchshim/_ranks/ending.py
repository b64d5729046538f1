"""How the failure of one rank ends the whole job."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable
from types import TracebackType
from typing import NoReturn

from torchshim._ranks import witness

FOLLOWER_STATUS = 75  # the exit status of a rank that only stopped because another had failed
_SET_PARENT_DEATH_SIGNAL = 1


class Rank:
    """What this process must do when it fails."""

    pid = 0
    number = 0
    under_mpirun = False
    failed = False
    announce: Callable[[str], None] | None = None


def watch(rank: int, under_mpirun: bool = False) -> None:
    """From now on, an uncaught exception in this process ends the job."""
    first = Rank.pid != os.getpid()
    Rank.pid, Rank.number = os.getpid(), rank
    if not first:
        return
    Rank.under_mpirun, Rank.announce, previous = under_mpirun, None, sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        previous(kind, error, traceback)
        if not hasattr(sys, "ps1"):
            fail(error)

    sys.excepthook = hook


def say(message: str) -> None:
    """Print a line in one write, so that the lines of several ranks do not mix."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            stream.flush()
    with contextlib.suppress(OSError):
        os.write(2, f"torchshim: {message}\n".encode(errors="replace"))


def describe_status(status: int) -> str:
    """How a process ended, given its exit status as `subprocess` reports it."""
    return f"exited with status {status}" if status >= 0 else f"was killed by {signal.Signals(-status).name}"


def fail(error: BaseException) -> None:
    """Tell the other ranks that `error` ends this one. Under `mpirun` this does not return."""
    if Rank.pid != os.getpid() or Rank.failed:
        return
    Rank.failed = True
    cause = f"rank {Rank.number} failed: {type(error).__name__}: {error}".removesuffix(": ")
    say(cause)
    if Rank.announce is not None:
        Rank.announce(cause)  # pylint: disable=not-callable
    if Rank.under_mpirun:
        _abort(error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1)


def follow(cause: str) -> NoReturn:
    """End this process because another rank has failed. Any thread may call it, wherever the main one is stuck."""
    say(f"rank {Rank.number} stops, because {cause}")
    if Rank.under_mpirun:
        witness.dismiss()
        time.sleep(1)  # the rank that failed aborts the job with its own status, if it can
        _abort(FOLLOWER_STATUS)
    _exit(FOLLOWER_STATUS)


def _abort(status: int) -> NoReturn:
    """Have `mpirun` end every rank. An ordinary exit would wait in MPI_Finalize for ranks that wait for us."""
    time.sleep(0.2)  # mpirun drops the output that it has not yet forwarded
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized():
        mpi.COMM_WORLD.Abort(status)
    if "PMI_FD" in os.environ:  # MPICH's launcher overlooks the exit of a rank that has not started MPI
        with contextlib.suppress(OSError):
            os.write(int(os.environ["PMI_FD"]), f"cmd=abort exitcode={status}\n".encode())
    _exit(status)


def _exit(status: int) -> NoReturn:
    if "multiprocessing" in sys.modules:
        for child in sys.modules["multiprocessing"].active_children():
            child.kill()
    os._exit(status)


def die_with_parent() -> None:
    """Have Linux kill this process when the thread that started it ends, however that happens."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
