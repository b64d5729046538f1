"""Following a backward pass, to gather each unit when the pass reaches it and to reduce it when the pass has left.

The tape runs its nodes from the newest to the oldest. So once the pass has come to the output of one call, it is done
with every call that began later. Unlike a hook on a unit's inputs, that also holds where no input needs a gradient.
"""

from __future__ import annotations

import dataclasses
import functools
import threading
import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from torchshim._tensor import backward
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.nodes import Node
from torchshim._tensor.tensor import Tensor

if TYPE_CHECKING:
    from torchshim.distributed.fsdp._unit import Unit


def now() -> int:
    """The present place on the tape. Later nodes have a lower `rank`."""
    return Node((), ()).rank


def _tensors_in(item: Any) -> Iterator[Tensor]:
    if isinstance(item, Tensor):
        yield item
    elif isinstance(item, (list, tuple, set, Mapping)):
        for entry in item.values() if isinstance(item, Mapping) else item:
            yield from _tensors_in(entry)
    elif dataclasses.is_dataclass(item) and not isinstance(item, type):
        yield from _tensors_in([getattr(item, field.name) for field in dataclasses.fields(item)])


def watch(unit: Unit, start: int, output: Any) -> bool:
    """Have a backward pass tell when it reaches the output of a call that began at `start`. False if none can."""
    tensors = list(_tensors_in(output))
    # A write to a view gives it a new history, which starts from its base.
    edges = map(edge_of, [*tensors, *(item._view.base for item in tensors if item._view is not None)])
    nodes = {edge[0] for edge in edges if edge is not None and edge[0].rank < start
             and not isinstance(edge[0], backward.AccumulateGrad)}
    for node in nodes:
        # Ahead of the hooks of the units within this one, which returned the same tensor earlier.
        hooks = node.hook_tables().before
        hooks.move_to_end(node.register_prehook(functools.partial(_reached, unit, start, node.rank)).id, last=False)
    return bool(nodes)


def _reached(unit: Unit, start: int, place: int, _: Any) -> None:
    current().reach(unit, start, place)


class Pass:
    """What the outermost backward pass under way has done to units."""

    def __init__(self) -> None:
        self.walk = weakref.ref(backward._passes.stack[0])
        self.calls: dict[int, tuple[Unit, weakref.ref[Any]]] = {}  # by their start, with the pass that is in them
        self.roots: dict[Unit, None] = {}
        backward.queue_callback(self._end)

    def note(self, unit: Unit) -> None:
        """Have the unit's whole model put in order at the end."""
        self.roots[unit.root] = None

    def is_in(self, unit: Unit) -> bool:
        """Whether the pass is within a call of the unit."""
        return any(entry[0] is unit for entry in self.calls.values())

    def reach(self, unit: Unit, start: int, place: int) -> None:
        """The pass has come to the node at `place`, which is an output of the call at `start`."""
        self.note(unit)
        if start not in self.calls:
            self.calls[start] = unit, weakref.ref(backward.current_pass())
            self.leave(place, unit)
            unit.before_backward()

    def leave(self, place: float = float("-inf"), coming: Unit | None = None) -> None:
        """Finish the calls that began after `place`, and those whose own pass, under a reentrant checkpoint, ended."""
        for start, (unit, walk) in sorted(self.calls.items()):
            if start < place or walk() not in backward._passes.stack:
                del self.calls[start]
                if not self.is_in(unit):
                    unit.after_backward(coming)

    def _end(self) -> None:
        self.leave(float("inf"))
        for root in self.roots:
            for unit in root.family:
                unit.after_backward()
        _thread.latest = None


class _Thread(threading.local):
    latest: Pass | None = None


_thread = _Thread()


def forget_failed() -> None:
    """If a backward pass has raised, drop the gradients that it left unreduced: `zero_grad` cannot see them."""
    latest = _thread.latest
    if latest is not None and latest.walk() not in backward._passes.stack:
        _thread.latest = None
        for root in latest.roots:
            for unit in root.family:
                unit.reset()


def under_way() -> bool:
    """Whether this thread is in a backward pass."""
    return backward.current_pass() is not None


def current() -> Pass:
    """The pass under way."""
    forget_failed()
    if _thread.latest is None:
        _thread.latest = Pass()
    return _thread.latest
