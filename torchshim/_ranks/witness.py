"""Naming a rank that is killed under `mpirun`, which gives only a process id and ends the other ranks too fast."""

from __future__ import annotations

import contextlib
import os
import subprocess
from typing import Any

from torchshim._ranks import forking

# It reads a line that a dead rank never sends. Until it exits it keeps the rank's link to mpirun open.
_SCRIPT = """
trap 'echo "torchshim: rank $0 was stopped by SIGTERM" >&2; exit' TERM
trap '' INT
read -r line || { echo "torchshim: rank $0 was killed, or crashed" >&2; sleep 0.2; }
"""


class _Witness:
    process: Any = None


def call(rank: int) -> None:
    """Start a shell that reports this process's death, unless it is dismissed first."""
    link = [int(os.environ["PMI_FD"])] if "PMI_FD" in os.environ else []
    with contextlib.suppress(OSError):
        # pylint: disable-next=consider-using-with
        _Witness.process = subprocess.Popen(["sh", "-c", _SCRIPT, str(rank)], stdin=subprocess.PIPE, bufsize=0,
                                            pass_fds=link)


def dismiss() -> None:
    """Say that this process's end needs no report."""
    process, _Witness.process = _Witness.process, None
    if process is not None:
        process.communicate(b"\n")


def _forget() -> None:
    """A forked worker must not hold the pipe open."""
    process, _Witness.process = _Witness.process, None
    if process is not None:
        process.stdin.close()


forking.in_each_child(_forget)
