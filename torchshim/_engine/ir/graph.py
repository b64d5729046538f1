"""The pending graph: calls that were recorded and have not run yet."""

from __future__ import annotations

import copy
import operator
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir import costs, references
from torchshim._engine.ir.kernels import Check, Kernel
from torchshim._engine.ir.values import Borrowed, Failure, Value

# A kernel, the slots that it reads and the first slot that it writes. Slot n >= 0 is the graph's n-th result, and
# slot ~n is its n-th input.
Node = tuple[Kernel, tuple[int, ...], int]


class Guard(NamedTuple):
    """A check that had to wait for its inputs. It protects the node whose first result is `slot`."""

    slot: int
    check: Check
    line: str


# An owner, what it held (a slot, a value from elsewhere, or None), and the slot of the result that replaced that.
Write = tuple[weakref.ref[Any], int | Value | None, int]

FIRST_ROOM = 16
_FIRST_INPUT_ROOM = 64 << 20
_new, _ref = object.__new__, weakref.ref
_data_of, _cost_of, _kernel_of = operator.attrgetter("data"), operator.attrgetter("cost"), operator.itemgetter(0)


class Graph:
    """Nodes in the order of their calls. Results are held weakly: one that nobody holds need not be produced."""

    def __init__(self, backend: Any) -> None:
        self.backend = backend
        self.device: str = backend.name
        self.nodes: list[Node] = []
        self.inputs: dict[Value, int] = {}
        self.results: list[weakref.ref[Value]] = []
        self.guards: list[Guard] = []
        self.writes: list[Write] = []
        self.input_bytes = self.result_bytes = 0
        self.room = FIRST_ROOM  # the number of nodes at which the recorder next looks at the graph's size
        self.ahead: Any = None  # the first steps of its run, if they have been launched on a guess
        self.ahead_room: float = FIRST_ROOM  # the number of nodes at which the next ones may be
        self.next_look: float = FIRST_ROOM  # the smaller of the two
        self.beginning: Any = None  # what the guess goes by
        self.anchor: Kernel | None = None
        self.compiled = False  # whether it has run so
        self.compiling = False  # whether it runs as before while XLA compiles it
        self.rejected = False  # whether XLA gave no program for its structure that can be used
        self.updates = False  # whether it is an optimizer's step
        self.follows_compiled = False  # whether it is the update for gradients that were computed so
        self.follows_compiling = False  # whether it is a lasting update for gradients that soon will be
        self.trains = False  # whether it is any part of a training step
        self.in_short_step = False
        self.step_bytes = 0  # of the inputs and results of its training step's heavy graphs so far, but for the update
        self.busy = False  # while it takes a node or runs. Only a signal handler or a finalizer can find it so.
        self.input_room = _FIRST_INPUT_ROOM  # the size of the inputs at which the recorder next looks at them
        self.result_room: float = _FIRST_INPUT_ROOM  # and that of the results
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
            value = _new(Value)  # calling the class takes twice as long
            value.spec, value.data, value.graph = spec, None, self
            value.slot = len(results)
            results.append(_ref(value))
            outputs.append(value)
        for check, line in checks:
            self.guards.append(Guard(first, check, line))
        self.result_bytes += kernel.nbytes
        self.nodes.append((kernel, tuple(slots), first))  # last, so that an interrupt leaves no half-made node
        return outputs

    def cost(self) -> int:
        """The estimated time to interpret it."""
        return sum(map(_cost_of, map(_kernel_of, self.nodes)))

    def is_fine(self) -> bool:
        """Whether most of its work lies in many kernels that are too small to share among threads."""
        each = list(map(_cost_of, map(_kernel_of, self.nodes)))
        return len(each) >= costs.MANY_NODES and 4 * sum(filter(costs.SHARED.__le__, each)) <= sum(each)

    def is_heavy(self) -> bool:
        """Whether its kernels take so long that little is gained by running them while the next calls are recorded."""
        return self.cost() > costs.HIDDEN * len(self.nodes)

    def is_tiny(self) -> bool:
        """Whether interpreting the graph costs less than a launch, so that it is never compiled."""
        return self.room == FIRST_ROOM and self.cost() <= costs.LAUNCH

    def seal(self) -> None:
        """Let go of the input values, keeping their arrays, so that it shows which of them nobody else holds."""
        if not self.sealed:
            self.arrays = list(map(_data_of, self.inputs))
            self.sources = list(map(_ref, self.inputs))
            self.sealed = True
        self.inputs = {}

    def snapshot(self) -> Graph:
        """A sealed graph with the nodes that are complete, which can run while this one is busy."""
        twin = copy.copy(self)
        twin.nodes = list(self.nodes)
        twin.seal()
        return twin

    def abandoned_bytes(self) -> int:
        """The size of the inputs that only this graph keeps alive."""
        return sum(value.spec.nbytes for value in references.unshared(self.inputs))

    def alive(self) -> dict[int, Value]:
        """The pending results that somebody still holds, by slot."""
        return {value.slot: value for value in filter(None, map(operator.call, self.results)) if value.graph is self}

    def structure(self) -> tuple[Any, ...]:
        """Equal for graphs that do the same work on other numbers."""
        return tuple(self.nodes), tuple((guard.slot, guard.check.kernel) for guard in self.guards)

    def needed(self, slots: Collection[int]) -> list[tuple[Node, list[int]]]:
        """The nodes that `slots` and the guards depend on, each with the slots that it is the last to use."""
        wanted, kept = set(slots), []
        guarded = {guard.slot for guard in self.guards}
        for node in reversed(self.nodes):
            kernel, reads, first = node
            count = len(kernel.outputs)
            unused = ([] if count == 1 and first in wanted
                      else [slot for slot in range(first, first + count) if slot not in wanted])
            if len(unused) < count or first in guarded:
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

    def fail(self, error: Exception) -> None:
        """Have every result raise this error when it is read."""
        alive = self.alive()
        hand_out(alive, dict.fromkeys(alive, Failure(error)))
        self.release()

    def release(self) -> None:
        """Drop everything, once the results have been handed out."""
        self.ahead = None
        self.nodes, self.results, self.guards, self.writes, self.arrays, self.sources = [], [], [], [], [], []


def hand_out(alive: dict[int, Value], arrays: dict[int, Any]) -> None:
    """Make values concrete, or failed."""
    for slot, value in alive.items():
        array = arrays.get(slot)
        if isinstance(array, Failure):
            value.graph, value.data = array, None
        else:
            value.data = array
            value.graph = None
