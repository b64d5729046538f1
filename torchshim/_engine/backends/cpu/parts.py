"""Running a large kernel of a cold graph in parts, which stay in the cache and go to all cores.

NumPy computes on one core. So the equations of a kernel are grouped into stages, each with an axis that passes through
all of it. The parts depend on sizes and on the number of threads, never on which thread is quicker.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from torchshim._engine.backends import numpy_rules
from torchshim._engine.backends.cpu import workers
from torchshim._engine.backends.cpu.passing import Passage, passages
from torchshim._engine.ir import costs
from torchshim._engine.ir.kernels import ElementwiseKernel, Function, Kernel, ProgramKernel
from torchshim._engine.ir.program import Equation, Program, inlined
from torchshim._engine.ir.symbolic import SizedKernel
from torchshim._ranks.cores import Blas

LEAST_COST = 3_000_000  # of a kernel for which it pays to look for stages
_PART = 1 << 17  # elements at the least; on fewer the threads mostly wait for Python's lock
_PASSES = 2  # over its results that a stage must be worth, since each part is copied into them
_SHARED_BY_BLAS = 1 << 22  # multiply-adds in one product
_UNEVEN = 1.25
_VIEWS = frozenset({"reshape", "squeeze", "transpose", "broadcast_in_dim"})


def _bounds(length: int, size: int, shared: int = 1) -> list[int]:
    """Where to cut an axis of arrays with up to `size` elements. Each part works anew on `shared` further ones."""
    count = max(1, min(length, size // _PART, max(2, size // shared)))
    count = 1 << count.bit_length() - 1
    return [length * number // count for number in range(count + 1)]


def _at(axis: int, start: int, end: int) -> tuple[slice, ...]:
    return *[slice(None)] * axis, slice(start, end)


def _whole_for(part: Any, axis: int, length: int) -> Any:
    """An array whose other axes lie as the part's do, so that channels stay last."""
    order = sorted(range(part.ndim), key=lambda own: (own != axis, -abs(part.strides[own])))
    return np.empty([length if own == axis else part.shape[own] for own in order],
                    part.dtype).transpose(np.argsort(order))


def _in_parts(compute: Callable[[int, int], Sequence[Any]], bounds: Sequence[int],
              axes: Sequence[int | None]) -> list[Any]:
    """The results of `compute` between each two bounds: joined along their axes, or added up where they have none."""
    wholes: list[Any] = []
    early: list[tuple[int, Sequence[Any]]] = []  # parts that were done before the first, which decides the layout

    def deliver(number: int, results: Sequence[Any]) -> None:
        for whole, axis, result in zip(wholes, axes, results):
            whole[number if axis is None else _at(axis, *bounds[number:number + 2])] = result

    def work(number: int) -> None:
        results = compute(*bounds[number:number + 2])
        if not number:
            wholes[:] = [np.empty((len(bounds) - 1, *part.shape), part.dtype) if axis is None
                         else _whole_for(part, axis, bounds[-1]) for axis, part in zip(axes, results)]
        if wholes:
            deliver(number, results)
        else:
            early.append((number, results))

    workers.share(work, len(bounds) - 1)
    for item in early:
        deliver(*item)
    return [np.add.reduce(whole, 0, np.float64).astype(whole.dtype) if axis is None else whole
            for axis, whole in zip(axes, wholes)]


class _Primitive(NamedTuple):
    """What stands in a program for a stage, or for any other function that is no rule."""

    name: str = "stage"
    multiple_results: bool = True


class _Stage:
    """Equations through which one axis passes. `made` has that axis in each result, or None for a sum over it."""

    def __init__(self, program: Program) -> None:
        self.program, self.length = program, 0
        self.steps: list[tuple[Equation, Passage]] = []
        self.made: dict[int, int | None] = {}

    def takes(self, equation: Equation) -> bool:
        """Add the equation if the axis passes through it too. One that needs nothing of the stage must be large."""
        avals = self.program.avals
        sizes = [math.prod(avals[var].shape) for var in (*equation.inputs, *equation.outputs)]
        if 0 in sizes or self.made.keys().isdisjoint(equation.inputs) and (
                equation.primitive.name in _VIEWS or max(sizes) < 2 * _PART):
            return False
        for passage in passages(equation, avals):
            pairs = list(zip(equation.inputs, passage.operands))
            length = next(avals[var].shape[axis] for var, axis in pairs if axis is not None)
            if length > 1 and self.length in (0, length) and all(
                    axis is not None and self.made[var] == axis for var, axis in pairs if var in self.made):
                self.length, self.made[equation.outputs[0]] = length, passage.result
                self.steps.append((equation, passage))
                return True
        return False

    def _part(self, length: int, sources: Sequence[tuple[int, int | None]], outputs: Sequence[int]) -> Program:
        """The stage for a part of this length. It takes each source with its axis, if it has one, cut."""
        places = {key: place for place, key in enumerate([*sources, *self.made.items()])}
        avals = [jax.core.ShapedArray([length if own == axis else size for own, size in enumerate(aval.shape)],
                                      aval.dtype) for var, axis in places for aval in (self.program.avals[var],)]
        equations = [equation._replace(inputs=tuple(map(places.__getitem__, zip(equation.inputs, passage.operands))),
                                       outputs=(places[equation.outputs[0], passage.result],))
                     for equation, passage in self.steps]
        return Program(avals, {}, equations, tuple(range(len(sources))),
                       tuple(places[var, self.made[var]] for var in outputs))

    def _needs_blas_threads(self, bounds: Sequence[int]) -> bool:
        """Whether it has products that BLAS would share among the cores more evenly than the parts do."""
        threads, avals = workers.count(), self.program.avals
        longest = math.ceil((len(bounds) - 1) / threads) * math.ceil(self.length / (len(bounds) - 1))
        return (longest * threads > _UNEVEN * self.length or threads > 1 and not Blas.rests) and any(
            equation.primitive.name == "conv_general_dilated" or equation.primitive.name == "dot_general"
            and _multiply_adds(equation, avals) >= _SHARED_BY_BLAS for equation, _ in self.steps)

    def closed(self, needed: Collection[int]) -> list[tuple[Equation, Function]]:
        """One equation that gives those results which are `needed`, or the stage's own where parts would not pay."""
        sources = list(dict.fromkeys(pair for equation, passage in self.steps
                                     for pair in zip(equation.inputs, passage.operands) if pair[0] not in self.made))
        outputs = [var for var in self.made if var in needed]
        sizes = {pair: math.prod(self.program.avals[pair[0]].shape) for pair in (*sources, *self.made.items())}
        bounds = _bounds(self.length, *(max((size for (_, axis), size in sizes.items() if (axis is None) == shared),
                                            default=1) for shared in (False, True)))
        if len(bounds) == 2 or self._needs_blas_threads(bounds) or costs.measure(self._part(
                self.length, sources, outputs))[2] < _PASSES * sum(sizes[var, self.made[var]] for var in outputs):
            return [(equation, numpy_rules.function_for(equation, self.program.avals)) for equation, _ in self.steps]
        functions = {length: numpy_rules.translate(self._part(length, sources, outputs))
                     for length in {end - start for start, end in itertools.pairwise(bounds)}}
        axes = [self.made[var] for var in outputs]

        def in_parts(*arrays: Any) -> list[Any]:
            with workers.one_blas_thread():
                return _in_parts(lambda start, end: functions[end - start](*(
                    array if axis is None else array[_at(axis, start, end)]
                    for array, (_, axis) in zip(arrays, sources))), bounds, axes)

        return [(Equation(_Primitive(), {}, tuple(var for var, _ in sources), tuple(outputs)), in_parts)]


def _multiply_adds(dot: Equation, avals: Sequence[Any]) -> int:
    """Those of one product in a batch."""
    (summed, _), (batch, _) = dot.params["dimension_numbers"]
    return math.prod((*avals[dot.outputs[0]].shape[len(batch):], *(avals[dot.inputs[0]].shape[own] for own in summed)))


def staged(program: Program, other: Callable[[Equation, Sequence[Any]], Function | None] = lambda *_: None) -> Function:
    """The NumPy form of a program without custom calls. `other` may give a function for an equation outside a stage."""
    lines: list[tuple[Equation, Function]] = []
    stage = _Stage(program)
    for place, equation in enumerate(program.equations):
        if stage.takes(equation):
            continue
        if not stage.made.keys().isdisjoint(equation.inputs):  # any other equation goes ahead of the stage
            lines += stage.closed({var for later in program.equations[place:] for var in later.inputs}.union(
                program.outputs))
            stage = _Stage(program)
            if stage.takes(equation):
                continue
        function = other(equation, program.avals)
        lines.append((equation, numpy_rules.function_for(equation, program.avals)) if function is None
                     else (equation._replace(primitive=_Primitive(multiple_results=False)), function))
    lines += stage.closed(program.outputs)
    functions = [function for _, function in lines]
    whole = Program(program.avals, program.constants, [line for line, _ in lines], program.inputs, program.outputs)
    return numpy_rules.binder(whole, list(program.constants), functions)(*program.constants.values(), *functions)


def _elementwise(kernel: ElementwiseKernel, arguments: Sequence[Any]) -> Sequence[Any]:
    shape = kernel.shape
    largest = max(arguments, key=lambda item: item.size, default=None)
    if largest is None or largest.shape != shape or kernel.primitives <= _PASSES:
        return kernel.run(*arguments)
    axis = max(range(len(shape)), key=lambda axis: (shape[axis] > 1, abs(largest.strides[axis])))
    bounds = _bounds(shape[axis], largest.size)
    if len(bounds) == 2:
        return kernel.run(*arguments)

    def compute(start: int, end: int) -> list[Any]:
        results = kernel.scalar.run(*(item[_at(own, start, end)] if own >= 0 and item.shape[own] > 1 else item
                                      for item in arguments for own in (axis - len(shape) + item.ndim,)))
        return [numpy_rules.broadcast(item, part) if item.shape != part else item
                for part in ((*shape[:axis], end - start, *shape[axis + 1:]),) for item in results]

    return _in_parts(compute, bounds, [axis] * len(kernel.outputs))


def run(kernel: Kernel, arguments: Sequence[Any]) -> Sequence[Any]:
    """The results of a kernel on NumPy."""
    if isinstance(kernel, ElementwiseKernel) and kernel.outputs[0].size >= 2 * _PART:
        return _elementwise(kernel, arguments)
    if kernel.cost < LEAST_COST or kernel.__class__ not in (ProgramKernel, SizedKernel):
        return kernel.run(*arguments)
    key = "in parts", workers.count()
    if key not in kernel.derivatives:
        kernel.derivatives[key] = staged(inlined(kernel.program))
    return kernel.derivatives[key](*arguments)
