"""Keeping the objects of a pending graph from setting off Python's collector.

They are in no cycle and die when the graph runs. Counted like others, they outlive the young collections, and so bring
on a full one every few graphs, which takes 0.1 s once a large library is imported.
"""

from __future__ import annotations

import gc

_OBJECTS_PER_NODE = 16  # with its place on the tape


class _Threshold:
    given = raised = 0  # the user's, and ours while it is in force


def allow_for(nodes: int) -> None:
    """Put off the next collection by as many objects as so many nodes have."""
    current, *older = gc.get_threshold()
    if current != _Threshold.raised:
        _Threshold.given, _Threshold.raised = current, 0
    if current:  # else the user has switched collections off
        _Threshold.raised = max(_Threshold.raised, _Threshold.given + _OBJECTS_PER_NODE * nodes)
        gc.set_threshold(_Threshold.raised, *older)


def restore() -> None:
    """Called when a graph has run. Whatever garbage has come up meanwhile is collected as usual."""
    if _Threshold.raised:
        current, *older = gc.get_threshold()
        if current == _Threshold.raised:
            gc.set_threshold(_Threshold.given, *older)
        _Threshold.raised = 0
