"""A fence in the graph, which the compiler neither looks through nor moves work across."""

from __future__ import annotations

from collections.abc import Sequence

from jax import lax

from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.tensor import Tensor, value_of, wrap


@kernel(None)
def _barrier(tensors: Sequence[Raw]) -> tuple[Array, ...]:
    return lax.optimization_barrier(tuple(tensors))


def behind_barrier(tensors: Sequence[Tensor], after: Sequence[Tensor]) -> list[Tensor]:
    """Copies of `tensors`, without history, that XLA cannot tell to be equal to them and gets only once it has `after`.

    Work that is repeated on such copies is really done again, and late, instead of being merged with the first time.
    """
    copies = {}
    for device in dict.fromkeys(item._layout.spec.device for item in tensors):
        group = [item for item in (*tensors, *after) if item._layout.spec.device == device]
        with grad_enabled(False):
            copies.update(zip(map(id, group), _barrier(group)))
    return [wrap(value_of(copies[id(item)]), item._layout if item._layout.dense else None) for item in tensors]
