"""Powers and exponentials of matrices, and matrices of powers."""

from __future__ import annotations

import functools
import math
import operator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._ops.linalg.matrices import check_shape, checked_op, identity_like
from torchshim._ops.linalg.products import refuse_bool
from torchshim._ops.linalg.solvers import checked_inverse
from torchshim._tensor.definitions import Array
from torchshim._tensor.promotion import FLOATING, SAME
from torchshim._tensor.publish import LINALG, TENSOR, TORCH, op

_TERMS = 20  # of the exponential series: exact to rounding up to norm 1 in float64, and up to norm 3 in float32


@checked_op(TORCH, TENSOR, LINALG, when=lambda input, n: n < 0)
def matrix_power(input: Array, n: int) -> Array:
    """The product of n copies of each matrix, or of its inverse if n is negative."""
    check_shape("matrix_power", input, square=True)
    if not isinstance(n, int):
        raise TypeError(f"matrix_power(): argument 'n' must be an int, not {type(n).__name__}")
    if abs(n) > 1:
        refuse_bool("matrix_power", input)
    square, factors = checked_inverse("matrix_power", input)[0] if n < 0 else input, []
    for bit in range(abs(n).bit_length()):
        square = square @ square if bit else square
        factors += [square] * (abs(n) >> bit & 1)
    return functools.reduce(operator.matmul, factors) if factors else identity_like(input)


def _one_norm(matrix: Array) -> Array:
    return jnp.abs(matrix).sum(-2, keepdims=True).max(-1, keepdims=True, initial=0)


@jax.custom_vjp
def _exponential(matrix: Array) -> Array:
    """Halve the matrix until the series converges fast, sum that four terms at a time, and square back."""
    norm = _one_norm(matrix)
    halvings = jnp.ceil(jnp.log2(jnp.maximum(norm / (1 if norm.dtype == np.float64 else 3), 1)))
    halvings = jnp.where(jnp.isfinite(halvings), halvings, jnp.nan)
    powers = [identity_like(matrix), matrix * 0.5 ** halvings]
    for _ in range(3):
        powers.append(powers[-1] @ powers[1])
    blocks = [sum(powers[place] * (1 / math.factorial(start + place)) for place in range(4))
              for start in range(0, _TERMS, 4)]
    series = functools.reduce(lambda higher, block: block + powers[4] @ higher, reversed(blocks))
    return lax.while_loop(
        lambda state: jnp.any(state[1] > 0),
        lambda state: (jnp.where(state[1] > 0, state[0] @ state[0], state[0]), state[1] - 1), (series, halvings))[0]


def _exponential_backward(matrix: Array, grad: Array) -> tuple[Array]:
    """The derivative in a direction is a corner of the exponential of a matrix twice the size."""
    size, scale = matrix.shape[-1], lax.stop_gradient(_one_norm(grad))
    scale = jnp.where(scale == 0, 1, scale)  # a large gradient must not cost more halvings
    whole = jnp.block([[matrix.mT, grad / scale], [jnp.zeros_like(matrix), matrix.mT]])
    return (_exponential(whole)[..., :size, size:] * scale,)


_exponential.defvjp(lambda matrix: (_exponential(matrix), matrix), _exponential_backward)


@op(TORCH, TENSOR, LINALG, promote=FLOATING)
def matrix_exp(input: Array) -> Array:
    """The exponential of each square matrix."""
    check_shape("matrix_exp", input, square=True)
    return jnp.exp(input) if input.shape[-1] < 2 else _exponential(input)


@op(LINALG, promote=SAME, saves=())
def vander(x: Array, *, N: int | None = None) -> Array:
    """The powers 0 to N - 1 of each element, along a new last dimension. N defaults to the length of the last."""
    x = jnp.atleast_1d(x.astype(np.int64) if x.dtype.kind in "iu" else x)
    count = x.shape[-1] if N is None else N
    refuse_bool("linalg.vander", x)
    if count < 2:
        raise RuntimeError(f"linalg.vander: N must be greater than 1, but is {count}")
    return jnp.cumprod(jnp.where(jnp.arange(count) == 0, 1, x[..., None]), -1)
