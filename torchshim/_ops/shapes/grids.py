"""Tables built from vectors: grids, products, combinations and powers."""

from __future__ import annotations

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops import creation
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.indexing import subscripts
from torchshim._ops.reductions.axes import positions, wide
from torchshim._ops.reductions.totals import total_dtype
from torchshim._ops.shapes import joining, views
from torchshim._tensor.definitions import Array
from torchshim._tensor.publish import TORCH, op, public
from torchshim._tensor.tensor import Tensor, wrap_host


@public(TORCH)
def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of each vector, repeated along the dimensions of the others. "xy" swaps the first two dimensions."""
    if len(tensors) == 1 and isinstance(tensors[0], (list, tuple)):
        tensors = tuple(tensors[0])
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid: indexing must be "xy" or "ij", but is {indexing!r}')
    kinds = {(expect_tensor("meshgrid", item).dtype, item.device) for item in tensors}
    if len(kinds) != 1 or any(item.ndim > 1 for item in tensors):
        raise RuntimeError("meshgrid expects one or more scalars or vectors of the same dtype and device, but got "
                           f"{[f'{item.dtype}{list(item.shape)} on {item.device}' for item in tensors]}")
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = axes[1::-1]
    shape = [tensors[axis].numel() for axis in axes]
    return tuple(views.expand(views.view(item, [item.numel() if other == axis else 1 for other in range(len(axes))]),
                              shape) for item, axis in zip(tensors, axes))


def _expect_vector(name: str, input: Any) -> None:
    if input.ndim != 1:
        raise RuntimeError(f"{name} takes 1D tensors, but got the shape {list(input.shape)}. Use flatten().")


@public(TORCH)
def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element from every vector. A single vector stays as it is."""
    for item in tensors:
        _expect_vector("cartesian_prod", expect_tensor("cartesian_prod", item))
    if len(tensors) == 1:
        return tensors[0]
    return views.flatten(joining.stack(meshgrid(*tensors), -1), 0, -2)


@public(TORCH)
def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector."""
    _expect_vector("combinations", input)
    if r < 0:
        raise RuntimeError(f"combinations cannot choose r={r} elements. Pass 0 or more.")
    if not r:
        return creation.empty(0, dtype=input.dtype, device=input.device)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    indices = np.fromiter(itertools.chain.from_iterable(choose(range(len(input)), r)), np.int64)
    return subscripts.getitem(input, wrap_host(indices.reshape(-1, r)))


@op(TORCH, promote=None)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    """The first `N` powers of each element, a row each and by default the highest first. Integers give int64."""
    _expect_vector("vander", x)
    if N is not None and N < 0:
        raise RuntimeError(f"vander: N must be non-negative, but is {N}")
    dtype, shape = total_dtype(x, None), (x.size, x.size if N is None else N)
    powers = lax.cumprod(jnp.where(positions(shape, 1) == 0, 1, wide(x.astype(dtype))[:, None]), 1).astype(dtype)
    return powers if increasing else jnp.flip(powers, 1)
