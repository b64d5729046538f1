"""Reductions over consecutive runs of a dimension, such as the rows of a compressed sparse matrix."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np

from torchshim._engine.ir.kernels import require
from torchshim._ops.indexing import updates
from torchshim._ops.reductions.axes import expect_index
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import TORCH, op
from torchshim._tensor.tensor import wrap_dim

_EMPTY = {"sum": 0, "mean": 0, "prod": 1, "amax": -np.inf, "amin": np.inf}


def _bounds(data: Array, axis: int, lengths: Array | None, offsets: Array | None, unsafe: bool) -> Array:
    """Where each segment starts and the last ends, with a row for each place in the dimensions before `axis`."""
    given, size = lengths if offsets is None else offsets, data.shape[axis]
    if given is None or given.shape[:-1] != data.shape[:axis] or not given.ndim:
        raise RuntimeError(f"segment_reduce needs `lengths` or `offsets`, with the sizes {list(data.shape[:axis])} "
                           "of the data before its axis and then one for the segments")
    expect_index("segment_reduce", given)
    bounds = given.reshape(math.prod(data.shape[:axis]), given.shape[-1]).astype(np.int64)
    if offsets is None:
        bounds = jnp.pad(jnp.cumsum(bounds, 1), ((0, 0), (1, 0)))
        require((bounds[:, -1] == size) | unsafe, RuntimeError,
                f"the lengths of the segments must add up to {size}, but add up to {{}}", bounds[:, -1])
    require((bounds >= jnp.pad(bounds, ((0, 0), (1, 0)))[:, :-1]) & (bounds <= size), RuntimeError,
            f"segments must follow each other within {size} elements, but one has its bound at {{}}", bounds)
    return bounds


@op(TORCH, promote=FLOATING, aliases=("_segment_reduce",), unsupported={"indices": "PyTorch refuses it too."},
    differences="Equal extremes of a segment share its gradient, where PyTorch gives each all of a negative one.")
def segment_reduce(data: Array, reduce: str, *, lengths: Raw | None = None, indices: Raw | None = None,
                   offsets: Raw | None = None, axis: int = 0, unsafe: bool = False,
                   initial: Scalar | None = None) -> Array:
    """The "sum", "mean", "prod", "max" or "min" of each segment, starting from `initial`.

    With `unsafe`, the lengths need not reach the end.
    """
    del indices
    kind, axis = {"max": "amax", "min": "amin"}.get(reduce, reduce), wrap_dim(axis, data.ndim)
    if kind not in _EMPTY or not data.ndim:
        raise RuntimeError(f"segment_reduce takes the sum, mean, prod, max or min of a tensor with dimensions, but got "
                           f"{reduce!r} and the shape {list(data.shape)}")
    bounds = _bounds(data, axis, lengths, offsets, unsafe)
    (batch, marks), size, rest = bounds.shape, data.shape[axis], data.shape[axis + 1:]
    rows = jnp.arange(batch)[:, None]
    # What lies before the first bound or after the last goes to two further segments, which are dropped.
    owners = jnp.cumsum(updates.add_at(jnp.zeros((batch, size + 1), np.int64), [rows, bounds],
                                       jnp.ones_like(bounds)), 1)[:, :size]
    start = jnp.full((batch, marks + 1, *rest), _EMPTY[kind], data.dtype)
    result = updates.reduce_at(start, [rows, owners], data.reshape(batch, size, *rest), kind.replace("mean", "sum"),
                               kind not in ("amax", "amin"))[:, 1:marks]
    if initial is not None:
        result = result * initial if kind == "prod" else result + initial if kind in ("sum", "mean") else jnp.where(
            initial > result if kind == "amax" else initial < result, initial, result)
    if kind == "mean":
        counts = jnp.diff(bounds).reshape(batch, marks - 1, *[1] * len(rest))
        result = result / jnp.maximum(counts, 1).astype(result.dtype)
        result = jnp.where(counts == 0, np.nan, result) if initial is None else result
    return result.reshape(*data.shape[:axis], marks - 1, *rest)
