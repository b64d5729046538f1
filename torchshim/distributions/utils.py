"""Helpers for writing distributions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torchshim as torch
from torchshim._tensor.tensor import Tensor


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors and numbers as tensors of one shape. Numbers take the dtype and device of the first tensor."""
    for item in values:
        if not isinstance(item, (Tensor, int, float)):
            raise ValueError(f"only numbers and tensors can be broadcast, but got {type(item).__name__}. "
                             "Convert it with torch.as_tensor().")
    first = next((item for item in values if isinstance(item, Tensor)), None)
    dtype, device = (torch.get_default_dtype(), None) if first is None else (first.dtype, first.device)
    return tuple(torch.broadcast_tensors(*(
        item if isinstance(item, Tensor) else torch.tensor(item, dtype=dtype, device=device) for item in values)))


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities kept one machine epsilon away from 0 and 1."""
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log-odds, or from unnormalised log-probabilities along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Finite log-odds, or finite log-probabilities."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


class lazy_property:
    """A property that is computed once, with gradients enabled, and then kept as an attribute."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped, self.__doc__ = wrapped, wrapped.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with torch.enable_grad():
            return vars(instance).setdefault(self.wrapped.__name__, self.wrapped(instance))


def _triangle_places(size: int, diag: int, like: Tensor) -> Tensor:
    if not -size <= diag < size:
        raise ValueError(f"diag={diag} is not a diagonal of these matrices, "
                         f"whose diagonals run from {-size} to {size - 1}")
    rows, columns = torch.tril_indices(size, size, diag, device=like.device)
    return rows * size + columns


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below the diagonal `diag` of each square matrix, row by row."""
    return mat.flatten(-2)[..., _triangle_places(mat.shape[-1], diag, mat)]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """Undo `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    cut = max(diag, 0) * (diag + 1)
    side = math.isqrt(8 * vec.shape[-1] + 4 * cut + 1)
    size = (side - 1) // 2 - diag
    if side * side != 8 * vec.shape[-1] + 4 * cut + 1:
        raise ValueError(f"rows of {vec.shape[-1]} elements do not fill the lower triangle of any square matrix")
    flat = vec.new_zeros(*vec.shape[:-1], size * size)
    flat[..., _triangle_places(size, diag, vec)] = vec
    return flat.unflatten(-1, (size, size))


def _standard_normal(shape: Sequence[int], dtype: Any, device: Any) -> Tensor:
    return torch.empty(shape, dtype=dtype, device=device).normal_()


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """The sum over the last `dim` dimensions."""
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(0, -2, -1)
