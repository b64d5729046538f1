"""Moving between padded batches (T, N, *) and packed ones, which hold only the real steps, in the order of time."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.nn.rows import take_rows
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.tensor import Tensor, host_array, wrap_host


def live_steps(batch_sizes: Tensor) -> np.ndarray:
    """The mask (T, N) of the real steps of a packed batch."""
    sizes = host_array(batch_sizes, "the batch sizes of a packed sequence")
    if sizes.ndim != 1 or not sizes.size or sizes.dtype != np.int64 or (np.diff(sizes) > 0).any() or sizes[-1] < 0:
        raise RuntimeError(f"batch_sizes must be a non-empty int64 vector that does not increase, but got {sizes}")
    return np.arange(sizes[0]) < sizes[:, None]


@kernel(None)
def _pack_padded(padded: Array, places: Raw) -> Array:
    return take_rows(padded.reshape(padded.shape[0] * padded.shape[1], *padded.shape[2:]), places)


@kernel(None)
def _pad_packed(data: Array, rows: Raw, padding: Scalar) -> Array:
    taken = take_rows(data, rows)
    return jnp.where(lax.broadcast_in_dim(rows < 0, taken.shape, (0, 1)), cast(padding, data.dtype), taken)


def pack(padded: Tensor, lives: np.ndarray, order: np.ndarray | None = None) -> Tensor:
    """The real steps of a padded batch. Column i of the mask `lives` describes the sequence `order[i]`."""
    steps, columns = np.nonzero(lives)
    places = steps * padded.shape[1] + (columns if order is None else order[columns])
    return _pack_padded(padded, wrap_host(places, padded._layout.spec.device))


def pad(data: Tensor, lives: np.ndarray, padding: float = 0.0, order: np.ndarray | None = None) -> Tensor:
    """A padded batch whose sequence i is column `order[i]` of the packed one."""
    if data.shape[:1] != (lives.sum(),):
        raise RuntimeError(f"the batch sizes add up to {lives.sum()}, but the packed data has the shape "
                           f"{list(data.shape)}")
    rows = np.where(lives, np.cumsum(lives).reshape(lives.shape) - 1, -1)
    return lay_out(data, rows if order is None else rows[:, order], padding)


def lay_out(data: Tensor, rows: np.ndarray, padding: float) -> Tensor:
    """`data[rows]` for a matrix of rows, with `padding` where a row is -1."""
    return _pad_packed(data, wrap_host(rows, data._layout.spec.device), padding)
