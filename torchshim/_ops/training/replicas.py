"""The kernels of data-parallel training: flat buckets, and batch statistics that are merged across ranks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.values import Shape
from torchshim._ops.nn.batch_norm import _by_channel
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel


@kernel(None)
def pack(tensors: Sequence[Raw], dtype: Any) -> Array:
    """The elements of tensors, end to end."""
    return lax.concatenate([cast(item.reshape(-1), dtype) for item in tensors], 0)


@kernel(None)
def unpack(flat: Raw, scale: Scalar | None, shapes: Sequence[Shape], dtype: Any) -> tuple[Array, ...]:
    """The reverse of `pack`. Each piece is scaled on its own, so that XLA fuses it with what reads it."""
    edges = itertools.pairwise(itertools.accumulate(map(math.prod, shapes), initial=0))
    pieces = [lax.slice(flat, (start,), (stop,)).reshape(shape) for (start, stop), shape in zip(edges, shapes)]
    return tuple(cast(item if scale is None else item * cast(scale, flat.dtype), dtype) for item in pieces)


@kernel(None)
def as_rows(tensors: Sequence[Raw], width: int) -> Array:
    """A row for each tensor: its elements, and then zeros."""
    return jnp.stack([jnp.pad(item.reshape(-1), (0, width - item.size)) for item in tensors])


@kernel(None)
def from_rows(rows: Raw, shapes: Sequence[Shape]) -> tuple[Array, ...]:
    """The reverse of `as_rows`."""
    return tuple(rows[place, :math.prod(shape)].reshape(shape) for place, shape in enumerate(shapes))


@kernel(None)
def chosen_rows(matrix: Raw, places: Raw) -> Array:
    """The row at each of `places`, or zeros for -1."""
    if not matrix.shape[0]:
        return jnp.zeros((*places.shape, matrix.shape[1]), matrix.dtype)
    return jnp.where(places[..., None] < 0, jnp.zeros((), matrix.dtype), jnp.take(matrix, places, 0, mode="clip"))


@kernel(None)
def moments(input: Array) -> Array:
    """Three rows with an entry for each channel: the count, the mean and the sum of squared deviations."""
    wide = _by_channel("SyncBatchNorm", input, ())[0]
    axes = (0, *range(2, input.ndim))
    count = math.prod(input.shape[axis] for axis in axes)
    mean = wide.sum(axes, keepdims=True) / max(count, 1)
    squares = jnp.square(wide - mean).sum(axes)
    return jnp.stack([jnp.full_like(squares, count), mean.reshape(-1), squares])


@kernel(None, differentiable=1)
def normalize(input: Array, gathered: Array, weight: Array | None, bias: Array | None, running_mean: Array | None,
              running_var: Array | None, momentum: Scalar, eps: Scalar) -> tuple[Array, ...]:
    """Batch normalisation by the `moments` of all ranks. The new running statistics follow the output."""
    wide, scale, shift, *running = _by_channel("SyncBatchNorm", input, (weight, bias, running_mean, running_var))
    shape = (-1, input.shape[1], *(1,) * (input.ndim - 2))
    counts, means, squares = (gathered[:, row].reshape(shape) for row in range(3))
    total = counts.sum(0, keepdims=True)
    mean = (counts * means).sum(0, keepdims=True) / total
    deviation = (squares + counts * jnp.square(means - mean)).sum(0, keepdims=True)
    inverse = lax.rsqrt(deviation / total + cast(eps, wide.dtype))
    output = (wide - mean) * (inverse if scale is None else inverse * scale)
    results, momentum = [cast(output if shift is None else output + shift, input.dtype)], cast(momentum, wide.dtype)
    for given, old, new in zip((running_mean, running_var), running, (mean, deviation / (total - 1))):
        if given is not None:
            results.append(cast((1 - momentum) * old + momentum * new, given.dtype).reshape(given.shape))
    return tuple(results)
