"""Applying a function of one example to a whole batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from torchshim._engine.ir.values import NeedsLoop
from torchshim._engine.transforms import vmap
from torchshim._ops.random.mapped import Draws, Run
from torchshim._ops.shapes import joining, views
from torchshim._tensor import mapping, primitives
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor

# From one example of each tensor to a flat list of results. Those that are no tensors must not vary.
PerExample = Callable[[Sequence[Tensor]], Sequence[Any]]


def map_examples(function: PerExample, tensors: Sequence[Tensor], chunk_size: int | None = None,
                 randomness: str = "same") -> list[Any]:
    """The results of `function` for each index of the tensors' first dimension, stacked.

    It is called once per chunk, on tensors that stand for all examples. If it does something that cannot be done so,
    such as reading a value, it is called for each example in turn instead.
    """
    size, draws = tensors[0].shape[0], Draws(randomness)

    def call(examples: Sequence[Tensor], index: int | None = None) -> Sequence[Any]:
        if randomness == "same":
            draws.rewind()
        previous = mode.runs
        try:
            mode.runs += (Run(draws, mode.levels[-1] if index is None else None, index),)
            return function(examples)
        finally:
            mode.runs = previous

    if chunk_size != 1 or not size:
        step = chunk_size or size or 1
        try:
            chunks = [_at_once(call, [views.narrow(item, 0, start, min(step, size - start)) for item in tensors])
                      for start in range(0, size or 1, step)]
            return list(chunks[0]) if len(chunks) == 1 else _combined(joining.cat, chunks)
        except NeedsLoop:
            if not size:
                raise
        draws.rewind()
    return _combined(joining.stack, [call(row, index) for index, row in enumerate(zip(*map(joining.unbind, tensors)))])


def _combined(join: Callable[[Sequence[Tensor]], Tensor], rows: Sequence[Sequence[Any]]) -> list[Any]:
    return [join(column) if isinstance(column[0], Tensor) else column[0] for column in zip(*rows)]


def _at_once(function: PerExample, tensors: Sequence[Tensor]) -> Sequence[Any]:
    if any(item.is_meta for item in tensors):
        raise NeedsLoop("vmap: tensors on the meta device are mapped one example at a time")
    level, previous = vmap.new_level(tensors[0].shape[0]), mode.levels
    examples = [mapping.enter(item, level) for item in tensors]
    try:
        mode.levels += (level,)
        results = function(examples)
    finally:
        mode.levels = previous
    for item, example in zip(tensors, examples):
        if example._version:  # the function wrote to its argument
            primitives.copy_into(item, mapping.leave(example, level))
    return [mapping.leave(item, level) if isinstance(item, Tensor) else item for item in results]
