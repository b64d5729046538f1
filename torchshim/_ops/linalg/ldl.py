"""The Bunch-Kaufman factorisation of symmetric and Hermitian matrices. XLA has none, so it runs on the host."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchshim._engine.backends.numpy_rules.linalg import lapack
from torchshim._engine.ir.values import Shape, spec_of
from torchshim._ops.creation import from_host
from torchshim._ops.linalg.matrices import batch_of, check_matrices, check_system
from torchshim._ops.no_gradient import without_derivative
from torchshim._tensor.layouts import contiguous_layout
from torchshim._tensor.publish import LINALG, public
from torchshim._tensor.tensor import Tensor, host_array

_ON_HOST = "It runs at once on the host, also for tensors on an accelerator."


def _described(tensor: Tensor) -> Any:
    """An array with the tensor's shape and dtype, for the checks."""
    return np.broadcast_to(np.zeros((), tensor.dtype._numpy), tuple(tensor.shape))


def _tensor(array: np.ndarray, like: Tensor) -> Tensor:
    return from_host(contiguous_layout(spec_of(array.shape, array.dtype, like._layout.spec.device)), lambda: array)


def _places(tensor: Tensor, batch: Shape) -> Any:
    """The index of each matrix that needs work."""
    return np.ndindex(batch) if tensor.numel() and not tensor.is_meta else ()


@public(LINALG, returns=("LD", "pivots", "info"), differences=_ON_HOST)
def ldl_factor_ex(input: Tensor, *, hermitian: bool = False, check_errors: bool = False) -> tuple[Tensor, ...]:
    """As `ldl_factor`, with the place of the first zero pivot (or 0) in place of an error."""
    described = _described(input)
    check_matrices("linalg.ldl_factor", described, square=True)
    factor = lapack(described.dtype, "sytrf", "hetrf" if hermitian else None)
    packed = np.zeros(described.shape, described.dtype)
    pivots, info = np.zeros(described.shape[:-1], np.int32), np.zeros(described.shape[:-2], np.int32)
    for index in _places(input, info.shape):
        packed[index], pivots[index], info[index] = factor(np.tril(host_array(input)[index]), lower=True)
    if check_errors and info.any():
        raise RuntimeError(f"linalg.ldl_factor: the diagonal element {info[info != 0][0]} of D is zero, and ldl_solve "
                           "would divide by it. linalg.ldl_factor_ex also factorises singular matrices.")
    return tuple(without_derivative("linalg.ldl_factor", _tensor(array, input), input)
                 for array in (packed, pivots, info))


@public(LINALG, returns=("LD", "pivots"), differences=_ON_HOST)
def ldl_factor(input: Tensor, *, hermitian: bool = False) -> tuple[Tensor, ...]:
    """L and the block diagonal D of each symmetric or Hermitian matrix, as LAPACK packs them. It has no gradient."""
    return ldl_factor_ex(input, hermitian=hermitian, check_errors=True)[:2]


def _check_pivots(pivots: list[int]) -> None:
    """LAPACK trusts its pivots: each names a row, and a negative one must come in a pair, for a block of two."""
    rest = iter(pivots)
    for pivot in rest:
        if not 1 <= abs(pivot) <= len(pivots) or pivot < 0 and next(rest, None) != pivot:
            raise RuntimeError(f"linalg.ldl_solve: the pivots {pivots} do not come from linalg.ldl_factor")


@public(LINALG, differences=_ON_HOST)
def ldl_solve(LD: Tensor, pivots: Tensor, B: Tensor, *, hermitian: bool = False) -> Tensor:
    """Solve A @ X = B from `ldl_factor(A)`. It has no gradient."""
    check_system("linalg.ldl_solve", _described(LD), _described(B))
    if LD.dtype is not B.dtype or pivots.shape != LD.shape[:-1] or pivots.dtype._numpy.kind not in "iu":
        raise RuntimeError(f"linalg.ldl_solve: expected B of {LD.dtype} and integer pivots of shape "
                           f"{list(LD.shape[:-1])}, but got {B.dtype}, and {pivots.dtype} of {list(pivots.shape)}")
    batch = batch_of(_described(LD), _described(B))
    solve = lapack(LD.dtype._numpy, "sytrs", "hetrs" if hermitian else None)
    solution = np.zeros((*batch, *B.shape[-2:]), B.dtype._numpy)
    for index in _places(B, batch):
        packed, rows, right = (np.broadcast_to(host_array(item), (*batch, *item.shape[-rank:]))[index]
                               for item, rank in ((LD, 2), (pivots, 1), (B, 2)))
        _check_pivots(rows.tolist())
        solution[index] = solve(packed, rows, right, lower=True)[0]
    return without_derivative("linalg.ldl_solve", _tensor(solution, B), LD, B)
