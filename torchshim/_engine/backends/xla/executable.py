"""A whole graph as one XLA program: which inputs it packs and overwrites, and how it is launched."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from torchshim._engine.backends.xla import compilation
from torchshim._engine.backends.xla.scalars import split
from torchshim._engine.ir.graph import Graph, Node
from torchshim._engine.ir.program import Equation, Program, splice
from torchshim._engine.ir.references import item_is_shared
from torchshim._engine.ir.values import Spec, Value, as_host, on_host

_SENT_ONCE = -1  # kept in the `slot` of a concrete value, which has no other use


class Launch(NamedTuple):
    """The results of a program by slot, and whether one of its guards has failed. Neither need be ready."""

    results: dict[int, Any]
    alarm: Any


class Executable:
    """A compiled graph. It serves any graph of the same structure that wants a subset of `outputs`.

    A `provisional` one takes the alarm of the launch before it, and leaves its donated inputs as they were if that one
    or its own rings. Any other donates nothing if it has guards. Either way a failure loses no input.
    """

    def __init__(self, backend: Any, graph: Graph, slots: Collection[int], persist: bool, provisional: bool) -> None:
        self.backend, self.provisional = backend, provisional
        nodes = [node for node, _ in graph.needed(slots)]
        self.specs: dict[int, Spec] = {}
        for kernel, reads, first in nodes:
            self.specs.update(zip(reads, kernel.inputs))
            self.specs.update(enumerate(kernel.outputs, first))
        used = sorted(~slot for slot in self.specs if slot < 0)
        scalars = self._scalars(graph, used)
        arrays = set(used).difference(scalars)
        # JAX pairs donated inputs with outputs of their shape in order, so both lists start with the pairs.
        self.donated = {} if graph.guards and not provisional else _successors(graph, slots, arrays)
        self.kept = sorted(arrays.difference(self.donated))
        self.outputs = [*self.donated.values(), *sorted(set(slots).difference(self.donated.values()))]
        self.serves = frozenset(self.outputs)
        self.operations = len(nodes)
        self.tried = False  # whether it has run, and stood the check
        self.target = self._target(graph)
        apart = [*self.donated, *self.kept]
        program = _flattened(graph, nodes, {~index: self.specs[~index] for index in (*apart, *scalars)}, self.outputs,
                             self.target.lowering.worth_storing(nodes, self.outputs))
        self.scalars, (program, self.packer) = scalars, split(program, len(scalars))
        signature = [(self.specs[~index].shape, self.specs[~index].dtype) for index in apart]
        signature += self.packer.signature + [((), np.dtype(bool))] * provisional
        self.job = self._compile(functools.partial(self._step, program), signature, persist)

    def _scalars(self, graph: Graph, used: Sequence[int]) -> list[int]:
        """The inputs that are passed together."""
        del graph
        return [index for index in used if not self.specs[~index].shape and on_host(self.specs[~index].device)]

    def _target(self, graph: Graph) -> compilation.Target:
        del graph
        return self.backend.target()

    def _compile(self, step: Any, signature: compilation.Signature, persist: bool) -> Any:
        return compilation.finish(compilation.Job(step, signature, self.target, persist, len(self.donated)))

    def _step(self, program: Program, *arguments: Any) -> list[Any]:
        count = len(self.donated) + len(self.kept)
        scalars = [jax.lax.index_in_dim(array, place, keepdims=False)
                   for array in arguments[count:count + len(self.packer.signature)] for place in range(len(array))]
        results = self.target.lowering.emit(program, [*arguments[:count], *scalars])
        alarm = functools.reduce(jnp.logical_or, map(jnp.any, results[len(self.outputs):]),
                                 arguments[-1] if self.provisional else jnp.asarray(False))
        for place in range(len(self.donated) if self.provisional else 0):
            results[place] = jnp.where(alarm, arguments[place], results[place])
        return [*results[:len(self.outputs)], alarm]

    def prepare(self, graph: Graph) -> list[np.ndarray] | None:
        """Wait until a launch is in order, and give its packed scalars. None leaves this run to the cold path."""
        self.backend.wait(1)
        return self.packer.packed(list(map(as_host, map(graph.arrays.__getitem__, self.scalars))))

    def _arguments(self, graph: Graph, journaled: Mapping[int, int], stay: Collection[int] = ()) -> list[Any]:
        """The inputs that are not packed. The first run is given copies to overwrite. Those in `stay` are not moved."""
        arrays, sources, arguments = graph.arrays, graph.sources, []
        for index in self.donated:
            free = self.tried and sources[index]() is None and not item_is_shared(
                arrays, index, journaled.get(id(arrays[index]), 0))
            if free and not isinstance(arrays[index], np.ndarray):
                arguments.append(arrays[index])
            else:
                arguments.append(self._copy(arrays[index]))
        for index in self.kept:
            array = arrays[index]
            if isinstance(array, np.ndarray) and index not in stay and (value := sources[index]()) is not None:
                if value.slot != _SENT_ONCE:
                    value.slot = _SENT_ONCE
                else:  # it keeps coming back, like a frozen weight
                    array = self._adopt(value)
            arguments.append(array)
        return arguments

    def _copy(self, array: Any) -> Any:
        """A copy that the program may overwrite."""
        return jax.device_put(array, self.target.device, may_alias=False)

    def _adopt(self, value: Value) -> Any:
        """Move a value's array from NumPy to the device for good, and give it."""
        value.data = jax.device_put(value.data, self.target.device)
        return value.data

    def launch(self, graph: Graph, extra: Sequence[Any], journaled: Mapping[int, int]) -> Launch:
        """Start the program. `extra` is what `prepare` gave, and the last alarm if it is provisional.

        `journaled` counts, by their ids, the references to arrays that do not keep them from being donated.
        """
        with jax.enable_x64(True):
            results = self._call([*self._arguments(graph, journaled), *extra])
        self.backend.launched(results)
        if not self.tried:
            self.backend.wait()  # so that a lack of memory shows while the inputs are intact
        return Launch(dict(zip(self.outputs, results)), results[-1])

    def _call(self, arguments: list[Any]) -> Sequence[Any]:
        return self.job.compiled(*arguments)

    def finish(self) -> None:
        """Called once a launch's results have been handed out."""


def _flattened(graph: Graph, nodes: Sequence[Node], inputs: dict[int, Spec], outputs: Sequence[int],
               stored: Collection[int]) -> Program:
    """The nodes as one program. After the outputs, it gives each guard's mask of bad elements."""
    program = Program([jax.core.ShapedArray(spec.shape, spec.dtype) for spec in inputs.values()], {}, [])
    variables, guards, masks = {slot: var for var, slot in enumerate(inputs)}, graph.guards_by_slot(), []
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


def _successors(graph: Graph, slots: Collection[int], candidates: Collection[int]) -> dict[int, int]:
    """Inputs that nobody holds any more, each with the result that took its place."""
    origins: dict[int, int] = {}
    for _, previous, slot in graph.writes:
        if isinstance(previous, int):
            origins[slot] = origins.get(previous, previous)
    return {~origin: slot for slot, origin in origins.items()
            if slot in slots and ~origin in candidates and graph.sources[~origin]() is None}
