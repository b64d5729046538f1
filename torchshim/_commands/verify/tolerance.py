"""Whether two arrays differ by more than rounding."""

from __future__ import annotations

from typing import Any

import numpy as np

# By dtype: the default relative tolerance, and the distance from 1 to the next number.
PRECISIONS = {"float64": (1e-7, 2.0 ** -52), "complex128": (1e-7, 2.0 ** -52), "float32": (1e-4, 2.0 ** -23),
              "complex64": (1e-4, 2.0 ** -23), "float16": (5e-3, 2.0 ** -10), "bfloat16": (4e-2, 2.0 ** -7)}
_MASKING = 1e4  # attention masks hold numbers from this size up


def precision(tensor: Any) -> tuple[float, float]:
    """The entry for a tensor. Whole numbers are exact, and the 8-bit floats count as the coarsest."""
    exact = not tensor.is_floating_point() and not tensor.is_complex()
    return (0, 0) if exact else PRECISIONS.get(str(tensor.dtype).removeprefix("torch."), PRECISIONS["bfloat16"])


def typical(array: np.ndarray) -> float:
    """The root mean square, without the huge entries of a mask, which would excuse any error in the others."""
    sizes = np.abs(array[np.isfinite(array)]).astype(np.float64)
    ordinary = sizes[sizes < _MASKING]
    sizes = ordinary if ordinary.size else sizes.clip(max=1e150)
    return float(np.sqrt(np.mean(sizes ** 2))) if sizes.size else 0.0


def allowance(expected: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    """How far each element may be off. A sum rounds at the size of its terms, so small elements get the typical one."""
    return rtol * (np.abs(expected) + typical(expected)) + atol


def departure(ours: np.ndarray, theirs: np.ndarray, allowed: np.ndarray | None) -> str:
    """A sentence on the elements that are further apart than `allowed`, or unequal for None; "" if there are none."""
    with np.errstate(all="ignore"):
        wrong = np.asarray(ours != theirs)
        if allowed is None:
            excess = wrong
        else:
            excess = np.nan_to_num(np.abs(ours - theirs) / allowed, nan=np.inf, posinf=np.inf)
            wrong = wrong & (excess > 1) & ~(np.isnan(ours) & np.isnan(theirs))
    if not wrong.any():
        return ""
    worst = np.unravel_index(np.argmax(np.where(wrong, excess, 0)), wrong.shape)
    where = f" at {[int(index) for index in worst]}" if worst else ""
    limit = "" if allowed is None else f"; the tolerance there is {allowed[worst]:.2g}"
    return (f"{wrong.sum()} of {wrong.size} elements differ. The worst{where} is {ours[worst]!s} on torchshim and "
            f"{theirs[worst]!s} on PyTorch{limit}.")


def distance(ours: np.ndarray, theirs: np.ndarray, floor: float) -> float:
    """The root mean square of the error, over the typical size plus `floor`. Infinite if only one side is finite."""
    ours, theirs = (array.astype(np.result_type(array, np.float64)) for array in (ours, theirs))
    with np.errstate(all="ignore"):
        errors = np.abs(ours - theirs) / np.where(np.abs(theirs) < _MASKING, typical(theirs) + floor, np.abs(theirs))
        errors = np.where((ours == theirs) | np.isnan(ours) & np.isnan(theirs), 0, errors)
        return float(np.nan_to_num(np.sqrt(np.mean(errors ** 2)), nan=np.inf, posinf=np.inf)) if errors.size else 0.0
