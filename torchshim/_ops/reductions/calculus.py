"""Differences and integrals of sampled values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._ops.arguments import Dims, wrap_dims
from torchshim._ops.indexing import subscripts
from torchshim._ops.pointwise import arithmetic
from torchshim._ops.reductions import running, totals
from torchshim._ops.shapes import views
from torchshim._tensor.definitions import Array, Operand
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import EXACT, INT_TO_FLOAT
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.strides import either, like_image, like_input
from torchshim._tensor.tensor import Tensor, wrap_dim


def _part(array: Array, axis: int, start: int | None, stop: int | None) -> Array:
    size = array.shape[axis]
    first, last = (size if end is None else min(max(end + size * (end < 0), 0), size) for end in (start or 0, stop))
    return lax.slice_in_dim(array, first, last, axis=axis % array.ndim)


def _differences(array: Array, axis: int) -> Array:
    later, earlier = _part(array, axis, 1, None), _part(array, axis, None, -1)
    return later ^ earlier if array.dtype == bool else later - earlier


@kernel(EXACT, strides=either(lambda given: given["n"] and (given["prepend"] or given["append"]), like_image,
                              like_input))
def _diff(input: Array, n: int, dim: int, prepend: Array | None, append: Array | None) -> Array:
    if not input.ndim or n < 0:
        raise RuntimeError("diff needs a tensor with a dimension and n >= 0, "
                           f"but got the shape {list(input.shape)} and n={n}")
    axis = wrap_dim(dim, input.ndim)
    parts = [item for item in (prepend, input, append) if item is not None]
    for item in parts:
        if item.ndim != input.ndim or _part(item, axis, 0, 0).shape != _part(input, axis, 0, 0).shape:
            raise RuntimeError(f"diff expects prepend and append to have the input's shape {list(input.shape)} except "
                               f"along dimension {axis}, but got {list(item.shape)}")
    result = lax.concatenate(parts, axis) if n else input
    for _ in range(min(n, result.shape[axis])):
        result = _differences(result, axis)
    return result


@public(TORCH, TENSOR)
def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None,
         append: Tensor | None = None) -> Tensor:
    """Each element less the one before it, `n` times over. For bools, whether the two differ."""
    if not n:
        prepend, append = (item.detach() if isinstance(item, Tensor) else item for item in (prepend, append))
    return _diff(input, n, dim, prepend, append)


@kernel(INT_TO_FLOAT)
def _gradient(input: Array, spacing: Operand, axis: int, edge_order: int) -> Array:
    """`spacing` is one step, or each step. The slopes are those of the parabola through three neighbours."""
    values, steps = jnp.moveaxis(input, axis, -1), jnp.broadcast_to(spacing, (input.shape[axis] - 1,))
    slopes = _differences(values, -1) / steps
    first, last = slopes[..., :1], slopes[..., -1:]
    left, right, spans = slopes[..., :-1], slopes[..., 1:], steps[:-1] + steps[1:]
    if spacing.ndim:
        inner = (left * steps[1:] + right * steps[:-1]) / spans
    else:
        inner = (values[..., 2:] - values[..., :-2]) / spans
    if edge_order == 2:
        first = first - (right[..., :1] - first) * (steps[0] / spans[0])
        last = last + (last - left[..., -1:]) * (steps[-1] / spans[-1])
    return jnp.moveaxis(jnp.concatenate([first, inner, last], -1), -1, axis)


def _steps(spacing: Any, size: int) -> Any:
    """One step as it is, and coordinates as the steps between them, taken before any rounding to floats."""
    if not isinstance(spacing, Tensor) or not spacing.ndim:
        return spacing
    if spacing.shape != (size,):
        raise RuntimeError(f"torch.gradient expected a vector of {size} coordinates, not shape {list(spacing.shape)}")
    return diff(spacing)


@public(TORCH)
def gradient(input: Tensor, *, spacing: Any = None, dim: Dims = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """The estimated derivative along each dimension. `spacing` is a step, or a step or coordinates for each."""
    if input.dtype._numpy.kind in "ub":
        raise RuntimeError(f"torch.gradient does not support {input.dtype} input. Use .float() first.")
    axes = range(input.ndim) if dim is None else wrap_dims(dim, input.ndim)
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(axes)
    if len(spacings) != len(axes):
        raise RuntimeError(f"torch.gradient expected one spacing for each of {len(axes)} dimensions, but got "
                           f"{len(spacings)}")
    if spacings is spacing and any(isinstance(item, Tensor) and item.ndim != 1 for item in spacings):
        raise RuntimeError("torch.gradient expected each tensor in a list of spacings to have one dimension")
    if edge_order not in (1, 2) or any(input.size(axis) <= edge_order for axis in axes):
        raise RuntimeError(f"torch.gradient needs an edge_order of 1 or 2, and more elements than that along each "
                           f"dimension, but got edge_order={edge_order} and shape {list(input.shape)}")
    return tuple(_gradient(input, _steps(item, input.size(axis)), axis, edge_order)
                 for item, axis in zip(spacings, axes))


def _doubled_areas(y: Tensor, x: Tensor | None, dx: Any, dim: int) -> tuple[Tensor, int]:
    """Twice each trapezoid's area, and the axis. Integers stay exact, which matters where `x` holds timestamps."""
    if x is not None and dx is not None:
        raise TypeError("trapezoid takes the points `x` or their distance `dx`, not both")
    if isinstance(dx, (bool, complex)) or any(item is not None and item.dtype._numpy == bool for item in (y, x)):
        raise RuntimeError("trapezoid: bool inputs are not supported, and dx must be a real number")
    size, axis = y.size(dim), wrap_dim(dim, y.ndim)
    heights = arithmetic.add(*(subscripts.getitem(y, (*[slice(None)] * axis, part))
                               for part in (slice(1, None), slice(-1))))
    if x is None:
        return heights, axis
    if x.ndim == 1 and len(x) != size:
        raise RuntimeError(f"trapezoid got {size} samples but {len(x)} positions in `x`. "
                           "Give each sample its position.")
    shape = (*x.shape, *[1] * (y.ndim - axis - 1)) if x.ndim == 1 else x.shape
    return arithmetic.mul(heights, diff(views.reshape(x, (*[1] * (y.ndim - len(shape)), *shape)), dim=axis)), axis


@public(TORCH, aliases=("trapz",))
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """The integral of `y` by the trapezoid rule, over the points `x` or over points `dx` (1) apart."""
    if not y.size(dim):
        return totals.sum(y, dim, dtype=y.dtype)
    return arithmetic.mul(totals.sum(*_doubled_areas(y, x, dx, dim)), 0.5 if dx is None else dx / 2)


@public(TORCH)
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: Any = None, dim: int = -1) -> Tensor:
    """The `trapezoid` integral up to each point after the first."""
    return arithmetic.mul(running.cumsum(*_doubled_areas(y, x, dx, dim)), 0.5 if dx is None else dx / 2)
