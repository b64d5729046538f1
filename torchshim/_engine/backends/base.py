"""What the runtime asks of a device."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

from torchshim._engine.backends import interpreter
from torchshim._engine.backends.xla.compilation import Target
from torchshim._engine.backends.xla.executable import Executable
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import Kernel


class Limits(NamedTuple):
    """Past one of these a graph is cut at its next anchor, and past twice as much wherever it stands."""

    nodes: int
    step_nodes: int  # within a training step
    input_bytes: float
    result_bytes: float
    abandoned_bytes: int  # of inputs that nobody else holds, such as the batches of a loop that reads nothing


class Properties(NamedTuple):
    """A description of a device. Only an NVIDIA GPU has a capability other than 0.0."""

    name: str
    major: int
    minor: int
    total_memory: int
    multi_processor_count: int


class Backend:
    """One device: its cold executor, its compiler, its estimates and limits, and its queue of launches."""

    provisional: ClassVar[bool]  # whether a launch's results are handed out before its checks are known to have passed
    saves_launches: ClassVar[bool] = False  # whether a launch costs more than a larger graph does
    fewest_sightings: ClassVar[int] = 1  # of a graph, before it is compiled
    verifiable: ClassVar[bool] = True  # whether the cold path can judge a program

    def __init__(self, name: str) -> None:
        self.name = name
        self._in_flight: collections.deque[Any] = collections.deque()  # for each unfinished launch, oldest first

    @property
    def device(self) -> Any:
        """JAX's device. This starts JAX."""
        raise NotImplementedError

    @property
    def limits(self) -> Limits:
        """How large a graph may grow."""
        raise NotImplementedError

    def update_bytes(self, parameter_bytes: int) -> int:
        """How much an optimizer's step may write in one graph, which holds old and new values until it is compiled."""
        raise NotImplementedError

    def target(self) -> Target:
        """What to compile for, under the switches in force."""
        raise NotImplementedError

    def cold_cost(self, kernels: Sequence[Kernel]) -> int:
        """The estimated time to run these one by one."""
        raise NotImplementedError

    def interpret(self, graph: Graph, slots: Collection[int], assisted: bool = False,
                  around: Callable[[interpreter.Call], interpreter.Call] = lambda call: call) -> interpreter.Outcome:
        """Compute `slots` kernel by kernel, each through `around`. With `assisted`, any faster means may be used."""
        raise NotImplementedError

    def compile(self, graph: Graph, slots: Collection[int], persist: bool, provisional: bool) -> Executable:
        """The graph as one program. With `persist`, it may come from the disk cache and go there."""
        raise NotImplementedError

    def compiling(self) -> contextlib.AbstractContextManager[Any]:
        """A context for the compilation of a graph that has turned hot."""
        return contextlib.nullcontext()

    def compute(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """`function(xp, *arrays)` where the arrays lie, with `numpy` or `jax.numpy` for `xp`."""
        raise NotImplementedError

    def to_jax(self, array: Any) -> Any:
        """An array as one that the user's own JAX can take."""
        raise NotImplementedError

    def launched(self, results: Sequence[Any]) -> None:
        """Note a program that has been started. Its last result is never donated."""
        self._in_flight.append(results[-1])

    def wait(self, unfinished: int = 0) -> None:
        """Return once everything that was launched has finished, but for this many of the latest launches."""
        while len(self._in_flight) > unfinished:
            try:
                self._in_flight.popleft().block_until_ready()
            except IndexError:  # another thread was faster
                return
