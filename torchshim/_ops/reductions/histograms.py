"""Counting elements into bins."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import is_floating
from torchshim._engine.ir.kernels import require
from torchshim._ops.indexing import subscripts
from torchshim._ops.no_gradient import without_derivative
from torchshim._ops.reductions import extrema
from torchshim._ops.reductions.searching import bisect
from torchshim._ops.shapes import views
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, alias, host_array, wrap_host


def _check_count(bins: int) -> None:
    if bins <= 0:
        raise RuntimeError(f"a histogram's bins must be > 0, but got {bins}")


@kernel(None, differentiable=0)
def _histc(input: Array, low: Scalar, high: Scalar, bins: int) -> Array:
    values = (input if is_floating(input.dtype) else input.astype(jnp.float64)).reshape(-1)
    low, high = low.astype(values.dtype), high.astype(values.dtype)
    if values.size:
        low, high = jnp.where(low == high, values.min(), low), jnp.where(low == high, values.max(), high)
    low, high = jnp.where(low == high, low - 1, low), jnp.where(low == high, high + 1, high)
    require(jnp.isfinite(low) & jnp.isfinite(high), RuntimeError, "histc: the range is not finite; give min and max")
    require(low <= high, RuntimeError, "histc got a max below its min, {}. Give the smaller one first.", low)
    inside = (values >= low) & (values <= high)
    places = lax.min(jnp.where(inside, (values - low) * bins / (high - low), 0).astype(jnp.int64), bins - 1)
    return jnp.zeros(bins, jnp.int64).at[places].add(inside.astype(jnp.int64)).astype(input.dtype)


@public(TORCH, TENSOR)
def histc(input: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    """The counts in equal bins from `min` to `max`, or over the elements' own range if the two are equal."""
    if input.dtype._numpy.kind in ("iubc" if input.is_cpu else "bc"):
        raise NotImplementedError(f"histc is not implemented for {input.dtype} on {input.device}. Use .float() first.")
    _check_count(bins)
    return _histc(input, min, max, bins)


def _edges(points: Tensor, axis: int, bins: Any, limits: Sequence[float] | None) -> Tensor:
    """The edges for one coordinate, from a tensor of them or from a number of bins."""
    if isinstance(bins, Tensor):
        if limits is not None:
            raise TypeError("a histogram takes `range` only with a number of bins, not with their edges")
        if bins.ndim != 1 or bins.dtype is not points.dtype:
            raise RuntimeError(f"a histogram's edges must be a vector of the input's dtype {points.dtype}, but are "
                               f"{bins.dtype} of shape {list(bins.shape)}")
        _check_count(len(bins) - 1)
        return views.clone(alias(bins))
    count = operator.index(bins)
    _check_count(count)
    if limits is not None:
        low, high = map(float, limits[2 * axis:][:2])
    elif points.numel():
        ends = extrema.aminmax(subscripts.getitem(alias(points), (..., axis)))
        low, high = (float(host_array(item, "a histogram's range was read")) for item in ends)
    else:
        low, high = 0.0, 1.0
    if not math.isfinite(low) or not math.isfinite(high) or low > high:
        raise RuntimeError(f"a histogram's range must be finite and in order, but is [{low}, {high}]")
    margin = 0.5 * (low == high)
    edges = np.linspace(low - margin, high + margin, count + 1)
    return wrap_host(edges.astype(points.dtype._numpy), points._layout.spec.device)


@kernel(None, differentiable=0)
def _count(points: Array, edges: Sequence[Array], weight: Array | None, density: bool) -> Array:
    rows = points.reshape(math.prod(points.shape[:-1]), len(edges))
    places, inside, volumes = jnp.zeros(len(rows), jnp.int64), jnp.ones(len(rows), bool), jnp.ones((), jnp.float64)
    for column, item in zip(rows.T, edges):
        inside &= (column >= item[0]) & (column <= item[-1])
        places = places * (len(item) - 1) + jnp.clip(bisect(item, column, True) - 1, 0, len(item) - 2)
        volumes = volumes[..., None] * jnp.diff(item)
    amounts = jnp.where(inside, 1 if weight is None else weight.reshape(-1), 0).astype(jnp.float64)
    counts = jnp.zeros(volumes.size, jnp.float64).at[places].add(amounts).reshape(volumes.shape)
    return (counts / jnp.sum(counts) / volumes if density else counts).astype(points.dtype)


def _histogram(points: Tensor, bins: Sequence[Any], limits: Sequence[float] | None, weight: Tensor | None,
               density: bool) -> tuple[Tensor, tuple[Tensor, ...]]:
    if points.dtype not in (dtypes.float32, dtypes.float64):
        raise NotImplementedError(f"histogram is not implemented for {points.dtype}. Use .float() first.")
    *batch, width = points.shape
    if len(bins) != width or limits is not None and len(limits) != 2 * width:
        raise RuntimeError(f"a histogram of {width} coordinates needs bins for each and two limits for each, but got "
                           f"{len(bins)} and range={limits}")
    if weight is not None and (weight.dtype is not points.dtype or list(weight.shape or (1,)) != batch):
        raise RuntimeError(f"a histogram's weight must be {points.dtype} of shape {batch}, but is {weight.dtype} of "
                           f"shape {list(weight.shape)}")
    edges = tuple(_edges(points, axis, item, limits) for axis, item in enumerate(bins))
    return without_derivative("histogram", _count(points, edges, weight, density), points, weight), edges


@public(TORCH, TENSOR, returns=("hist", "bin_edges"))
def histogram(input: Tensor, bins: Any = 100, *, range: Sequence[float] | None = None, weight: Tensor | None = None,
              density: bool = False) -> tuple[Tensor, Tensor]:
    """The counts, or summed weights, in a number of equal bins or between given edges; and the edges."""
    counts, (edges,) = _histogram(views.reshape(input, input.numel(), 1), [bins], range,
                                  None if weight is None else views.flatten(weight), density)
    return counts, edges


@public(TORCH, returns=("hist", "bin_edges"))
def histogramdd(input: Tensor, bins: Any, range: Sequence[float] | None = None, weight: Tensor | None = None,
                density: bool = False) -> tuple[Tensor, tuple[Tensor, ...]]:
    """The `histogram` of points whose coordinates lie along the last dimension."""
    if input.ndim < 2:
        raise RuntimeError("histogramdd takes points of the shape (..., coordinates), 2D or more, "
                           f"but got a {input.ndim}D tensor")
    return _histogram(input, bins if isinstance(bins, Sequence) else [bins] * input.shape[-1], range, weight, density)


@public(TORCH, TENSOR)
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from zero up occurs, or the sum of its weights."""
    if input.dtype._numpy.kind not in "iu":
        raise NotImplementedError(f"bincount is not implemented for {input.dtype}. Use .long() first.")
    values = host_array(input, "bincount sets a shape")
    if input.ndim != 1 or values.min(initial=0) < 0 or minlength < 0:
        raise RuntimeError(f"bincount takes a vector of non-negative integers and a minlength >= 0, but got shape "
                           f"{list(input.shape)}, minimum {values.min(initial=0)} and minlength={minlength}")
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"bincount needs a vector with one weight for each of the {len(input)} values, "
                           f"but got the shape {list(weights.shape)}")
    if weights is None or not values.size:
        counts = np.bincount(values, minlength=minlength)
    else:
        counts = np.bincount(values, host_array(weights).astype(np.float64), minlength)
        counts = counts.astype(np.float32) if weights.dtype is dtypes.float32 else counts
    return without_derivative("bincount", wrap_host(counts, input._layout.spec.device), weights)
