"""Reading the kinds of argument that many ops share."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

from torchshim._engine.ir.values import Shape
from torchshim._tensor.tensor import Tensor, wrap_dim

Dims = int | Sequence[int] | None


def integers(given: Sequence[Any], keyword: Any = None) -> Shape:
    """The sizes of `f(2, 3)`, `f((2, 3))` or `f(size=(2, 3))`."""
    if keyword is not None:
        if given:
            raise TypeError("sizes were given both by position and by keyword")
        given = (keyword,)
    if len(given) == 1 and isinstance(given[0], (tuple, list, range)):
        given = given[0]
    try:
        return tuple(map(operator.index, given))
    except TypeError:
        raise TypeError(f"expected integers or one sequence of integers, but got {tuple(given)!r}") from None


def new_shape(given: Sequence[Any], keyword: Any = None) -> Shape:
    """As `integers`, for the shape of a new tensor."""
    shape = integers(given, keyword)
    if shape and min(shape) < 0:
        raise RuntimeError(f"the shape {list(shape)} has the negative size {min(shape)}; each size must be 0 or more")
    return shape


def wrap_dims(dims: Any, rank: int) -> tuple[int, ...]:
    """One or several dimensions as distinct indices."""
    wrapped = tuple(map(wrap_dim, dims if isinstance(dims, (tuple, list)) else (dims,), itertools.repeat(rank)))
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"the dims {list(dims)} name one dimension more than once. Give each once.")
    return wrapped


def reduced_axes(dim: Dims, rank: int) -> tuple[int, ...]:
    """The axes of a reduction. None and an empty sequence mean all; a 0-d tensor has none."""
    if rank > 64:
        raise RuntimeError(f"a reduction handles at most 64 dimensions, but this tensor has {rank}")
    axes = () if dim is None else wrap_dims(dim, rank)
    return axes if axes and rank else tuple(range(rank))


def expect_tensor(name: str, item: Any) -> Tensor:
    """`item`, which must be a tensor."""
    if not isinstance(item, Tensor):
        raise TypeError(f"{name}(): expected a Tensor, not {type(item).__name__}")
    return item
