"""The executor for hot graphs: the whole graph as one XLA program."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine.backends.cpu import allocator, fusion
from torchshim._engine.backends.devices import compute_device, foreign, on_host, solo_device
from torchshim._engine.backends.xla import compilation, lowering
from torchshim._engine.ir import costs, references
from torchshim._engine.ir.graph import Graph, Node
from torchshim._engine.ir.program import Equation, Program, splice
from torchshim._engine.ir.values import NUMBER, Spec, as_host, is_index_sized, is_subnormal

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
        self.job = self._compile(graph, nodes, specs, persist)
        self.compiled = self.job.compiled
        self.tried = False  # whether it has run, and stood the check
        scratch = getattr(self.compiled.memory_analysis(), "temp_size_in_bytes", 0) if on_host(graph.device) else 0
        self.settling = _SETTLING_LAUNCHES if scratch >= _LARGE_SCRATCH else 0
        self.room = scratch + sum(specs[slot].nbytes for slot in self.outputs[len(heirs):])
        # Running ahead of a large graph gains little on the CPU, and holds its memory together with the next one's.
        self.awaited = on_host(graph.device) and scratch + sum(
            specs[slot].nbytes for slot in self.outputs) >= _LARGE_SCRATCH
        if on_host(graph.device):
            allocator.keep(scratch, self.room)

    def _compile(self, graph: Graph, nodes: Sequence[Any], specs: dict[int, Spec], persist: bool) -> compilation.Job:
        apart = [*self.donated, *self.kept]
        inputs = {~index: specs[~index] for index in itertools.chain(apart, *self.packs.values())}
        signature = [(specs[~index].shape, specs[~index].dtype) for index in apart]
        signature += [((len(pack),), dtype) for dtype, pack in self.packs.items()]
        target = lowering.target_for(self.device)
        program = _flattened(graph, nodes, inputs, self.outputs, target)

        def step(*arguments: Any) -> list[Any]:
            scalars = [jax.lax.index_in_dim(array, place, keepdims=False)
                       for array in arguments[len(apart):] for place in range(len(array))]
            results = list(map(lowering.plain, lowering.emit(program, [*arguments[:len(apart)], *scalars], target)))
            alarms = map(jnp.any, results[len(self.outputs):])
            return [*results[:len(self.outputs)], functools.reduce(jnp.logical_or, alarms, jnp.asarray(False))]

        return compilation.finish(compilation.Job(step, signature, self.device, persist, len(self.donated)))

    def prepare(self, graph: Graph) -> list[np.ndarray] | None:
        """The packed scalars for a launch, or None if this run must be left to the interpreter."""
        wait(0 if self.awaited else 1)
        if self.settling:
            self.settling -= 1
            allocator.return_freed_memory()
        if self.awaited:
            try:  # XLA would find out only after it has taken the donated inputs
                np.empty(self.room, np.uint8)
            except MemoryError:
                return None
        packed = self._packed(graph)
        flushed = self.device.platform == "cpu" and any(
            any(map(is_subnormal, set(pack.tolist()))) for pack in packed if pack.dtype.kind in "fc")
        return None if flushed else packed

    def _packed(self, graph: Graph) -> list[np.ndarray]:
        return [np.array(list(map(as_host, map(graph.arrays.__getitem__, pack))), dtype)
                for dtype, pack in self.packs.items()]

    def _arrays(self, graph: Graph) -> list[Any]:
        """The inputs that are not packed. The first run is given copies to overwrite."""
        arrays, sources, arguments = graph.arrays, graph.sources, []
        strangers = foreign(arrays, self.device)
        for index in strangers:
            arrays[index] = np.asarray(arrays[index])
        for index in self.donated:
            free = self.tried and sources[index]() is None and not references.item_is_shared(arrays, index)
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
                elif value is not None and (on_host(graph.device) or not is_index_sized(value.spec)):
                    # It keeps coming back, like a frozen weight: move it for good.
                    array = value.data = jax.device_put(array, self.device)
            arguments.append(array)
        return arguments

    def launch(self, graph: Graph, packed: Sequence[Any]) -> dict[int, Any] | None:
        """Start the program on what `prepare` gave. Returns the arrays by slot, or None if a guard failed."""
        with jax.enable_x64(True):
            results = self.compiled(*self._arrays(graph), *packed)
        if not self.tried:
            jax.block_until_ready(results)  # so that a lack of memory shows while the inputs are intact
        _in_flight.append(results[-1])
        if graph.guards and np.asarray(results[-1]):
            return None
        return dict(zip(self.outputs, results))


_SENT_ONCE = -1  # kept in the `slot` of a concrete value, which has no other use


def _flattened(graph: Graph, nodes: Sequence[Node], inputs: dict[int, Spec], outputs: Sequence[int],
               target: lowering.Target) -> Program:
    """The nodes as one program. After the outputs, it gives each guard's mask of bad elements."""
    program = Program([jax.core.ShapedArray(spec.shape, spec.dtype) for spec in inputs.values()], {}, [])
    variables, guards, masks = {slot: var for var, slot in enumerate(inputs)}, graph.guards_by_slot(), []
    stored = fusion.worth_storing(nodes, outputs) if target.cpu else ()
    for kernel, reads, first in nodes:
        operands = [variables[slot] for slot in reads]
        for _, check, _ in guards.get(first, ()):
            masks.append(splice(program, check.kernel.program, [operands[index] for index in check.reads])[0])
        for slot, var in enumerate(splice(program, kernel.program, operands), first):
            if slot in stored:
                program.equations.append(Equation(jax.lax.optimization_barrier_p, {"stored": True}, (var,),
                                                  (len(program.avals),)))
                program.avals.append(program.avals[var])
            variables[slot] = len(program.avals) - 1 if slot in stored else var
    return program.cut(range(len(inputs)), [*map(variables.__getitem__, outputs), *masks])


def _device_for(graph: Graph) -> Any:
    """Where a graph runs. Handing parts of a short step from thread to thread takes longer than computing them."""
    short = graph.in_short_step and graph.cost() <= costs.SHORT_GRAPH and not foreign(graph.arrays, solo_device())
    return solo_device() if short else compute_device(graph.device)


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
