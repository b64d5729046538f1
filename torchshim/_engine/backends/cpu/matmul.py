"""How matrix products are handed to XLA on the CPU."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends.cpu.fusion import stored

# Transposing a matrix beforehand pays where the sum is at least this long, and the matrix at most this large.
_LONG_SUM = 256
_FITS_IN_CACHE = 1 << 20
_FEW_ROWS = 64  # up to here, widening a 16-bit matrix takes longer than multiplying by it
_BLOCK = 1 << 16  # elements that are widened at a time


def transposed(array: Any) -> Any:
    """The last two axes swapped. The barrier keeps XLA from folding the transpose back into a product."""
    return lax.optimization_barrier(stored(array).mT)


def product(left: Any, right: Any, params: dict[str, Any]) -> Any:
    """A `dot_general`. XLA is slow where the left operand is summed over its rows, as in a weight's gradient."""
    (left_sum, right_sum), (left_batch, right_batch) = params["dimension_numbers"]
    if not left_batch and max(left.ndim, right.ndim) > 2 and (flat := _as_matrices(left, right, params)) is not None:
        return flat
    batch = tuple(range(left.ndim - 2))
    if left.ndim == right.ndim >= 2 and tuple(left_batch) == tuple(right_batch) == batch and (
            tuple(left_sum) == tuple(right_sum) == (len(batch),)):
        rows, (wide, narrow) = left.shape[-2], (left.shape[-1], right.shape[-1])
        if rows * wide > (rows + wide) * narrow:  # it is less work to transpose the other operand and the result
            return stored(transposed(product(left=right, right=left, params=params)))
        if batch or rows >= _LONG_SUM and left.size <= _FITS_IN_CACHE:
            numbers = (((len(batch) + 1,), right_sum), (batch, batch))
            return lax.dot_general_p.bind(transposed(left), right, **{**params, "dimension_numbers": numbers})
    few_rows = left.ndim == right.ndim == 2 and tuple(left_sum) == (1,) and len(left) <= _FEW_ROWS and not left_batch
    if few_rows and right.size > _BLOCK and left.dtype == right.dtype and left.dtype in _WITH_FEW_ROWS:
        result = _WITH_FEW_ROWS[left.dtype](left, right, right_sum[0])
        return result.astype(params["preferred_element_type"] or left.dtype)
    return lax.dot_general_p.bind(left, right, **params)


def _as_matrices(left: Any, right: Any, params: dict[str, Any]) -> Any:
    """The product of the operands as matrices, if each is summed over its first axes or its last; else None."""
    matrices, summed, shape = [], [], []
    for array, axes in zip((left, right), params["dimension_numbers"][0]):
        first = tuple(axes) == tuple(range(len(axes)))
        if not first and tuple(axes) != tuple(range(array.ndim - len(axes), array.ndim)):
            return None
        split = len(axes) if first else array.ndim - len(axes)
        # Fused with the reshape, an operand would be computed a second time for its other readers.
        matrices.append((stored(array) if array.ndim > 2 else array).reshape(math.prod(array.shape[:split]), -1))
        summed.append((int(not first),))
        shape += array.shape[split:] if first else array.shape[:split]
    return product(matrices[0], matrices[1], {**params, "dimension_numbers": (tuple(summed), ((), ()))}).reshape(shape)


def _wide(left: Any, right: Any, axis: int) -> Any:
    return lax.dot_general(left, right, (((1,), (axis,)), ((), ())), preferred_element_type=np.float32)


def _by_library(rows: Any, matrix: Any, axis: int) -> Any:
    """XLA's library reads bfloat16 as it is, but only for a float32 result of two rows or more."""
    return _wide(jnp.pad(rows, ((0, int(len(rows) == 1)), (0, 0))), matrix, axis)[:len(rows)]


def _in_blocks(rows: Any, matrix: Any, axis: int) -> Any:
    """The matrix is widened a few of its rows at a time, which stay in the cache."""
    rows, step = rows.astype(np.float32), min(len(matrix), max(1, _BLOCK // matrix.shape[1]))

    def add(start: Any, length: int, result: Any) -> Any:
        block = lax.dynamic_slice_in_dim(matrix, start, length, allow_negative_indices=False).astype(np.float32)
        if axis:
            return lax.dynamic_update_slice_in_dim(result, _wide(rows, block, 1), start, 1,
                                                   allow_negative_indices=False)
        return result + _wide(lax.dynamic_slice_in_dim(rows, start, length, 1, allow_negative_indices=False), block, 0)

    count, rest = divmod(len(matrix), step)
    result = lax.fori_loop(0, count, lambda place, result: add(place * step, step, result),
                           jnp.zeros((len(rows), matrix.shape[1 - axis]), np.float32))
    return add(count * step, rest, result) if rest else result


# A product with few rows, as for one token, must not widen its whole 16-bit weight.
_WITH_FEW_ROWS = {np.dtype(jnp.bfloat16): _by_library, np.dtype(np.float16): _in_blocks}
