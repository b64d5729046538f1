"""Keeping Python's cycle collector away from a graph that is being recorded.

A recorded call leaves some objects that live until its graph has run. They form no cycles, but their number sets off
collections, which age them, and aged objects set off full collections: together a tenth of a small model's step. So the
collector's threshold rises by what the graph holds, and the program's own garbage is found as soon as before.
"""

from __future__ import annotations

import gc

_OBJECTS_PER_NODE = 24


class _Thresholds:
    """The collector's settings as the program left them, and as we did."""

    own: tuple[int, ...] = ()
    raised: tuple[int, ...] = ()


def allow_for(nodes: int) -> None:
    """Let the objects of this many recorded calls pass without a collection."""
    present = gc.get_threshold()
    if present != _Thresholds.raised:
        _Thresholds.own = present
    first, *others = _Thresholds.own
    if first:  # 0 switches collection off
        _Thresholds.raised = (first + nodes * _OBJECTS_PER_NODE, *others)
        gc.set_threshold(*_Thresholds.raised)


def restore() -> None:
    """Go back to the program's threshold, unless it has set another since."""
    if _Thresholds.raised:
        if gc.get_threshold() == _Thresholds.raised:
            gc.set_threshold(*_Thresholds.own)
        _Thresholds.raised = ()
