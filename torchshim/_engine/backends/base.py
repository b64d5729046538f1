"""What the runtime asks of a device."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from torchshim._engine.backends import interpreter
from torchshim._engine.backends.xla.clients import sharding_on
from torchshim._engine.backends.xla.compilation import Target
from torchshim._engine.backends.xla.executable import Executable, Request
from torchshim._engine.ir.graph import Graph
from torchshim._engine.ir.kernels import Kernel
from torchshim._engine.ir.padded import Padded, resized_on_host
from torchshim._engine.ir.values import Shape, Spec, Value, on_host, spec_of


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


class Pace:
    """When the programs of one schedule may be launched. At most two graphs are unfinished."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def begin(self) -> bool:
        """Wait until a run is in order. False leaves it to the cold path."""
        self.backend.wait(1)
        return True

    def before(self, launches: Sequence[Any]) -> None:
        """Wait until the next launch of a run is in order, after these."""

    def end(self) -> None:
        """Called once the results have been handed out."""


class _Alarms(list[Any]):
    def block_until_ready(self) -> None:
        """Wait for the launches that gave them."""
        for alarm in self:
            alarm.block_until_ready()


class Backend:
    """One device: its cold executor, its compiler, its estimates and limits, and its queue of launches."""

    provisional: ClassVar[bool]  # whether a launch's results are handed out before its checks are known to have passed
    saves_launches: ClassVar[bool] = False  # whether a launch costs more than a larger graph does
    fewest_sightings: ClassVar[int] = 1  # of a graph, before it is compiled
    verifiable: ClassVar[bool] = True  # whether the cold path can judge a program
    cold_compiles: ClassVar[bool] = False  # whether the cold path has to compile for each new size
    members_before_padding: ClassVar[int] = 4  # the sizes in which a graph must have come lately
    free_padding: ClassVar[int] = 0  # work on padding that is too little to count

    def __init__(self, name: str) -> None:
        self.name = name
        self._in_flight: collections.deque[Any] = collections.deque()  # for each unfinished graph, oldest first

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

    def target_for(self, graph: Graph) -> Target:
        """What to compile this graph for."""
        del graph
        return self.target()

    def packable(self, graph: Graph, inputs: dict[int, Spec]) -> list[int]:
        """The inputs of a program that are passed together."""
        del graph
        return [slot for slot, spec in inputs.items() if not spec.shape and on_host(spec.device)]

    def cold_cost(self, kernels: Sequence[Kernel]) -> int:
        """The estimated time to run these one by one."""
        raise NotImplementedError

    def compiled_cost(self, kernel: Kernel) -> float:
        """The estimated time of a kernel within a program."""
        raise NotImplementedError

    def interpret(self, graph: Graph, slots: Collection[int], assisted: bool = False,
                  around: Callable[[interpreter.Call], interpreter.Call] = lambda call: call) -> interpreter.Outcome:
        """Compute `slots` kernel by kernel, each through `around`. With `assisted`, any faster means may be used."""
        raise NotImplementedError

    def compile(self, request: Request, target: Target, persist: bool) -> Executable:
        """Start on a program. With `persist`, it may come from the disk cache and go there."""
        raise NotImplementedError

    def pace(self, programs: Sequence[Executable], result_bytes: int) -> Pace:
        """The pace for launching programs in this order, whose results take at most so much at a time."""
        del programs, result_bytes
        return Pace(self)

    def strangers(self, arrays: Sequence[Any], target: Target) -> Collection[int]:
        """The places of the arrays that reach a program only through NumPy."""
        del arrays, target
        return ()

    def copy(self, array: Any, target: Target) -> Any:
        """A copy that a program may overwrite."""
        return jax.device_put(array, sharding_on(target.device), may_alias=False)

    def adopt(self, value: Value, target: Target) -> Any:
        """Move a value's array from NumPy to the device for good, and give it."""
        with jax.enable_x64(True):
            value.data = jax.device_put(value.data, sharding_on(target.device))
        return value.data

    def resized(self, array: Any, spec: Spec, shape: Shape) -> Any:
        """An array of the dtype and the device of `spec`, cut off or filled up at the end of each axis."""
        del spec
        return resized_on_host(array, shape)

    def exact(self, array: Any) -> Any:
        """An array without the padding that it may have."""
        if array.__class__ is not Padded:
            return array
        return self.resized(array.array, spec_of(array.shape, array.dtype, self.name), array.shape)

    def download(self, array: Any) -> np.ndarray:
        """An array of this device, on the host."""
        return np.asarray(array)

    def compute(self, function: Callable[..., Any], *arrays: Any) -> Any:
        """`function(xp, *arrays)` where the arrays lie, with `numpy` or `jax.numpy` for `xp`."""
        raise NotImplementedError

    def to_jax(self, array: Any) -> Any:
        """An array as one that the user's own JAX can take."""
        raise NotImplementedError

    def trace_of(self, results: Sequence[Any]) -> Any:
        """What tells when a launch has finished. Its last result is never donated."""
        return results[-1]

    def launched(self, traces: Sequence[Any]) -> None:
        """Note the launches of a graph."""
        self._in_flight.append(traces[0] if len(traces) == 1 else _Alarms(traces))

    def wait(self, unfinished: int = 0) -> None:
        """Return once everything that was launched has finished, but for this many of the latest graphs."""
        while len(self._in_flight) > unfinished:
            try:
                self._in_flight.popleft().block_until_ready()
            except IndexError:  # another thread was faster
                return
