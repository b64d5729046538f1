"""How matrix products are handed to XLA on the CPU."""

from __future__ import annotations

from typing import Any

from jax import lax

from torchshim._engine.backends.cpu.fusion import stored

# Transposing a matrix beforehand pays where the sum is at least this long, and the matrix at most this large.
_LONG_SUM = 256
_FITS_IN_CACHE = 1 << 20


def transposed(array: Any) -> Any:
    """The last two axes swapped. The barrier keeps XLA from folding the transpose back into a product."""
    return lax.optimization_barrier(stored(array).mT)


def product(left: Any, right: Any, params: dict[str, Any]) -> Any:
    """A `dot_general`. XLA is slow where the left operand is summed over its rows, as in a weight's gradient."""
    (left_sum, right_sum), (left_batch, right_batch) = params["dimension_numbers"]
    batch = tuple(range(left.ndim - 2))
    if left.ndim == right.ndim >= 2 and tuple(left_batch) == tuple(right_batch) == batch and (
            tuple(left_sum) == tuple(right_sum) == (len(batch),)):
        rows, (wide, narrow) = left.shape[-2], (left.shape[-1], right.shape[-1])
        if rows * wide > (rows + wide) * narrow:  # it is less work to transpose the other operand and the result
            return stored(transposed(product(left=right, right=left, params=params)))
        if batch or rows >= _LONG_SUM and left.size <= _FITS_IN_CACHE:
            numbers = (((len(batch) + 1,), right_sum), (batch, batch))
            return lax.dot_general_p.bind(transposed(left), right, **{**params, "dimension_numbers": numbers})
    return lax.dot_general_p.bind(left, right, **params)
