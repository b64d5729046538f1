"""Telling XLA on the CPU where a fused loop must end.

XLA copies a cheap producer into each of its consumers. Along a residual stream that work grows with the square of the
depth, and inside a transpose it reads every operand against the grain. Where each step reads its input at
several offsets, as a stencil does, the code doubles with every step. It drops `optimization_barrier` before it fuses.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from torchshim._engine.backends.numpy_rules import POINTWISE
from torchshim._engine.ir.graph import Node
from torchshim._engine.ir.program import CUSTOM_CALLS, Program, subprograms

_LARGE = 1 << 14  # elements; anything smaller is cheaper to compute again than to give a loop of its own
LIBRARY_SIZE = 4096  # elements, from which XLA hands a reduction to YNNPACK
_MOVES = frozenset({"reshape", "transpose", "squeeze", "broadcast_in_dim", "slice", "pad", "rev"})
_JOINS = frozenset({"dynamic_slice", "dynamic_update_slice", "concatenate", "split", "gather"})  # these fuse too
_LONGEST, _LONGEST_REPEATED = 256, 32  # primitives in a loop
_identity = jax.jit(lax.optimization_barrier)


def is_large(shape: Sequence[int]) -> bool:
    """Whether an array of this shape deserves a loop of its own."""
    return math.prod(shape) >= _LARGE


def apart(result: Any) -> Any:
    """The result of a jitted function, which XLA may not inline, and so cannot fuse with anything else."""
    return set_xla_metadata(result, inlineable="false")


def stored(array: Any, always: bool = False) -> Any:
    """The same array, written to memory if it is large."""
    return apart(_identity(array)) if always or is_large(array.shape) else array


def pieces(array: Any, axis: int, sizes: Sequence[int], keepdims: bool = True) -> list[Any]:
    """The array cut along an axis. The pieces are written to memory by one loop for each size.

    XLA compiles equal loops once, but slices at other places differ, and so do the loops that they are fused into.
    """
    # Without the barrier, each call would get its constant.
    starts = lax.optimization_barrier(list(np.cumsum([0, *sizes[:-1]])))
    return [apart(_piece(array, start, axis, size, keepdims)) for start, size in zip(starts, sizes)]


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _piece(array: Any, start: Any, axis: int, size: int, keepdims: bool) -> Any:
    piece = lax.dynamic_slice_in_dim(array, start, size, axis, allow_negative_indices=False)
    return piece if keepdims else lax.squeeze(piece, (axis,))


def reduced(reduce: Callable[[Any, tuple[int, ...]], Any], array: Any, axes: Collection[int]) -> Any:
    """`reduce(array, axes)`, between two arrays in memory, and with neighbouring axes that fare alike merged.

    XLA hands a large reduction to a fast library, together with the elementwise work around it. That work the library
    gets wrong: it mixes up broadcast operands, skips roundings, drops NaN, and crashes on many dimensions.
    """
    if array.size < LIBRARY_SIZE:
        return reduce(array, tuple(axes))
    runs = [(gone, math.prod(array.shape[axis] for axis in run)) for gone, run in itertools.groupby(
        (axis for axis, size in enumerate(array.shape) if size > 1), axes.__contains__)]
    # A loop that ends in a reshape finds its broadcast operands by division, and is not vectorised.
    merged = stored(array, always=True)
    if len(runs) < array.ndim:
        merged = stored(merged.reshape([size for _, size in runs]), always=True)
    result = stored(reduce(merged, tuple(axis for axis, (gone, _) in enumerate(runs) if gone)), always=True)
    return result.reshape([size for axis, size in enumerate(array.shape) if axis not in axes])


class _Loop(NamedTuple):
    """What XLA would fuse to compute a value."""

    leaves: frozenset[Any] = frozenset()  # the large arrays that it reads
    length: int = 0  # its primitives. One that is read at two places counts twice, since its code is emitted twice.


def _loops(program: Program, given: Sequence[_Loop]) -> list[_Loop]:
    found = collections.defaultdict(_Loop, zip(program.inputs, given))
    # Within a kernel, the elementwise readers of a value share its code. So each source counts once.
    sources = collections.defaultdict(frozenset, {var: frozenset([var]) for var in program.inputs})
    lengths = dict.fromkeys(range(-len(program.equations), 0), 1) | {var: found[var].length for var in program.inputs}
    for place, equation in enumerate(program.equations):
        name, operands = equation.primitive.name, [found[var] for var in equation.inputs]
        if name in CUSTOM_CALLS:
            for var, loop in zip(equation.outputs, _loops(subprograms(equation)[0], operands)):
                found[var], sources[var], lengths[var] = loop, frozenset([var]), loop.length
            continue
        fuses = name in POINTWISE or name in _MOVES
        parts = frozenset([~place]).union(*map(sources.__getitem__, equation.inputs))
        if name not in POINTWISE and name not in _MOVES and name not in _JOINS:
            parts = frozenset()
        for var in equation.outputs:
            leaves = frozenset().union(*(item.leaves for item in operands)) if fuses else frozenset([object()])
            sources[var] = parts
            found[var] = _Loop(leaves if is_large(program.avals[var].shape) else frozenset(),
                               sum(map(lengths.__getitem__, parts)))
    return [found[var] for var in program.outputs]


def worth_storing(nodes: Sequence[Node], outputs: Collection[int]) -> set[int]:
    """The results with several readers that would take more than one large array, or a long loop, to compute again."""
    readers = collections.Counter([*outputs, *(slot for _, reads, _ in nodes for slot in set(reads))])
    found: dict[int, _Loop] = {}
    chosen = set()
    for kernel, reads, first in nodes:
        given = [found.get(slot) or _Loop(frozenset([slot] * is_large(spec.shape)))
                 for slot, spec in zip(reads, kernel.inputs)]
        for slot, loop in enumerate(_loops(kernel.program, given), first):
            # An output is written to memory anyway.
            costly = len(loop.leaves) > (slot not in outputs) or loop.length > _LONGEST_REPEATED
            if loop.length > _LONGEST or readers[slot] > 1 and costly:
                chosen.add(slot)
            else:
                found[slot] = loop
    return chosen
