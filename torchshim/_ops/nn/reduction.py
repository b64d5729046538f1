"""The `reduction` argument that every loss has."""

from __future__ import annotations

import warnings

from jax import lax

from torchshim._ops.nn.rows import size_as
from torchshim._tensor.definitions import Array


def reduction_name(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """The reduction that a loss's arguments ask for. The two deprecated ones win where they are given."""
    if size_average is None and reduce is None:
        return reduction
    name = "none" if reduce is not None and not reduce else "mean" if size_average is None or size_average else "sum"
    warnings.warn(f"size_average and reduce are deprecated; pass reduction={name!r} instead.", stacklevel=4)
    return name


def check_reduction(reduction: str) -> None:
    """Refuse an unknown reduction."""
    if reduction not in ("none", "mean", "sum", "elementwise_mean"):
        raise ValueError(f"reduction takes 'none', 'mean' or 'sum', not {reduction!r}")


def total(array: Array) -> Array:
    """The sum of all the elements of a traced array."""
    return lax.reduce_sum(array, tuple(range(array.ndim)))


def reduced(losses: Array, reduction: str, weights: Array | None = None) -> Array:
    """Traced losses as they are, summed or averaged. The mean divides by the sum of `weights`, if given."""
    check_reduction(reduction)
    if reduction == "none":
        return losses
    if reduction == "sum":
        return total(losses)
    return lax.div(total(losses), size_as(losses.size, losses.dtype) if weights is None else total(weights))
