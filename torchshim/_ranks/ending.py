"""How the failure of one rank ends the whole job, and leaves the others time to save their work."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import os
import signal
import sys
import time
from types import FrameType, TracebackType
from typing import NoReturn, Protocol

from torchshim._ranks import forking, interrupting, witness

FOLLOWER_STATUS = 75  # the exit status of a rank that only stopped because another had failed
TIMEOUT_VARIABLE = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
# Seconds after the news of a failure. What the failed rank had sent arrives first, then a handler of SIGTERM runs, then
# collectives raise, and only a program that meets none is made to exit from wherever it is.
_HANDLER_DELAY, _ERROR_DELAY, EXIT_DELAY = 0.3, 0.8, 1.5
_SET_PARENT_DEATH_SIGNAL = 1


class Link(Protocol):
    """A rank's connection to the others."""

    def announce(self, cause: str) -> None:
        """Tell them that this rank has failed."""

    def wait_for_others(self) -> None:
        """Tell them that this rank has cleaned up, and wait until they all have."""


class Rank:
    """What this process must do when it or another rank fails."""

    pid = 0
    number = 0
    under_mpirun = False
    link: Link | None = None
    status = 0  # to exit with, once the job is ending
    cause = ""  # another rank's failure
    since = 0.0


def grace_seconds() -> int:
    """How long a rank may take to end, once it has been asked to."""
    text = os.environ.get(TIMEOUT_VARIABLE) or "30"
    if not text.isdecimal():
        raise ValueError(f"{TIMEOUT_VARIABLE} must be a whole number of seconds, but is {text!r}")
    return int(text)


def listen(rank: int) -> None:
    """From now on, this process stops in good order when its launcher says that another rank has failed."""
    grace_seconds()  # a bad value must not wait for a failure to show
    Rank.number = rank
    interrupting.listen(_on_notice)


def watch(rank: int, under_mpirun: bool = False) -> None:
    """From now on, an uncaught exception in this process ends the job."""
    first, Rank.pid = Rank.pid != os.getpid(), os.getpid()
    listen(rank)
    if not first:
        return
    Rank.under_mpirun, previous = under_mpirun, sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        previous(kind, error, traceback)
        if not hasattr(sys, "ps1"):
            fail(error)
            if Rank.cause:
                sys.exit(FOLLOWER_STATUS)

    sys.excepthook = hook
    if under_mpirun:
        atexit.register(_end_under_mpirun)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            stream.flush()


def say(message: str) -> None:
    """Print a line in one write, so that the lines of several ranks do not mix."""
    _flush()
    with contextlib.suppress(OSError):
        os.write(2, f"torchshim: {message}\n".encode(errors="replace"))


def describe_status(status: int) -> str:
    """How a process ended, given its exit status as `subprocess` reports it."""
    return f"exited with status {status}" if status >= 0 else f"was killed by {signal.Signals(-status).name}"


def fail(error: BaseException) -> None:
    """Tell the other ranks that `error` ends this one, unless the job is ending already."""
    if Rank.pid != os.getpid() or Rank.status:
        return
    _begin_ending(error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else 1)
    cause = f"rank {Rank.number} failed: {type(error).__name__}: {error}".removesuffix(": ")
    say(cause)
    if Rank.link is not None:
        Rank.link.announce(cause)


def follow(cause: str) -> None:
    """Begin to end this process because another rank has failed. Any thread may call it."""
    if not Rank.status:
        _begin_ending(FOLLOWER_STATUS)
        Rank.cause = cause
        say(f"rank {Rank.number} stops, because {cause}")


def reason_to_stop_waiting() -> str:
    """Another rank's failure, once a wait for the others must raise it; else nothing."""
    if not Rank.cause or time.monotonic() - Rank.since < _ERROR_DELAY:
        return ""
    interrupting.note_error()
    return Rank.cause


def _begin_ending(status: int) -> None:
    Rank.since, Rank.status = time.monotonic(), status
    interrupting.shield()
    with contextlib.suppress(RuntimeError):  # no thread can be started while the interpreter exits
        _thread.start_new_thread(_keep_deadline, ())  # `threading` takes locks, which a signal's handler must not


def _keep_deadline() -> None:
    """Go on asking the program to stop, and end it when its time is up, wherever the main thread is stuck."""
    while time.monotonic() - Rank.since < grace_seconds():
        time.sleep(0.1)
        if Rank.cause:
            interrupting.wake()
    say(f"rank {Rank.number} is ended, {grace_seconds()} s after the failure; {TIMEOUT_VARIABLE} sets that time")
    (_abort if Rank.under_mpirun else _exit)(Rank.status)


def _on_notice(_: int, frame: FrameType | None) -> None:
    follow("another rank has failed")
    if Rank.cause and (waited := time.monotonic() - Rank.since) >= _HANDLER_DELAY:
        interrupting.ask(frame, FOLLOWER_STATUS if waited >= EXIT_DELAY else None)


def _end_under_mpirun() -> None:
    """The first rank to go takes all with it, so each waits for the others to clean up."""
    if Rank.status and Rank.pid == os.getpid():
        if Rank.link is not None:
            Rank.link.wait_for_others()
        _abort(Rank.status)


def _abort(status: int) -> NoReturn:
    """Have `mpirun` end every rank. An ordinary exit would wait in MPI_Finalize for ranks that wait for us."""
    witness.dismiss()
    _flush()
    # mpirun drops the output that it has not yet forwarded, and the rank that failed should give the job its status.
    time.sleep(1.2 if Rank.cause else 0.2)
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


def _forget() -> None:
    Rank.under_mpirun, Rank.link, Rank.status, Rank.cause = False, None, 0, ""


forking.in_each_child(_forget)
