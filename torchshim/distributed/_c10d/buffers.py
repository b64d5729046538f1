"""Tensors as the buffers of collectives: checking, reading and writing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchshim import _engine
from torchshim._ops.gradients import data
from torchshim._ops.shapes import views
from torchshim._tensor.aliasing import write_value
from torchshim._tensor.routing import Routed
from torchshim._tensor.tensor import Tensor, value_of, wrap_host
from torchshim.distributed._transport.base import BYTE

NOTHING = np.empty(0, BYTE)


def check_tensor(tensor: Any, name: str) -> None:
    """Raise unless an argument is a tensor with elements of its own."""
    if not isinstance(tensor, Tensor):
        raise TypeError(f"the argument `{name}` must be a Tensor, not {type(tensor).__name__}")
    if isinstance(tensor._storage, Routed):  # here, since a rank that only receives would find out after the others
        tensor._storage.refuse()


def check_list(tensors: Any, name: str, count: int, like: Tensor | None = None) -> None:
    """Raise unless an argument is a list of `count` tensors of one dtype, that of `like` if given."""
    if not isinstance(tensors, (list, tuple)) or not all(isinstance(item, Tensor) for item in tensors):
        raise TypeError(f"the argument `{name}` must be a list of Tensors")
    for item in tensors:
        check_tensor(item, name)
    if len(tensors) != count:
        raise RuntimeError(f"`{name}` must have one tensor for each of the {count} ranks, but has {len(tensors)}")
    if len(found := {item.dtype for item in (*tensors, like) if item is not None}) > 1:
        raise ValueError(f"the tensors of a collective must have one dtype, but got {sorted(map(str, found))}")


def check_writable(tensor: Tensor) -> None:
    """Raise if a result cannot be written to a tensor."""
    if tensor._layout.repeats:
        raise RuntimeError("a collective cannot write to an expanded tensor, whose elements share memory; clone() it")


def describe(tensor: Tensor) -> str:
    """A tensor's dtype and shape, as headers and messages give them."""
    return f"{tensor._layout.dtype._name}{list(tensor._layout.shape)}"


def squeezed(tensor: Tensor) -> list[int]:
    """The shape that counts when buffers are compared."""
    return [size for size in tensor._layout.shape if size != 1]


def check_shapes(tensors: Sequence[Tensor], name: str, like: Tensor) -> None:
    """Raise unless the tensors of a list can each take the place of `like`."""
    for item in tensors:
        if squeezed(item) != squeezed(like):
            raise RuntimeError(f"`{name}` has a tensor of shape {list(item.shape)} where {list(like.shape)} is needed")


def read(tensor: Tensor) -> np.ndarray:
    """A tensor's elements as a flat array, which later writes to the tensor do not change."""
    return np.ascontiguousarray(_engine.to_host(value_of(tensor), "a collective")).reshape(-1)


def write(tensor: Tensor, contents: np.ndarray | Tensor) -> None:
    """Give a tensor its elements: as a tensor of any shape, or flat or as bytes. Autograd does not notice."""
    spec = tensor._layout.spec
    if spec.size:
        if isinstance(contents, Tensor):
            value = value_of(contents if contents._layout.shape == spec.shape else views.reshape(contents, spec.shape))
        else:
            array = np.require(contents.view(spec.dtype), requirements=["C", "A"]).reshape(spec.shape)
            value = value_of(wrap_host(array))
        if value.spec.device != spec.device:
            value = _engine.transfer(value, spec.device)
        target = data(tensor)
        with _engine.lock:  # the program may be writing to other parts of the storage in its own thread
            write_value(target, value)


def write_all(tensors: Sequence[Tensor], contents: Sequence[np.ndarray | Tensor]) -> None:
    """`write` for each pair."""
    for tensor, item in zip(tensors, contents):
        write(tensor, item)


def target_for_later(tensor: Tensor) -> Tensor:
    """The memory that a tensor has now, for another thread to write to."""
    storage = tensor._storage
    if tensor._layout is not storage.direct and (value := storage.value) is not None:
        _engine.settle(value, "a collective")  # or that thread would cut this one's graph, wherever it then stands
    return data(tensor)
