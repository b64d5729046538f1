"""How much a rank says about its groups and collectives."""

from __future__ import annotations

import enum
import os
import sys

from torchshim._catalog.records import constrained

_VARIABLE = "TORCH_DISTRIBUTED_DEBUG"


@constrained(differences="With `INFO` each rank prints the groups that it makes, and with `DETAIL` also each "
             "collective that it starts. Ranks compare their calls at every level.")
class DebugLevel(enum.IntEnum):
    """How much is printed to stderr."""

    OFF, INFO, DETAIL = range(3)


class _InForce:
    level: DebugLevel | None = None


def set_debug_level(level: DebugLevel, /) -> None:
    """Choose the level, whatever TORCH_DISTRIBUTED_DEBUG says."""
    if not isinstance(level, DebugLevel):
        raise TypeError(f"the level must be a DebugLevel, such as DebugLevel.DETAIL, not {level!r}")
    _InForce.level = level


def set_debug_level_from_env() -> None:
    """Take the level from TORCH_DISTRIBUTED_DEBUG as it is now."""
    name = os.environ.get(_VARIABLE) or "OFF"
    if name.upper() not in DebugLevel.__members__:
        raise ValueError(f"{_VARIABLE} must be OFF, INFO or DETAIL, but is {name!r}")
    _InForce.level = DebugLevel[name.upper()]


def get_debug_level() -> DebugLevel:
    """The level. It starts as TORCH_DISTRIBUTED_DEBUG says."""
    if _InForce.level is None:
        set_debug_level_from_env()
    return _InForce.level or DebugLevel.OFF


def tell(level: DebugLevel, rank: int, *words: object) -> None:
    """Print a line, if that level is on."""
    if get_debug_level() >= level:
        sys.stderr.write(f"[rank {rank}] {' '.join(map(str, words))}\n")
