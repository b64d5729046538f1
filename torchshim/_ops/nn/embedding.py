"""Looking up rows of a table by id."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._engine.transforms.conventions import convention
from torchshim._ops.nn.rows import size_as, take_rows
from torchshim._ops.reductions.axes import wide
from torchshim._ops.reductions.vector_norms import p_norm
from torchshim._ops.sparse.lookups import with_sparse_gradient
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.modes import grad_enabled
from torchshim._tensor.publish import FUNCTIONAL, TORCH, public
from torchshim._tensor.tensor import Tensor, alias, host_array


@jax.custom_jvp
@convention
def _gradient_scaled(array: Array, _factor: Array) -> Array:
    return array


_gradient_scaled.defjvps(lambda tangent, _, __, factor: jnp.where(factor == 0, 0, tangent * factor), None)


def look_up(weight: Array, ids: Array, padding_idx: int | None = None, scale_grad_by_freq: bool = False,
            error: type[Exception] = IndexError) -> Array:
    """The checked rows `ids` of a traced table."""
    if weight.ndim != 2:
        raise RuntimeError(f"'weight' must be 2-D, but has the shape {list(weight.shape)}")
    if ids.dtype not in (np.int32, np.int64):
        raise RuntimeError(f"Expected the indices of an embedding to be Long or Int, but got {ids.dtype}. Use .long().")
    count = weight.shape[0]
    inside = lax.bitwise_and(lax.ge(ids, ids.dtype.type(0)), lax.lt(ids, size_as(count, ids.dtype)))
    require(inside, error if count else RuntimeError,
            f"the id {{}} is out of range for an embedding of {count} rows", ids)
    rows = take_rows(weight, ids)
    if padding_idx is None and not scale_grad_by_freq:
        return rows
    factor = 1 / take_rows(jnp.zeros(count, np.float32).at[ids].add(1), ids) if scale_grad_by_freq else 1
    factor = factor if padding_idx is None else jnp.where(ids == padding_idx, 0, factor)
    return _gradient_scaled(rows, cast(factor, rows.dtype)[..., None])


@kernel(None)
def _embedding(weight: Array, indices: Raw, padding_idx: int | None, scale_grad_by_freq: bool,
               error: type[Exception] = IndexError) -> Array:
    return look_up(weight, indices, padding_idx, scale_grad_by_freq, error)


def sparse_look_up(weight: Tensor, ids: Tensor, padding_idx: int | None, scale_grad_by_freq: bool,
                   error: type[Exception] = IndexError) -> Tensor:
    """The rows `ids` of a table whose gradient is sparse."""
    rows = _embedding(alias(weight), ids, None, False, error)
    return with_sparse_gradient(rows, weight, ids, padding_idx, scale_grad_by_freq)


@kernel(None)
def _embedding_renorm(weight: Array, indices: Raw, max_norm: Scalar, norm_type: float) -> Array:
    rows = wide(look_up(weight, indices))
    limit = cast(max_norm, rows.dtype)
    # PyTorch rounds the norms and the scales to the table's dtype.
    norms = wide(cast(p_norm(rows, norm_type, (rows.ndim - 1,)), weight.dtype))
    scales = wide(cast(limit / (norms + 1e-7), weight.dtype))
    return weight.at[indices].set(cast(jnp.where(norms > limit, rows * scales, rows), weight.dtype))


@public(TORCH)
def embedding_renorm_(input: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Scale down, in place, those of the rows `indices` whose norm exceeds `max_norm`."""
    with grad_enabled(False):
        return primitives.update(_embedding_renorm, input, indices, max_norm, float(norm_type))


def padding_row(padding_idx: int | None, count: int, error: type[Exception] = AssertionError) -> int | None:
    """A possibly negative `padding_idx` as a row of a table with `count` rows."""
    if padding_idx is not None and not -count <= padding_idx < count:
        raise error(f"padding_idx={padding_idx} is not a row of an embedding with {count} rows")
    return None if padding_idx is None else padding_idx % count


@public(FUNCTIONAL)
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None, max_norm: float | None = None,
              norm_type: float = 2.0, scale_grad_by_freq: bool = False, sparse: bool = False) -> Tensor:
    """The rows of `weight` that the ids in `input` name.

    The row `padding_idx` gets no gradient. With `max_norm`, longer rows are first scaled down in `weight` itself.
    With `sparse`, the gradient of `weight` is a COO tensor with an entry for each id.
    """
    if padding_idx is not None:
        padding_idx = padding_row(padding_idx, weight.size(0))
    if max_norm is not None:
        embedding_renorm_(weight, input, max_norm, norm_type)
    return (sparse_look_up if sparse else _embedding)(weight, input, padding_idx, scale_grad_by_freq)


@public(TORCH, name="embedding")
def _top_level_embedding(weight: Tensor, indices: Tensor, padding_idx: int = -1, scale_grad_by_freq: bool = False,
                         sparse: bool = False) -> Tensor:
    """The rows `indices` of `weight`. The row `padding_idx`, unless it is negative, gets no gradient."""
    padding = None if padding_idx < 0 else padding_idx
    return (sparse_look_up if sparse else _embedding)(weight, indices, padding, scale_grad_by_freq)


@kernel(None)
def _one_hot(input: Raw, num_classes: int) -> Array:
    if input.dtype != np.int64:
        raise RuntimeError(f"one_hot takes int64 labels, but got {input.dtype}. Use .long().")
    require((input >= 0) & (input < num_classes), RuntimeError,
            f"one_hot got the label {{}}, which is not one of the {num_classes} classes that count from 0", input)
    return (input[..., None] == lax.iota(np.int64, num_classes)).astype(np.int64)


@public(FUNCTIONAL)
def one_hot(input: Tensor, num_classes: int = -1) -> Tensor:
    """A new last dimension with a 1 at each label. With -1 classes, their number is the largest label plus one."""
    if num_classes <= 0 and not input.numel() or num_classes < -1:
        raise RuntimeError(f"one_hot needs a positive num_classes, or -1 and some labels, but got {num_classes}")
    if num_classes == -1:
        num_classes = max(int(host_array(input, "one_hot without num_classes").max()) + 1, 0)
    return _one_hot(input, num_classes)
