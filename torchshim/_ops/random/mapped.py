"""What a draw gives inside a mapped call: an error, the same numbers for every example, or numbers for each."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from torchshim._engine.ir.values import spec_of
from torchshim._engine.transforms.vmap import Level
from torchshim._ops.shapes import joining
from torchshim._tensor import mapping
from torchshim._tensor.generator import Generator
from torchshim._tensor.layouts import Layout, contiguous_layout
from torchshim._tensor.modes import mode
from torchshim._tensor.tensor import Tensor


class Draws:
    """What one mapped call has drawn."""

    def __init__(self, randomness: str) -> None:
        self.randomness = randomness
        self._starts: weakref.WeakKeyDictionary[Generator, bytes] = weakref.WeakKeyDictionary()
        self._users: dict[bytes, int] = {}  # by the digest of a generator's state, the first example to draw from it

    def rewind(self) -> None:
        """Put each generator back to where the call's first draw found it."""
        for generator, state in self._starts.items():
            generator._state.unpack(state)

    def prepare(self, generator: Generator, index: int | None) -> None:
        """Say that a generator is about to be drawn from, for the example `index` or for several."""
        if self.randomness == "error":
            raise RuntimeError("vmap: the function draws, which randomness='error' forbids. Pass randomness='same' "
                               "or 'different', or draw the numbers outside of vmap.")
        state = generator._state.packed()
        self._starts.setdefault(generator, state)
        if self.randomness == "different" and index is not None:
            digest = hashlib.blake2b(state, digest_size=8).digest()
            if self._users.setdefault(digest, index) != index:  # the function seeds, so each example would start here
                generator.manual_seed(int.from_bytes(digest, "little") ^ index)


class Run(NamedTuple):
    """One run of a mapped function: on all the examples of `level` at once, or on one `example`."""

    draws: Draws
    level: Level | None = None
    example: int | None = None


def varying_levels(generator: Generator) -> list[Level]:
    """Announce a draw to the mapped calls under way. Returns the levels whose examples each need their own numbers."""
    for run in mode.runs:
        run.draws.prepare(generator, run.example)
    return [run.level for run in mode.runs if run.draws.randomness == "different" and run.level and run.level.size]


def in_one_draw(levels: Sequence[Level], draw: Callable[[Layout], Tensor], layout: Layout) -> Tensor:
    """The examples of a draw whose elements are independent, and all of one law."""
    spec = layout.spec
    result = draw(contiguous_layout(spec_of((*(level.size for level in levels), *spec.shape), spec.dtype, spec.device)))
    for level in levels:
        result = mapping.enter(result, level)
    return result


def one_by_one(levels: Sequence[Level], draw: Callable[..., Tensor], parameters: Sequence[Any]) -> Tensor:
    """The examples of any draw, each from its own example of the tensors among the parameters."""
    if not levels:
        return draw(*parameters)
    *outer, level = levels
    columns = [joining.unbind(mapping.leave(item.detach(), level)) if isinstance(item, Tensor) else [item] * level.size
               for item in parameters]
    return mapping.enter(joining.stack([one_by_one(outer, draw, [column[index] for column in columns])
                                        for index in range(level.size)]), level)
