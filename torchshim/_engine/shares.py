"""Dealing a program's examples out to the cores.

XLA spreads each primitive over its threads, which gains little where one takes under a millisecond. So each core runs
the whole program on a share of one axis instead. Nothing here knows a batch: an axis of one array is tried, and
followed through the program. Whatever needs several shares, such as a sum of gradients, is left for a tail.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine import costs, lowering
from torchshim._engine.numpy_rules import POINTWISE
from torchshim._engine.program import Equation, Program, from_jaxpr, inlined
from torchshim._engine.splits import SUMMED, Division, Split, divide

_CONSUMERS = frozenset({"dot_general", "conv_general_dilated", "gather"})  # where a model meets its data
_REARRANGING = frozenset({"reshape", "transpose", "broadcast_in_dim", "squeeze", "convert_element_type"})
_TRIED_CONSUMERS, _TRIED_AXES = 3, 2


class _Loop(NamedTuple):
    """A scan whose body is dealt out."""

    equation: Equation
    operands: Sequence[Split | None]
    results: Sequence[Split | None]
    body: Plan


class Plan:
    """What each of `count` cores computes, given the splits of some variables. Those in `whole` are known whole too."""

    def __init__(self, program: Program, count: int, splits: Mapping[int, Split], whole: Collection[int] = ()) -> None:
        self.program, self.count = program, count
        self.splits = dict(splits)
        self.seeds = frozenset(whole)
        self.steps: list[Division | _Loop] = []
        self.late: set[int] = set()  # the variables that only the tail can compute
        for equation in program.equations:
            step = self._divide(equation)
            if step is not None:
                self.steps.append(step)
                self.splits.update(zip(equation.outputs, step.results))  # type: ignore[arg-type]
            elif all(map(self._is_whole, equation.inputs)):
                self.steps.append(Division(equation, [None] * len(equation.inputs), [None] * len(equation.outputs)))
            else:
                self.late.update(equation.outputs)

    def _is_whole(self, var: int) -> bool:
        return var in self.seeds or var not in self.splits and var not in self.late

    def _divide(self, equation: Equation) -> Division | _Loop | None:
        given = [self.splits.get(var) for var in equation.inputs]
        if not any(given) or not self.late.isdisjoint(equation.inputs):
            return None
        avals = self.program.avals
        step: Division | _Loop | None = None
        if equation.primitive.name == "scan":
            step = _divide_loop(equation, given, self.count)
        elif all(0 not in avals[var].shape for var in (*equation.inputs, *equation.outputs)):
            place, split = next((place, split) for place, split in enumerate(given) if split)
            step = divide(equation, avals, place, split, self.count)
        if step is None or not all(step.results):
            return None
        needs = zip(equation.inputs, given, step.operands)
        return step if all(self._is_whole(var) or have == wanted for var, have, wanted in needs) else None

    def tail(self) -> tuple[list[int], Program]:
        """The variables that the cores hand on, and the program that takes the inputs followed by these."""
        program, dealt = self.program, [var for var in self.splits if var not in self.seeds]
        tail = program.cut([*program.inputs, *dealt], program.outputs)
        handed = sorted(tail.reads().intersection(dealt))
        return handed, tail.cut([*program.inputs, *handed], program.outputs)

    def emit(self, share: Any, arguments: Sequence[Any], wanted: Iterable[tuple[int, Split | None]]) -> list[Any]:
        """Trace one core's work, for the variables and splits in `wanted`. `share` is the core's number."""
        env = {**self.program.constants, **dict(zip(self.program.inputs, arguments))}

        def read(var: int, split: Split | None) -> Any:
            return self._share_of(env[var], split, share) if split and self._is_whole(var) else env[var]

        for step in self.steps:
            operands = list(map(read, step.equation.inputs, step.operands))
            results = _emit_loop(step, share, operands) if isinstance(step, _Loop) else lowering.apply(
                step.equation, operands, cpu=True)
            env.update(zip(step.equation.outputs, results))
        return [lowering.plain(read(var, split)) for var, split in wanted]

    def _share_of(self, value: Any, split: Split, share: Any) -> Any:
        array = lowering.plain(value)
        if split == SUMMED:
            return jnp.where(share == 0, array, np.zeros((), array.dtype))
        before, after = array.shape[:split.axis], array.shape[split.axis + 1:]
        dealt = lax.dynamic_index_in_dim(jnp.reshape(array, (*before, split.rounds, self.count, -1, *after)), share,
                                         split.axis + 1)
        return dealt.reshape(*before, -1, *after)

    def share_shape(self, var: int) -> tuple[int, ...]:
        """The shape in which a core has a variable that was dealt out."""
        return self._aval(var, self.splits[var]).shape

    def _aval(self, var: int, split: Split | None) -> jax.ShapeDtypeStruct:
        aval, along = self.program.avals[var], split and split.axis
        shape = [size // self.count if axis == along else size for axis, size in enumerate(aval.shape)]
        return jax.ShapeDtypeStruct(shape, aval.dtype)

    def work(self) -> int:
        """The time of one core's share and of the tail. Every core reads the weights whole."""
        avals = self.program.avals
        total = sum(_work(avals, equation) for equation in self.program.equations
                    if not self.late.isdisjoint(equation.outputs))
        for step in self.steps:
            equation = step.equation
            if isinstance(step, _Loop):
                total += equation.params["length"] * step.body.work()
            else:
                used = zip((*equation.inputs, *equation.outputs), (*step.operands, *step.results))
                total += _work({var: self._aval(var, split) for var, split in used}, equation)
        return total

    def joined(self, var: int, parts: Sequence[Any]) -> Any:
        """A variable, from each core's share of it."""
        split, shape = self.splits[var], self.program.avals[var].shape
        if split == SUMMED:
            return sum(parts[1:], parts[0])
        rounds = (*shape[:split.axis], split.rounds, -1)
        return jnp.concatenate([part.reshape(rounds) for part in parts], -1).reshape(shape)


def _divide_loop(equation: Equation, given: Sequence[Split | None], count: int) -> _Loop | None:
    body, consts = inlined(from_jaxpr(equation.params["jaxpr"])), equation.params["num_consts"]
    carried = equation.params["num_carry"]
    fixed = consts + carried
    if SUMMED in given or any(split and split.axis == 0 for split in given[fixed:]):
        return None
    inner = [*given[:fixed], *(split and split._replace(axis=split.axis - 1) for split in given[fixed:])]
    while True:  # a state that starts whole is dealt out as the body leaves it
        plan = Plan(body, count, {var: split for var, split in zip(body.inputs, inner) if split})
        made = [plan.splits.get(var) for var in body.outputs]
        state = [before or after for before, after in zip(inner[consts:fixed], made)]
        if plan.late or SUMMED in made:
            return None
        if state == inner[consts:fixed]:
            break
        inner[consts:fixed] = state
    results = [*state, *(split and split._replace(axis=split.axis + 1) for split in made[carried:])]
    if any(after not in (None, before) for before, after in zip(state, made)):
        return None
    return _Loop(equation, [*inner[:fixed], *given[fixed:]], results, plan)


def _emit_loop(loop: _Loop, share: Any, operands: Sequence[Any]) -> Sequence[Any]:
    outputs, carried = loop.body.program.outputs, loop.equation.params["num_carry"]
    splits = [*loop.results[:carried], *map(loop.body.splits.get, outputs[carried:])]
    return lowering.scan(lambda *arguments: loop.body.emit(share, arguments, zip(outputs, splits)),
                         loop.equation.params, list(map(lowering.plain, operands)))


def _seeds(program: Program, count: int) -> Iterator[tuple[int, Split]]:
    """Axes to try: the leading ones of what the first products and lookups read."""
    makers = {var: equation for equation in program.equations for var in equation.outputs}
    consumers = (equation for equation in program.equations if equation.primitive.name in _CONSUMERS)
    for equation in itertools.islice(consumers, _TRIED_CONSUMERS):
        lookup = equation.primitive.name == "gather"  # its indices may be the labels too, which are counted whole
        for var in equation.inputs[lookup:]:
            while not lookup and var in makers and makers[var].primitive.name in _REARRANGING:
                var = makers[var].inputs[0]
            for axis, size in enumerate(program.avals[var].shape[:_TRIED_AXES]):
                if size and size % count == 0:
                    yield var, Split(axis)


def _work(avals: Any, equation: Equation) -> int:
    """Without that on masks and hashes, of which XLA computes only the elements that are read."""
    if equation.primitive.name in POINTWISE and avals[equation.outputs[0]].dtype.kind in "iub":
        return 0
    return costs.measure(Program(avals, {}, [equation]))[2]


def choose(program: Program, count: int) -> Plan | None:
    """A plan that is expected to be faster than XLA's own use of `count` cores, if there is one."""
    whole = sum(_work(program.avals, equation) for equation in program.equations)
    for var, split in dict.fromkeys(_seeds(program, count)):
        plan = Plan(program, count, {var: split}, [var])
        handed = sum(math.prod(plan.share_shape(item)) * program.avals[item].dtype.itemsize for item in plan.tail()[0])
        if costs.worth_sharing(whole, plan.work(), handed, count):
            return plan
    return None
