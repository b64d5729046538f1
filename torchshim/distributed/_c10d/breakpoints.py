"""Stopping one rank in the debugger while the others wait."""

from __future__ import annotations

import importlib
import io
import sys

from torchshim._catalog.records import constrained
from torchshim.distributed._c10d.collectives import monitored_barrier
from torchshim.distributed._c10d.membership import get_global_rank, get_rank, own_group


class _Skipped:
    count = 0


@constrained(differences="The prompt is in the caller's frame. `next` and `step` act as `continue`.")
def breakpoint(rank: int = 0, skip: int = 0, timeout_s: float | None = 3600) -> None:
    """Open pdb on one rank, and hold the others until it goes on. All call this; the first `skip` calls do nothing."""
    get_global_rank(own_group(None), rank)
    if _Skipped.count < skip:
        _Skipped.count += 1
        return
    if get_rank() == rank:
        pdb = importlib.import_module("pdb")  # only now, since a project's own `code` or `cmd` module breaks it
        # multiprocessing takes sys.stdin from a child, and leaves it the descriptor.
        with open(0, "rb", 0, closefd=False) as raw:
            debugger = pdb.Pdb(stdin=io.TextIOWrapper(raw), stdout=sys.stdout, nosigint=True)
            debugger.reset()
            debugger.message(f"Rank {rank} is at a breakpoint. The others wait until you type `continue`.")
            debugger.interaction(sys._getframe(1), None)
        if debugger.quitting:
            raise pdb.bdb.BdbQuit
    monitored_barrier(timeout=timeout_s)
