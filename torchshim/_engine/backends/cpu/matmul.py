"""How matrix products are handed to XLA on the CPU."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.backends.cpu.fusion import apart, stored

# Transposing a matrix beforehand pays where the sum is at least this long, and the matrix at most this large.
_LONG_SUM = 256
_FITS_IN_CACHE = 1 << 20
_FEW_ROWS = 64  # up to here, widening a 16-bit matrix takes longer than multiplying by it
_FEWER_ROWS = 32  # and up to here, repacking a matrix does
_BLOCK = 1 << 16  # elements that are widened at a time
_TERMS, _LANES = range(12, 3, -1), 8  # XLA does not fuse an operand into a loop that reads it at many more places
_CLOSE_TERMS, _CLOSE = range(14, 6, -1), 16  # a loop of fewer is unrolled, and then not vectorised
_BFLOAT16 = np.dtype(jnp.bfloat16)


def transposed(array: Any) -> Any:
    """The last two axes swapped. The barrier keeps XLA from folding the transpose back into a product."""
    if array.dtype == _BFLOAT16:  # XLA transposes these in float32, and would leave them so for the product
        return stored(stored(array).mT)
    return lax.optimization_barrier(stored(array).mT)


def product(left: Any, right: Any, params: dict[str, Any]) -> Any:
    """A `dot_general`. XLA is slow where the left operand is summed over its rows, as in a weight's gradient."""
    (left_sum, right_sum), (left_batch, right_batch) = params["dimension_numbers"]
    if left.dtype == right.dtype == _BFLOAT16 and params["preferred_element_type"] in (None, _BFLOAT16):
        # XLA's library reads bfloat16 as it is, but only for a float32 result. Else XLA widens both operands.
        return product(left, right, {**params, "preferred_element_type": np.dtype(np.float32)}).astype(_BFLOAT16)
    if not left_batch and max(left.ndim, right.ndim) > 2 and (flat := _as_matrices(left, right, params)) is not None:
        return flat
    batch = tuple(range(left.ndim - 2))
    if left.ndim == right.ndim >= 2 and tuple(left_batch) == tuple(right_batch) == batch and (
            tuple(left_sum) == tuple(right_sum) == (len(batch),)):
        rows, (wide, narrow) = left.shape[-2], (left.shape[-1], right.shape[-1])
        if rows * wide > (rows + wide) * narrow:  # it is less work to transpose the other operand and the result
            return stored(transposed(product(left=right, right=left, params=params)))
        if batch or left.dtype == _BFLOAT16 or rows >= _LONG_SUM and left.size <= _FITS_IN_CACHE:
            numbers = (((len(batch) + 1,), right_sum), (batch, batch))
            return lax.dot_general_p.bind(transposed(left), right, **{**params, "dimension_numbers": numbers})
    if left.ndim == right.ndim == 2 and tuple(left_sum) == (1,) and len(left) <= _FEW_ROWS and not left_batch:
        return _of_few_rows(left, right, right_sum[0], params)
    return lax.dot_general_p.bind(left, right, **params)


def _of_few_rows(rows: Any, matrix: Any, axis: int, params: dict[str, Any]) -> Any:
    """Such a product, as for a token, takes as long as reading the matrix, which it must neither widen nor repack."""
    if matrix.size > _BLOCK and rows.dtype == matrix.dtype and rows.dtype in _NARROW:
        result = _one_row(rows, matrix, axis)
        result = _NARROW[rows.dtype](rows, matrix, axis) if result is None else result
        return result.astype(params["preferred_element_type"] or rows.dtype)
    if axis and 1 < len(rows) <= _FEWER_ROWS < len(matrix) and matrix.size >= _BLOCK and matrix.dtype == np.float32:
        # The library repacks its right operand at every call.
        return stored(stored(lax.dot_general_p.bind(matrix, rows, **params), always=True).T, always=True)
    return lax.dot_general_p.bind(rows, matrix, **params)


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


def _terms(length: int, axis: int) -> tuple[int, int] | None:
    """How many terms a partial sum has, and how far apart they lie. Close ones have memory read in its order."""
    close = [(count, _CLOSE) for count in _CLOSE_TERMS if axis and length % (count * _CLOSE) == 0]
    spread = [(count, length // count) for count in _TERMS if length % (count * _LANES) == 0]
    return next(iter(close + spread), None)


def _one_row(row: Any, matrix: Any, axis: int) -> Any:
    """The product by one pass over a 16-bit matrix, which the library would first repack. None if it does not suit."""
    terms = _terms(row.shape[1], axis)
    if len(row) > 1 or terms is None:
        return None
    sums = apart(_partial_sums(stored(row.astype(np.float32), always=True), matrix, axis, terms))
    sums = lax.collapse(sums, axis, axis + 2)
    return _wide(jnp.ones((1, sums.shape[axis]), np.float32), sums, axis)


@functools.partial(jax.jit, static_argnums=(2, 3))
def _partial_sums(row: Any, matrix: Any, axis: int, terms: tuple[int, int]) -> Any:
    """XLA would widen all of a bfloat16 matrix before it cuts it, so that is cut as integers."""

    def cut(array: Any) -> list[Any]:
        array = array.reshape(*array.shape[:axis], -1, *terms, *array.shape[axis + 1:])
        return [lax.index_in_dim(array, term, axis + 1, keepdims=False) for term in range(terms[0])]

    if matrix.dtype == _BFLOAT16:
        parts = [lax.bitcast_convert_type(part.astype(np.uint32) << 16, np.float32)
                 for part in cut(lax.bitcast_convert_type(matrix, np.uint16))]
    else:
        parts = [part.astype(np.float32) for part in cut(matrix)]
    return functools.reduce(lax.add, map(lax.mul, parts, cut(row if axis else row.T)))


def _by_library(rows: Any, matrix: Any, axis: int) -> Any:
    """XLA's library takes no product of a single row."""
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


_NARROW = {_BFLOAT16: _by_library, np.dtype(np.float16): _in_blocks}
