"""A tensor as a Python container, and Python functions applied to its elements."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from torchshim._ops import conversion, creation
from torchshim._ops.shapes import views
from torchshim._tensor import primitives
from torchshim._tensor.aliasing import edge_of
from torchshim._tensor.dispatch import as_number
from torchshim._tensor.publish import TENSOR, public
from torchshim._tensor.tensor import Tensor, host_array


@public(TENSOR, name="__reversed__")
def _reversed(self: Tensor) -> Tensor:
    """The tensor with its first dimension reversed."""
    return self.flip(0) if self.ndim else self


@public(TENSOR, name="__array_wrap__")
def _array_wrap(self: Tensor, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
    """The result of a NumPy function on a tensor, as a tensor. As in PyTorch, bools come back as uint8."""
    del self, context, return_scalar
    return conversion.from_numpy(np.asarray(array, np.uint8 if array.dtype == bool else None))


def _apply(name: str, function: Callable[..., Any], input: Tensor, *others: Tensor) -> Tensor:
    tensors = [input, *(views.expand(item, input.shape) for item in others)]
    if any(map(edge_of, tensors)):
        raise RuntimeError(f"{name}() would bypass autograd, and a tensor here requires grad. Call detach() first.")
    if input.is_meta:
        return input
    if not all(item.is_cpu and item.dtype is input.dtype for item in tensors):
        raise TypeError(f"{name} is only implemented for CPU tensors of one dtype")
    results = list(map(function, *(host_array(item, name).reshape(-1).tolist() for item in tensors)))
    if None in map(as_number, results):
        raise TypeError(f"the function given to {name} must return numbers")
    return primitives.assign(input, views.view(creation.tensor(results, dtype=input.dtype, device="cpu"), input.shape))


@public(TENSOR)
def apply_(input: Tensor, callable: Callable[[Any], Any]) -> Tensor:
    """Replace each element by what a Python function makes of it."""
    return _apply("apply_", callable, input)


@public(TENSOR)
def map_(input: Tensor, other: Tensor, callable: Callable[[Any, Any], Any]) -> Tensor:
    """Replace each element by what a Python function makes of it and of the matching element of `other`."""
    return _apply("map_", callable, input, other)


@public(TENSOR)
def map2_(input: Tensor, x: Tensor, y: Tensor, callable: Callable[[Any, Any, Any], Any]) -> Tensor:
    """As `map_`, with two further tensors."""
    return _apply("map2_", callable, input, x, y)
