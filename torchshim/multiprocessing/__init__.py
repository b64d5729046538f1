"""Python's `multiprocessing`, with `spawn` for starting the ranks of a job."""

import multiprocessing as _multiprocessing
from multiprocessing import *

from torchshim._catalog.records import common as _common
from torchshim._catalog.records import constrained as _constrained
from torchshim._namespace import populate as _populate
from torchshim.multiprocessing.spawn import (
    ProcessContext, ProcessException, ProcessExitedException, ProcessRaisedException, SpawnContext, spawn,
    start_processes)

__all__ = [*_multiprocessing.__all__, "ProcessContext", "ProcessException", "ProcessExitedException",
           "ProcessRaisedException", "SpawnContext", "get_all_sharing_strategies", "get_sharing_strategy",
           "set_sharing_strategy", "spawn", "start_processes"]

_common("torch.multiprocessing",
        "A CPU tensor that is sent to another process shares its memory with it. One on an accelerator is copied.",
        "A process forked after JAX has computed runs on NumPy alone, and cannot use an accelerator. Prefer the "
        '"spawn" start method.')

_strategy = ["file_descriptor"]


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name that was last set."""
    return _strategy[0]


@_constrained(differences="Tensors travel in the same way under either strategy.")
def set_sharing_strategy(new_strategy: str) -> None:
    """Choose one of `get_all_sharing_strategies()`."""
    if new_strategy not in get_all_sharing_strategies():
        raise AssertionError(f"expected one of {sorted(get_all_sharing_strategies())}, not {new_strategy!r}")
    _strategy[0] = new_strategy


_populate(globals())
