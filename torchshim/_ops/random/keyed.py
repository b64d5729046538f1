"""The stream of a function that is traced for JAX, whose draws follow the key that each call is given."""

from __future__ import annotations

from collections.abc import Sequence

from jax.extend.random import threefry2x32_p

from torchshim._engine.runtime import report
from torchshim._tensor.counter import Counter
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.generator import Generator, default_generator
from torchshim._tensor.tensor import Tensor


@kernel(None)
def _mixed(key: Sequence[Raw], words: Sequence[Raw]) -> tuple[Array, ...]:
    # pylint: disable-next=missing-kwoa  # it takes another primitive's `bind` for this one's
    return tuple(threefry2x32_p.bind(*key, *words))


class Keyed(Generator):
    """It counts the draws as an accelerator's stream does, and the key enters each in the graph."""

    def __init__(self, key: Sequence[Tensor]) -> None:
        """`key` is two uint32 scalars, or empty if there is none."""
        super().__init__()
        self._state, self._key, self.has_drawn = Counter(), key, False

    def in_place_of(self, given: Generator | None) -> Generator:
        """The stream for a call that names this generator."""
        if given not in (None, self, default_generator):
            raise RuntimeError(f"{report.user_line()} draws from a Generator of its own, but a function that is traced "
                               "for JAX draws from its key. Leave out generator=, or pass the draws as an argument.")
        return self

    def mixed(self, words: Sequence[Tensor]) -> list[Tensor]:
        """The seed of a draw, from the stream's next two words."""
        if not self._key:
            raise RuntimeError(f"{report.user_line()} draws random numbers, but apply() was given no key. Pass "
                               "key=jax.random.key(seed), or call eval() on the module if this is dropout.")
        self.has_drawn = True
        return list(_mixed(self._key, words))
