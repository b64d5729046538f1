"""Packers: stand-ins for the tape's own way of keeping tensors, behind saved-tensor hooks and checkpointing."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

from torchshim._tensor.modes import mode
from torchshim._tensor.routing import is_routed
from torchshim._tensor.storage import Storage
from torchshim._tensor.tensor import Tensor, alias, on_storage, value_of, wrap

ALREADY_FREED = ("an earlier backward pass has freed the saved tensors that this one needs. Pass retain_graph=True to "
                 "the first backward() or autograd.grad(), or detach() what is carried from one step to the next.")


class Packed(Protocol):
    """What the tape holds in place of a tensor."""

    def unpack(self, grads: Sequence[Any]) -> Tensor:
        """The tensor. `grads` are the gradients that the asking node has received."""


Packer = Callable[[Tensor], Packed]


def snapshot(tensor: Tensor) -> Tensor:
    """A tensor without history that later writes to `tensor` do not reach. It copies only memory shared with NumPy."""
    storage = tensor._storage
    value, layout = storage.value, storage.layout
    if value is None:
        return alias(tensor) if is_routed(tensor) else wrap(value_of(alias(tensor)))
    return on_storage(Storage(value, layout), tensor._layout, tensor._offset)


def pack(tensor: Tensor) -> Packed:
    """Hand a tensor to the current packer.

    A leaf that needs a gradient, or a view of one, goes as it is: the tape lets nobody write to it, and a sharded
    model must be able to free it. A subclass goes as it is since it may hold more than its elements.
    """
    base = tensor if tensor._view is None else tensor._view.base
    if tensor.__class__ is Tensor and (base._edge is None or base._edge[0] is not base._leaf):
        tensor = snapshot(tensor)
    return mode.packers[-1](tensor)


@contextlib.contextmanager
def packing(*packers: Packer) -> Iterator[None]:
    """Use these packers, and no others, for a while."""
    previous, mode.packers = mode.packers, packers
    try:
        yield
    finally:
        mode.packers = previous
