"""A part of a capture as a routine."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Collection, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from torchshim._engine.backends import numpy_rules
from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.bridge.routines import Routine, Settings
from torchshim._engine.ir.graph import Node
from torchshim._engine.ir.kernels import Function
from torchshim._engine.ir.program import Equation, Program, splice, trace
from torchshim._engine.ir.values import Value
from torchshim._engine.transforms.capture import Capture
from torchshim._engine.transforms.vmap import Axes, over_levels


def emitted(program: Program, lowering: Lowering, axes: Axes, operands: Sequence[Any]) -> Function:
    """A program as a JAX function. It is mapped first, so that the lowering sees the real shapes."""
    if axes:
        example = program
        program = trace(over_levels(lambda *arrays: example.evaluate(arrays), axes), operands)
    return lambda *arrays: lowering.emit(program, arrays)


def unrepeated(array: np.ndarray) -> np.ndarray:
    """An array with its broadcast axes cut down to one element."""
    return array[(*(slice(None) if stride else slice(1) for stride in array.strides), ...)]


class Captured(Routine):  # pylint: disable=abstract-method  # the tape, in a higher layer, knows the derivatives
    """The calls that lead from some values of a capture to others."""

    def __init__(self, capture: Capture, settings: Settings, operands: Sequence[Value],
                 results: Sequence[Value]) -> None:
        self.capture, self.settings, self.results = capture, settings, [value.spec for value in results]
        self._inputs, self._outputs = list(map(capture.slot_of, operands)), list(map(capture.slot_of, results))
        self._nodes: list[Node] = capture.nodes_for(self._outputs, set(self._inputs))

    def read_by(self, later: Sequence[Value]) -> list[Value]:
        """The intermediate results that are worth keeping for some later ones. All can be arrays of the user's JAX."""
        capture = self.capture
        made = {slot for kernel, _, first in self._nodes for slot, spec in enumerate(kernel.outputs, first)
                if capture.is_traced(capture.values[slot]) and (
                    self.settings.x64 or spec.dtype.itemsize < (16 if spec.dtype.kind == "c" else 8))}
        wanted = list(map(capture.slot_of, later))
        read = {slot for node in capture.nodes_for(wanted, {*made, *self._inputs}) for slot in node[1]}.union(wanted)
        return [capture.values[slot] for slot in sorted(made.intersection(read).difference(self._inputs))]

    def cost(self) -> int:
        """The estimated time to interpret it."""
        return sum(node[0].cost for node in self._nodes)

    def signature(self) -> Hashable:
        names: dict[int, Any] = {slot: place for place, slot in enumerate(self._inputs)}

        def name(slot: int) -> Any:
            if slot not in names:
                array = unrepeated(self.capture.constants[slot])
                names[slot] = self.capture.values[slot].spec, array.shape, hashlib.blake2b(array.tobytes()).digest()
            return names[slot]

        lines = []
        for kernel, reads, first in self._nodes:
            lines.append((kernel, *map(name, reads)))
            for place in range(len(kernel.outputs)):
                names.setdefault(first + place, (len(lines), place))
        specs = tuple(self.capture.values[slot].spec for slot in self._inputs)
        return self.settings, specs, tuple(lines), tuple(map(name, self._outputs))

    @functools.cached_property
    def program(self) -> Program:
        """Its primitives."""
        return self._flattened(())

    def lowered(self, lowering: Lowering, axes: Axes, operands: Sequence[Any]) -> Function:
        stored = () if axes else lowering.worth_storing(self._nodes, self._outputs)
        return emitted(_scalars_folded(self._flattened(stored)), lowering, axes, operands)

    def _flattened(self, stored: Collection[int]) -> Program:
        specs = [self.capture.values[slot].spec for slot in self._inputs]
        program = Program([jax.core.ShapedArray(spec.shape, spec.dtype) for spec in specs], {}, [])
        variables = {slot: var for var, slot in enumerate(self._inputs)}

        def variable(slot: int) -> int:
            if slot not in variables:
                variables[slot] = _constant(program, self.capture.constants[slot])
            return variables[slot]

        for kernel, reads, first in self._nodes:
            for slot, var in enumerate(splice(program, kernel.program, list(map(variable, reads))), first):
                if slot in stored:
                    var = _appended(program, lax.optimization_barrier_p, {"stored": True}, var, program.avals[var])
                variables.setdefault(slot, var)
        return program.cut(range(len(specs)), list(map(variable, self._outputs)))


def _appended(program: Program, primitive: Any, params: dict[str, Any], operand: int, aval: Any) -> int:
    program.equations.append(Equation(primitive, params, (operand,), (len(program.avals),)))
    program.avals.append(aval)
    return len(program.avals) - 1


def _constant(program: Program, array: np.ndarray) -> int:
    def broadcast(small: Any) -> list[Any]:
        return [lax.broadcast_in_dim(small, array.shape, range(array.ndim))]

    small, var = unrepeated(array), len(program.avals)
    program.avals.append(jax.core.ShapedArray(small.shape, small.dtype))
    program.constants[var] = small[()]
    return var if small.shape == array.shape else splice(program, trace(broadcast, [small]), [var])[0]


def _scalars_folded(program: Program) -> Program:
    """The program with its arithmetic on offsets and Python's numbers done, so that no device needs 64 bits for it."""
    constants, kept = dict(program.constants), []
    for equation in program.equations:
        if numpy_rules.is_pointwise(equation) and equation.inputs and not equation.primitive.multiple_results and all(
                var in constants and not program.avals[var].shape for var in equation.inputs):
            with np.errstate(all="ignore"), jax.core.eval_context():
                result = numpy_rules.function_for(equation, program.avals)(*map(constants.get, equation.inputs))
            constants[equation.outputs[0]] = np.asarray(result, program.avals[equation.outputs[0]].dtype)[()]
        else:
            kept.append(equation)
    return Program(program.avals, constants, kept).cut(program.inputs, program.outputs)
