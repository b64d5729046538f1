"""The executor for hot graphs: the whole graph as one XLA program."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps this in enum conversions that cost 10 us a step
import collections
import functools
import sys
import threading
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine import allocator, costs, disk_cache, fusion, lowering
from torchshim._engine.devices import foreign, inline_device, jax_device, on_host, sharding_on, solo_device
from torchshim._engine.graph import Graph
from torchshim._engine.kernels import Kernel
from torchshim._engine.program import jax_settings
from torchshim._engine.values import NUMBER, Spec, as_host

_OPTIONS = {"xla_allow_excess_precision": False}
_CPU_OPTIONS = {
    # XLA's default adds convolutions, whose gradients that library computes three times slower.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_REDUCE",
    "xla_cpu_enable_fast_min_max": False,
    "xla_cpu_prefer_vector_width": 256,  # at 512 bits XLA's arctangent returns garbage
    # Otherwise a donated weight is copied, in case its update should run before its last reader.
    "xla_cpu_copy_insertion_use_region_analysis": True,
}
# A large scratch space seldom fits a free block until the heap has settled, which takes the first few launches.
_LARGE_SCRATCH = 64 << 20
_SETTLING_LAUNCHES = 3
_FEW_SCALARS = 8


# The last output of each launch that nobody has waited for yet, oldest first.
_in_flight: collections.deque[Any] = collections.deque()


def wait(unfinished: int = 0) -> None:
    """Return once XLA has finished everything that was launched, but for this many of the latest launches."""
    while len(_in_flight) > unfinished:
        try:
            _in_flight.popleft().block_until_ready()
        except IndexError:  # another thread was faster
            return


class Executable:
    """A compiled graph. It serves any graph of the same structure that wants a subset of `outputs`."""

    def __init__(self, graph: Graph, slots: Collection[int], persist: bool) -> None:
        nodes = [node for node, _ in graph.needed(slots)]
        specs: dict[int, Spec] = {}
        for kernel, reads, first in nodes:
            specs.update(zip(reads, kernel.inputs))
            specs.update(enumerate(kernel.outputs, first))
        used = sorted(~slot for slot in specs if slot < 0)
        self.packs = _packs(graph, {index: specs[~index] for index in used})
        packed = {index for pack in self.packs.values() for index in pack}
        # A failed guard is handled by interpreting the graph, which needs the inputs intact.
        heirs = {} if graph.guards else _heirs(graph, slots, set(used) - packed)
        # JAX pairs donated inputs with outputs of their shape in order, so both lists start with the pairs.
        self.donated = list(heirs)
        self.kept = [index for index in used if index not in packed and index not in heirs]
        self.outputs = [*heirs.values(), *sorted(set(slots).difference(heirs.values()))]
        self.serves = frozenset(self.outputs)
        self.operations = len(nodes)
        self.device = _device_for(graph)
        self.compiled, self.from_disk = self._compile(graph, nodes, specs, persist)
        scratch = getattr(self.compiled.memory_analysis(), "temp_size_in_bytes", 0) if on_host(graph.device) else 0
        self.settling = _SETTLING_LAUNCHES if scratch >= _LARGE_SCRATCH else 0
        # Running ahead of a large graph gains little on the CPU, and holds its memory together with the next one's.
        self.awaited = on_host(graph.device) and scratch + sum(
            specs[slot].nbytes for slot in self.outputs) >= _LARGE_SCRATCH

    def _compile(self, graph: Graph, nodes: Sequence[Any], specs: dict[int, Spec], persist: bool) -> tuple[Any, bool]:
        guards, cpu = graph.guards_by_slot(), self.device.platform == "cpu"
        stored = fusion.worth_storing(nodes, self.outputs) if cpu else ()

        def step(*arguments: Any) -> list[Any]:
            env = {~index: array for index, array in zip([*self.donated, *self.kept], arguments)}
            for pack, array in zip(self.packs.values(), arguments[len(env):]):
                env.update((~index, jax.lax.index_in_dim(array, place, keepdims=False))
                           for place, index in enumerate(pack))
            alarms = []
            for kernel, reads, first in nodes:
                for guard in guards.get(first, ()):
                    operands = [env[reads[index]] for index in guard.check.reads]
                    alarms.append(jnp.any(lowering.plain(lowering.emit(guard.check.kernel.program, operands, cpu)[0])))
                for slot, item in enumerate(lowering.emit(kernel.program, [env[slot] for slot in reads], cpu), first):
                    env[slot] = lowering.stored(item) if slot in stored else item
            results = [lowering.plain(env[slot]) for slot in self.outputs]
            return [*results, functools.reduce(jnp.logical_or, alarms, jnp.asarray(False))]

        shapes = [(specs[~index].shape, specs[~index].dtype) for index in (*self.donated, *self.kept)]
        shapes += [((len(pack),), dtype) for dtype, pack in self.packs.items()]
        sharding = sharding_on(self.device)
        with jax_settings(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some donated buffers were not usable")
            jitted = jax.jit(step, donate_argnums=tuple(range(len(self.donated))), out_shardings=sharding)
            lowered = jitted.lower(*(jax.ShapeDtypeStruct(*shape, sharding=sharding) for shape in shapes))
            usual = jax_device(graph.device)
            options = _options(usual)
            if persist:
                return disk_cache.load_or_compile(lowered, options, self.device, self.device is not usual)
            return lowered.compile(options), False

    def arguments(self, graph: Graph) -> list[Any]:
        """The graph's inputs in the form that the program takes."""
        arrays, sources, arguments = graph.arrays, graph.sources, []
        strangers = foreign(arrays, self.device)
        for index in strangers:
            arrays[index] = np.asarray(arrays[index])
        for index in self.donated:
            # Two references: the list's and the argument's.
            free = sources[index]() is None and sys.getrefcount(arrays[index]) == 2
            if free and not isinstance(arrays[index], np.ndarray):
                arguments.append(arrays[index])
            else:
                arguments.append(jax.device_put(arrays[index], self.device, may_alias=False))
        for index in self.kept:
            array = arrays[index]
            if isinstance(array, np.ndarray) and index not in strangers:
                value = sources[index]()
                if value is not None and value.slot != _SENT_ONCE:
                    value.slot = _SENT_ONCE
                elif value is not None:  # it keeps coming back, like a frozen weight: move it for good
                    array = value.data = jax.device_put(array, self.device)
            arguments.append(array)
        for dtype, pack in self.packs.items():
            arguments.append(np.array(list(map(as_host, map(arrays.__getitem__, pack))), dtype))
        return arguments

    def launch(self, graph: Graph) -> dict[int, Any] | None:
        """Start the program. Returns the arrays by slot, or None if a guard failed."""
        if self.settling:
            self.settling -= 1
            allocator.return_freed_memory()
        with jax.enable_x64(True):
            results = self.compiled(*self.arguments(graph))
        _in_flight.append(results[-1])
        if graph.guards and np.asarray(results[-1]):
            return None
        return dict(zip(self.outputs, results))


_SENT_ONCE = -1  # kept in the `slot` of a concrete value, which has no other use


def _device_for(graph: Graph) -> Any:
    """Where a graph runs. Handing parts of a short step from thread to thread takes longer than computing them."""
    short = graph.in_short_step and graph.cost() <= costs.SHORT_GRAPH and not foreign(graph.arrays, solo_device())
    return solo_device() if short else jax_device(graph.device)


def _packs(graph: Graph, inputs: dict[int, Spec]) -> dict[np.dtype, list[int]]:
    """The scalar inputs that are passed together, by dtype."""
    scalars = [index for index, spec in inputs.items() if not spec.shape and on_host(spec.device)]
    tensors = [index for index in scalars if inputs[index].device != NUMBER]
    # Packing a result of a short step's forward pass would wait for that pass.
    apart = tensors if graph.in_short_step and len(tensors) <= _FEW_SCALARS else ()
    packs: dict[np.dtype, list[int]] = {}
    for index in scalars:
        if index not in apart:
            packs.setdefault(inputs[index].dtype, []).append(index)
    return packs


def _heirs(graph: Graph, slots: Collection[int], candidates: Collection[int]) -> dict[int, int]:
    """Inputs that nobody holds any more, each with the result that took its place."""
    origins: dict[int, int] = {}
    for _, previous, slot in graph.writes:
        if isinstance(previous, int):
            origins[slot] = origins.get(previous, previous)
    return {~origin: slot for slot, origin in origins.items()
            if slot in slots and ~origin in candidates and graph.sources[~origin]() is None}


@functools.cache
def _options(device: Any) -> dict[str, Any]:
    """Our compiler options, less those that this version of XLA does not know."""
    wanted = {**_OPTIONS, **(_CPU_OPTIONS if device.platform == "cpu" else {})}
    probe = jax.jit(lambda: 0, out_shardings=jax.sharding.SingleDeviceSharding(device)).lower()

    def accepted(options: dict[str, Any]) -> bool:
        try:
            probe.compile(options)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return wanted if accepted(wanted) else {name: item for name, item in wanted.items() if accepted({name: item})}


@functools.lru_cache(maxsize=4096)
def _jitted(kernel: Kernel) -> Any:
    # On the host it runs between calls of NumPy, whose threads still spin on the other cores.
    device = inline_device() if on_host(kernel.device) else jax_device(kernel.device)

    def function(*arrays: Any) -> list[Any]:
        return [lowering.plain(item) for item in lowering.emit(kernel.program, arrays, device.platform == "cpu")]

    return jax.jit(function, out_shardings=sharding_on(device), compiler_options=_options(jax_device(kernel.device)))


def run_kernel(kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
    """Run one kernel through XLA."""
    pairs = zip(kernel.inputs, arguments)
    with jax_settings():
        return _jitted(kernel)(*(np.asarray(array) if on_host(spec.device) else array for spec, array in pairs))


class Uninterrupted:
    """Holds back Ctrl-C while donated inputs are gone and their successors are not yet handed out."""

    def __init__(self) -> None:
        self.handler = _signal.getsignal(_signal.SIGINT)
        self.holds = callable(self.handler) and threading.get_ident() == threading.main_thread().ident
        self.caught: list[Any] = []

    def __enter__(self) -> None:
        if self.holds:
            caught = self.caught
            _signal.signal(_signal.SIGINT, lambda *details: caught.append(details))

    def __exit__(self, *_: Any) -> None:
        if self.holds:
            _signal.signal(_signal.SIGINT, self.handler)
            if self.caught:
                self.handler(*self.caught[0])
