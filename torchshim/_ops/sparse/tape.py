"""Gradients through sparse tensors.

As in PyTorch, the gradient of a sparse tensor may be dense or sparse. Most ops take the values out (`values_of`),
compute on them with dense ops, and put a result together (`assembled`), which gives a gradient at the stored elements.
Products and linear maps state their own backward with `derived`, since they have one for the other elements too.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchshim._engine.runtime import steps
from torchshim._ops import creation
from torchshim._ops.shapes.joining import cat
from torchshim._ops.sparse.entries import bare, entries_of, is_sparse, pattern_of, stored
from torchshim._ops.sparse.patterns import Pattern
from torchshim._tensor import saving
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.backward import current_pass
from torchshim._tensor.modes import Duals, mode
from torchshim._tensor.nodes import Edge, Node
from torchshim._tensor.tensor import Tensor

Rule = Callable[[Tensor], Tensor]


class Reads(enum.Enum):
    """How much of its sparse result's gradient a node needs."""

    ALL = enum.auto()
    STORED = enum.auto()
    AS_ITS_INPUTS = enum.auto()  # as much as the nodes behind its sparse inputs


class Derived(Node):
    """A node with a function for the gradient of each input. They are written with ops, so they can be derived too."""

    __slots__ = ("label", "rules", "saves", "follows")

    label: str
    rules: Sequence[Rule] | None
    saves: bool
    follows: Sequence[Edge] | None  # None if it reads all of the gradient; else the edges that may still need all

    def name(self) -> str:
        return f"{self.label}Backward0"

    def backward(self, grads: Sequence[Any]) -> Sequence[Any]:
        if self.rules is None:
            raise RuntimeError(saving.ALREADY_FREED)
        return [None if grads[0] is None else rule(grads[0]) for rule in self.rules]

    def release(self) -> None:
        if self.saves:
            self.rules = None


def _refuse_tangents(*items: Any) -> None:
    if Duals.level:
        Duals.level.refuse("an op with a sparse or a complex32 tensor, or with a sparse gradient,", *items)


def derived(result: Tensor, label: str, *inputs: tuple[Any, Rule], reads: Reads = Reads.ALL,
            saves: bool = False) -> Tensor:
    """Put a new tensor on the tape. `saves` says that the rules hold tensors, which a backward pass frees."""
    _refuse_tangents(*(item for item, _ in inputs))
    live = [(item, edge, rule) for item, rule in inputs
            if mode.grad and isinstance(item, Tensor) and (edge := edge_of(item))]
    if live and (result.dtype.is_floating_point or result.dtype.is_complex):
        steps.begin_step()
        node = Derived([edge for _, edge, _ in live], (result._layout,))
        node.label, node.rules, node.saves = label, [rule for _, _, rule in live], saves
        node.follows = None if reads is Reads.ALL else [
            edge for item, edge, _ in live if reads is Reads.AS_ITS_INPUTS and is_sparse(item)]
        result._edge = (node, 0)
    return result


def needs_all(edge: Edge | None) -> bool:
    """In a backward pass: whether anybody will see the gradient of a sparse tensor beyond its stored elements."""
    walk: Any = current_pass()
    stack, seen = [edge], set()
    while stack:
        node = stack.pop()[0]  # type: ignore[index]
        if not isinstance(node, Derived) or node.follows is None or node.hooks or node in walk.targets:
            return True
        if node not in seen:
            seen.add(node)
            stack += node.follows
    return False


def same(grad: Tensor) -> Tensor:
    """The rule of an op that changes only how the elements are held."""
    return grad


def kept(item: Any) -> Any:
    """An operand as it is now, with its history, for a rule to read."""
    if not isinstance(item, Tensor):
        return item
    _refuse_tangents(item)
    result = bare(pattern_of(item), stored(item)) if is_sparse(item) else saving.snapshot(item)
    result._edge = edge_of(item)
    return result


def rows_of(values: Tensor, pattern: Pattern, rows: np.ndarray) -> Tensor:
    """Some rows of a tensor on a pattern's device."""
    return values.index_select(0, pattern.tensor(rows))


def zero_rows(values: Tensor, count: int) -> Tensor:
    """So many rows of zeros, like those of `values`."""
    return creation.zeros((count, *values.shape[1:]), dtype=values.dtype, device=values.device)


def summed(pattern: Pattern, values: Tensor) -> tuple[Pattern, Tensor]:
    """The coalesced COO pattern of the same places, and the sum of the values at each."""
    merged, _, inverse = pattern.merger
    return merged, zero_rows(values, merged.count).index_add(0, inverse, values)


def coalesced(input: Tensor) -> Tensor:
    """The tensor with one entry at each place; itself if it counts as such."""
    pattern = pattern_of(input)
    if pattern.coalesced:
        return input
    return derived(bare(*summed(pattern, stored(input))), "Coalesce", (input, same), reads=Reads.AS_ITS_INPUTS)


def with_history(input: Tensor, values: Tensor) -> Tensor:
    """Put a new tensor that holds the values of a sparse one on the tape."""
    pattern = pattern_of(input)

    def spread(grad: Tensor) -> Tensor:
        if pattern.coalesced:
            return assembled(pattern, grad.clone())
        # Entries at one place only count through their sum, so each has the gradient of that place.
        return assembled(pattern.merger.pattern, rows_of(grad, pattern, pattern.merger.first))

    return derived(values, "Values", (input, spread))


def values_of(input: Tensor) -> Tensor:
    """The values of a sparse tensor as they are now, with its history."""
    return with_history(input, stored(input))


def reduced(input: Tensor, label: str, result: Tensor, spread: Rule) -> Tensor:
    """Put on the tape a dense result that is linear in a sparse tensor. `spread` gives the whole dense gradient.

    That takes no memory as long as it is an expanded view, and stays one unless somebody will see all of it.
    """
    edge, pattern = edge_of(input), pattern_of(input)

    def rule(grad: Tensor) -> Tensor:
        whole = spread(grad.to_dense())
        if needs_all(edge):
            return whole
        places = pattern if pattern.coalesced else pattern.merger.pattern
        narrow = whole[tuple(slice(None if stride else 1) for stride in whole.stride()[:len(places.sizes)])]
        return assembled(places, at(narrow, places))

    return derived(result, label, (input, rule))


def assembled(pattern: Pattern, values: Tensor, label: str = "SparseTensor") -> Tensor:
    """A sparse tensor on the memory of `values`, with their history."""
    return derived(bare(pattern, values), label, (values, lambda grad: at(grad, pattern)), reads=Reads.STORED)


def at(source: Tensor, pattern: Pattern) -> Tensor:
    """The elements of a dense or sparse tensor at each entry of a pattern. A dense one's sizes of one broadcast."""
    rank = len(pattern.sizes)
    if not is_sparse(source):
        sizes = source.shape[:rank]
        positions = pattern.positions if sizes == pattern.sizes else pattern.tensor(
            pattern.keys_along([axis for axis, size in enumerate(sizes) if size != 1]))
        return source.reshape(math.prod(sizes), *source.shape[rank:]).index_select(0, positions)
    source = coalesced(source)
    own, values = entries_of(source).pattern, values_of(source)
    if own.sizes != pattern.sizes:
        raise RuntimeError(f"two sparse tensors need the same sparse dimensions here, but have {list(own.sizes)} and "
                           f"{list(pattern.sizes)}")
    if own is pattern:
        return values
    return rows_of(cat([values, zero_rows(values, 1)]), pattern, own.find(pattern))
