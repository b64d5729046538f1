"""Telling XLA on the CPU where a fused loop must end.

XLA copies a cheap producer into each of its consumers. Along a residual stream that work grows with the square of the
depth, and inside a transpose it reads every operand against the grain. It drops `optimization_barrier` before it fuses.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Sequence
from typing import Any

import jax
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata

from torchshim._engine.graph import Node
from torchshim._engine.numpy_rules import POINTWISE
from torchshim._engine.program import CUSTOM_CALLS, Program, subprograms

_LARGE = 1 << 14  # elements; anything smaller is cheaper to compute again than to give a loop of its own
_MOVES = frozenset({"reshape", "transpose", "squeeze", "broadcast_in_dim", "slice", "pad", "rev"})
_identity = jax.jit(lax.optimization_barrier)


def is_large(shape: Sequence[int]) -> bool:
    """Whether an array of this shape deserves a loop of its own."""
    return math.prod(shape) >= _LARGE


def stored(array: Any, always: bool = False) -> Any:
    """The same array, written to memory if it is large. XLA cannot fuse across a call that it may not inline."""
    return set_xla_metadata(_identity(array), inlineable="false") if always or is_large(array.shape) else array


Leaves = frozenset[Any]  # the large arrays that a fused loop reads


def _leaves(program: Program, given: Sequence[Leaves]) -> list[Leaves]:
    found = collections.defaultdict(frozenset, zip(program.inputs, given))
    for equation in program.equations:
        name, operands = equation.primitive.name, [found[var] for var in equation.inputs]
        if name in CUSTOM_CALLS:
            found.update(zip(equation.outputs, _leaves(subprograms(equation)[0], operands)))
            continue
        for var in equation.outputs:
            if is_large(program.avals[var].shape):
                fuses = name in POINTWISE or name in _MOVES
                found[var] = frozenset().union(*operands) if fuses else frozenset([object()])
    return [found[var] for var in program.outputs]


def worth_storing(nodes: Sequence[Node], outputs: Collection[int]) -> set[int]:
    """The results with several readers that would take more than one large array to compute again."""
    readers = collections.Counter([*outputs, *(slot for _, reads, _ in nodes for slot in set(reads))])
    found: dict[int, Leaves] = {}
    chosen = set()
    for kernel, reads, first in nodes:
        given = [found.get(slot, frozenset([slot] * is_large(spec.shape))) for slot, spec in zip(reads, kernel.inputs)]
        for slot, leaves in enumerate(_leaves(kernel.program, given), first):
            if len(leaves) > 1 and readers[slot] > 1:
                chosen.add(slot)
            else:
                found[slot] = leaves
    return chosen
