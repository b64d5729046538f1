"""This process's place in its job. It can be asked before the ranks have met, and in a process that runs alone."""

import os as _os
import sys as _sys

__all__ = ["get_local_rank", "get_rank", "get_world_size"]


def _asked(question: str, variable: str, alone: int) -> int:
    distributed = _sys.modules.get("torchshim.distributed")
    if distributed is not None and distributed.is_initialized():
        return getattr(distributed, question)()
    return int(_os.environ.get(variable, alone))


def get_rank() -> int:
    """This process's number in the job."""
    return _asked("get_rank", "RANK", 0)


def get_world_size() -> int:
    """The number of processes in the job."""
    return _asked("get_world_size", "WORLD_SIZE", 1)


def get_local_rank() -> int:
    """This process's number among those on its host."""
    return int(_os.environ.get("LOCAL_RANK", get_rank()))
