"""The pending graph: calls that were recorded and have not run yet."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from torchshim._engine.kernels import Check, Kernel
from torchshim._engine.values import Borrowed, Value

# A kernel, the slots that it reads and the first slot that it writes. Slot n >= 0 is the graph's n-th result, and
# slot ~n is its n-th input.
Node = tuple[Kernel, tuple[int, ...], int]


class Guard(NamedTuple):
    """A check that had to wait for its inputs. It protects the node whose first result is `slot`."""

    slot: int
    check: Check
    line: str


class Write(NamedTuple):
    """An owner replaced `previous` (a slot, a value from elsewhere, or None) by the result `slot`."""

    owner: weakref.ref[Any]
    previous: int | Value | None
    slot: int


class Graph:
    """Nodes in the order of their calls. Results are held weakly: one that nobody holds need not be produced."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.nodes: list[Node] = []
        self.inputs: dict[Value, int] = {}
        self.results: list[weakref.ref[Value]] = []
        self.guards: list[Guard] = []
        self.writes: list[Write] = []
        self.input_bytes = self.result_bytes = 0
        self.anchor: Kernel | None = None
        # Once sealed, the graph holds its inputs weakly too, and takes no more nodes.
        self.sealed = False
        self.arrays: list[Any] = []
        self.sources: list[weakref.ref[Value]] = []

    def append(self, kernel: Kernel, values: Sequence[Value], checks: Sequence[tuple[Check, str]]) -> list[Value]:
        """Record a call whose arguments are concrete or pending in this graph."""
        inputs, slots = self.inputs, []
        for value in values:
            if value.graph is self:
                slots.append(value.slot)
                continue
            slot = inputs.get(value)
            if slot is None:
                slot = inputs[value.copy() if value.__class__ is Borrowed else value] = ~len(inputs)  # type: ignore
                self.input_bytes += value.spec.nbytes
            slots.append(slot)
        results, outputs = self.results, []
        first = len(results)
        for spec in kernel.outputs:
            value = Value(spec, None, self, len(results))
            results.append(weakref.ref(value))
            outputs.append(value)
        for check, line in checks:
            self.guards.append(Guard(first, check, line))
        self.result_bytes += kernel.nbytes
        self.nodes.append((kernel, tuple(slots), first))  # last, so that an interrupt leaves no half-made node
        return outputs

    def seal(self) -> None:
        """Let go of the input values, keeping their arrays, so that it shows which of them nobody else holds."""
        if not self.sealed:
            self.arrays = [value.data for value in self.inputs]
            self.sources = [weakref.ref(value) for value in self.inputs]
            self.sealed = True
        self.inputs = {}

    def alive(self) -> dict[int, Value]:
        """The pending results that somebody still holds, by slot."""
        values = [reference() for reference in self.results]
        return {value.slot: value for value in values if value is not None and value.graph is self}

    def structure(self) -> tuple[Any, ...]:
        """Equal for graphs that do the same work on other numbers."""
        return tuple(self.nodes), tuple((guard.slot, guard.check.kernel) for guard in self.guards)

    def needed(self, slots: Collection[int]) -> list[tuple[Node, list[int]]]:
        """The nodes that `slots` and the guards depend on, each with the slots that it is the last to use."""
        wanted, kept = set(slots), []
        guarded = {guard.slot for guard in self.guards}
        for node in reversed(self.nodes):
            kernel, reads, first = node
            unused = [slot for slot in range(first, first + len(kernel.outputs)) if slot not in wanted]
            if len(unused) < len(kernel.outputs) or first in guarded:
                for slot in reads:
                    if slot not in wanted:
                        wanted.add(slot)
                        unused.append(slot)
                kept.append((node, unused))
        return kept[::-1]

    def guards_by_slot(self) -> dict[int, list[Guard]]:
        """The guards of each node that has some."""
        found: dict[int, list[Guard]] = {}
        for guard in self.guards:
            found.setdefault(guard.slot, []).append(guard)
        return found

    def release(self) -> None:
        """Drop everything, once the results have been handed out."""
        self.nodes, self.results, self.guards, self.writes, self.arrays, self.sources = [], [], [], [], [], []
