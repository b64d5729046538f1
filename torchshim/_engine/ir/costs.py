"""Estimates that choose between the executors. They rest on counts alone, so every run makes the same choices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from torchshim._engine.ir.program import Equation, Program, subprograms

# All figures are rough nanoseconds on one CPU core.
AT_ONCE, INTEGERS_AT_ONCE = 56_000, 300_000  # host work below this may skip recording
_PER_PRIMITIVE = 1_500
_PER_NODE = 2_000
_MULTIPLY_ADDS_PER_NANOSECOND = 48
_PER_RESULT = 8_000
# XLA takes about 10 ms for each loop, and elementwise primitives share theirs.
COMPILE_BASE = 40_000_000
_COMPILE_PER_KERNEL, _COMPILE_PER_PRIMITIVE, _COMPILE_PER_FUSED = 5_000_000, 3_000_000, 700_000
PADDED_COMPILING = 2  # times as long: the kernels are traced again, and have masks
_LONGEST_DELAY = 4  # runs. A program from the disk cache waits as long, or a second run would give other bits.
SHORT_PAUSE = 5_000_000_000
_NEAR_REPEATS = 200
LAUNCH = 56_000  # of a compiled graph, with reading a result back; a graph that costs less is never compiled
BETWEEN_SEGMENTS = 300_000  # XLA's threads fall idle, and what passes between two programs is written to memory
SHORT_FORWARD = 1_000_000  # up to here a training step is bound by recording, and by waking XLA's threads
SHORT_GRAPH = 24 * SHORT_FORWARD  # the rest of such a step; an update's estimate is far above its compiled time
PASSING_ON = 25_000  # a call must cost this much for its result to be worth passing from one graph to the next
SEGMENTING = 50_000  # the mean cost of a node from which a graph is cut into segments when it is first seen
SHARED = 500_000  # from this cost on, a compiled kernel gains from a second thread
MANY_NODES = 128
RECORDING = 48_000  # up to this mean cost of a node, one core computes about as fast as a library makes its calls
HIDDEN = 300_000  # up to this mean cost of a node, recording is worth hiding behind the graph's first segments
MIXING = 0.4  # the part of a compiled segment's cost that is lost while others in its graph are interpreted
_EXPECTED_REPEATS = 32  # a graph seen n times is expected to come this many times n again
_FREE = frozenset({"reshape", "transpose", "broadcast_in_dim", "squeeze", "slice", "dynamic_slice", "rev", "split"})


def measure(program: Program) -> tuple[int, int, int]:
    """The primitives to compile, the primitives to execute (loops repeat theirs), and the arithmetic in them."""
    written = executed = work = 0
    for equation in program.equations:
        written, executed, work = written + 1, executed + 1, work + work_of(equation, program.avals)
        for body in map(measure, subprograms(equation)):
            repeats = equation.params.get("length", 1)
            written, executed, work = written + body[0], executed + repeats * body[1], work + repeats * body[2]
    return written, executed, work


def work_of(equation: Equation, avals: Sequence[Any]) -> int:
    """The arithmetic in one primitive."""
    name = equation.primitive.name
    if name in _FREE:
        return 0
    shapes = [avals[var].shape for var in (*equation.inputs, *equation.outputs)]
    sizes = list(map(math.prod, shapes))
    if name == "dot_general":
        depth = math.prod(shapes[0][axis] for axis in equation.params["dimension_numbers"][0][0])
    elif name == "conv_general_dilated":
        depth = 2 * sizes[1] // max(1, shapes[1][equation.params["dimension_numbers"].rhs_spec[0]])
    elif name == "gather":
        return 2 * sizes[-1]
    else:
        return max(sizes, default=0)
    widened = sum(size for var, size in zip(equation.inputs, sizes) if avals[var].dtype.itemsize < 4)
    return widened + sum(sizes) // 4 + sizes[-1] * depth // _MULTIPLY_ADDS_PER_NANOSECOND


def multiplying(program: Program, product: str) -> int:
    """The part of a program's arithmetic that lies in one primitive."""
    return sum(work_of(equation, program.avals) if equation.primitive.name == product
               else equation.params.get("length", 1) * sum(multiplying(body, product) for body in subprograms(equation))
               for equation in program.equations)


def interpreting(executed: int, work: int) -> int:
    """The time to interpret one kernel."""
    return _PER_NODE + executed * _PER_PRIMITIVE + work


def launching(results: int) -> int:
    """The time to launch a program, and to hand its results to a program that is interpreted."""
    return LAUNCH + results * _PER_RESULT


def compiling(primitives: int, elementwise: bool) -> int:
    """What one kernel adds to the time to compile a program, which starts at `COMPILE_BASE`."""
    return primitives * _COMPILE_PER_FUSED if elementwise else _COMPILE_PER_KERNEL + primitives * _COMPILE_PER_PRIMITIVE


def delay(interpreting_time: int, compiling_time: int) -> int:
    """How often a graph is interpreted while XLA compiles it. It does not depend on how long that really takes."""
    return min(_LONGEST_DELAY, compiling_time // (2 * interpreting_time))


def worth_compiling(sightings: int, interpreting_time: float, compiling_time: int) -> bool:
    """Whether a graph that has now been seen `sightings` times should be compiled."""
    # A first step seldom comes again, as it also makes the optimizer's state: it must be a clear gain on its own.
    repeats = (sightings - 1) * _EXPECTED_REPEATS or 1 / _EXPECTED_REPEATS
    # A long pause is risked only for a near gain.
    return interpreting_time * repeats >= compiling_time and (
        compiling_time <= SHORT_PAUSE or interpreting_time * (sightings + _NEAR_REPEATS) >= compiling_time)
