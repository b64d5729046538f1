"""Keeping compiled code within Linux's limit on a process's memory mappings, at which XLA would abort.

Each of a CPU program's loops is loaded by itself, with mappings for its code and its constants.
"""

from __future__ import annotations

import collections
import gc
from pathlib import Path
from typing import Any

_PER_PRIMITIVE = 2  # a loop takes three; the programs with the shortest loops take one for each primitive
_SPARE = 512
_LIMIT, _TAKEN = Path("/proc/sys/vm/max_map_count"), Path("/proc/self/maps")


def _free() -> float:
    try:
        return int(_LIMIT.read_bytes()) - _TAKEN.read_bytes().count(b"\n")
    except OSError:  # another system, which has no such limit
        return float("inf")


def make_room(primitives: int, programs: collections.OrderedDict[Any, Any]) -> bool:
    """Drop the oldest of `programs` until one of so many primitives can be loaded, and say whether it now can."""
    while _free() < _SPARE + primitives * _PER_PRIMITIVE:
        if not programs:
            return False
        for _ in range(len(programs) // 4 + 1):
            programs.popitem(last=False)
        gc.collect()
    return True
