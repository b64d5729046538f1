"""A fence in the graph, which the compiler neither looks through nor moves work across."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
from jax import lax

from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor, alias, value_of, wrap


@kernel(None)
def _barrier(tensors: Sequence[Raw], after: Sequence[Raw]) -> tuple[Array, ...]:
    # On the CPU, XLA drops barriers before it has finished merging and ordering. So the results also hang on a
    # condition that always holds, but that it can only know from the elements of `after`.
    always = jnp.bool_(True)
    for array in (item for item in after or tensors if item.size):
        first, same = lax.optimization_barrier((array[(0,) * array.ndim],) * 2)
        always &= (first == same) | (first != same)
    return tuple(jnp.where(always, item, jnp.zeros_like(item)) for item in lax.optimization_barrier(tuple(tensors)))


def behind_barrier(tensors: Sequence[Tensor], after: Sequence[Tensor]) -> list[Tensor]:
    """Copies of `tensors`, without history, that XLA cannot tell to be equal to them and gets only once it has `after`.

    Work that is repeated on such copies is really done again, and late, instead of being merged with the first time.
    """
    copies: dict[int, Tensor] = {}
    for device in dict.fromkeys(item._layout.spec.device for item in tensors):
        group, awaited = ([item for item in items if item._layout.spec.device == device] for items in (tensors, after))
        with grad_enabled(False):
            copies.update(zip(map(id, group), _barrier([*map(alias, group)], [*map(alias, awaited)])))
    return [wrap(value_of(copies[id(item)]), item._layout.plain if item._layout.dense else None) for item in tensors]
