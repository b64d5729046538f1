"""One update of one parameter, for each optimizer.

Each kernel takes the parameter, its gradient, its state and then numbers, and returns the new parameter and the state
that it was given. Differences such as 1 - beta come as operands of their own: in float32 they would lose digits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel

Results = tuple[Array, ...]


def _descent(param: Array, grad: Array, decay: Array | None, maximize: bool) -> Array:
    """The gradient of what is minimized, with the L2 penalty."""
    grad = -grad if maximize else grad
    return grad if decay is None else grad + decay * param


def _given(*arrays: Array | None) -> Results:
    return tuple(array for array in arrays if array is not None)


def _shrunk(param: Array, factor: Array | None) -> Array:
    return param if factor is None else param * factor


def _moments(grad: Array, mean: Array, square: Array, intake1: Array, beta2: Array, intake2: Array) -> Results:
    return mean + intake1 * (grad - mean), beta2 * square + intake2 * grad * grad


@kernel(None)
def unless(vetoes: Sequence[Raw], old: Sequence[Raw], new: Sequence[Raw]) -> Results:
    """The results of an update, or what they were to replace if one of the flags is true."""
    vetoed = jnp.any(jnp.stack(vetoes))
    return tuple(jnp.where(vetoed, before, after.astype(before.dtype)) for before, after in zip(old, new))


@kernel(elementwise=True)
def sgd(param: Array, grad: Array, velocity: Array | None, lr: Scalar, momentum: Scalar | None, intake: Scalar | None,
        decay: Scalar | None, nesterov: bool, maximize: bool) -> Results:
    """Gradient descent. The velocity takes in the share `intake` of the gradient."""
    grad = _descent(param, grad, decay, maximize)
    if velocity is None:
        return (param - lr * grad,)
    velocity = momentum * velocity + intake * grad
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity


@kernel(elementwise=True)
def adam(param: Array, grad: Array, mean: Array, square: Array, peak: Array | None, rate: Scalar, intake1: Scalar,
         beta2: Scalar, intake2: Scalar, unbias: Scalar, eps: Scalar, decay: Scalar | None, shrink: Scalar | None,
         maximize: bool) -> Results:
    """Adam, AdamW and AMSGrad. `rate` and `unbias` hold the bias corrections."""
    grad = _descent(param, grad, decay, maximize)
    mean, square = _moments(grad, mean, square, intake1, beta2, intake2)
    peak = None if peak is None else lax.max(peak, square)
    spread = lax.sqrt(square if peak is None else peak) * unbias + eps
    return _given(_shrunk(param, shrink) - rate * mean / spread, mean, square, peak)


@kernel(elementwise=True)
def nadam(param: Array, grad: Array, mean: Array, square: Array, grad_rate: Scalar, mean_rate: Scalar, intake1: Scalar,
          beta2: Scalar, intake2: Scalar, unbias: Scalar, eps: Scalar, decay: Scalar | None, shrink: Scalar | None,
          maximize: bool) -> Results:
    """Adam with Nesterov momentum."""
    grad = _descent(param, grad, decay, maximize)
    mean, square = _moments(grad, mean, square, intake1, beta2, intake2)
    change = (grad_rate * grad + mean_rate * mean) / (lax.sqrt(square) * unbias + eps)
    return _shrunk(param, shrink) - change, mean, square


@kernel(elementwise=True)
def radam(param: Array, grad: Array, mean: Array, square: Array, rate: Scalar, rectified: Scalar, intake1: Scalar,
          beta2: Scalar, intake2: Scalar, unbias: Scalar, eps: Scalar, decay: Scalar | None, shrink: Scalar | None,
          maximize: bool) -> Results:
    """Rectified Adam. `rectified` is 0 in the first steps, which use plain momentum."""
    grad = _descent(param, grad, decay, maximize)
    mean, square = _moments(grad, mean, square, intake1, beta2, intake2)
    scale = jnp.where(rectified > 0, rectified / (unbias * (lax.sqrt(square) + eps)), 1)
    return _shrunk(param, shrink) - rate * mean * scale, mean, square


@kernel(elementwise=True)
def adamax(param: Array, grad: Array, mean: Array, peak: Array, rate: Scalar, intake1: Scalar, beta2: Scalar,
           eps: Scalar, decay: Scalar | None, maximize: bool) -> Results:
    """Adam with the infinity norm."""
    grad = _descent(param, grad, decay, maximize)
    mean = mean + intake1 * (grad - mean)
    peak = lax.max(beta2 * peak, lax.abs(grad) + eps)
    return param - rate * mean / peak, mean, peak


@kernel(elementwise=True)
def rmsprop(param: Array, grad: Array, square: Array, velocity: Array | None, mean: Array | None, lr: Scalar,
            alpha: Scalar, intake: Scalar, eps: Scalar, momentum: Scalar, decay: Scalar | None,
            maximize: bool) -> Results:
    """RMSprop, with momentum if there is a `velocity` and centred if there is a `mean`."""
    grad = _descent(param, grad, decay, maximize)
    square = alpha * square + intake * grad * grad
    mean = None if mean is None else mean + intake * (grad - mean)
    change = grad / (lax.sqrt(square if mean is None else square - mean * mean) + eps)
    if velocity is not None:
        change = velocity = momentum * velocity + change
    return _given(param - lr * change, square, velocity, mean)


@kernel(elementwise=True)
def rprop(param: Array, grad: Array, previous: Array, size: Array, shorten: Scalar, lengthen: Scalar, least: Scalar,
          most: Scalar, maximize: bool) -> Results:
    """Steps by the gradient's sign. An element whose sign has flipped shortens its step and rests once."""
    grad = _descent(param, grad, None, maximize)
    agreement = grad * previous
    size = size * jnp.where(agreement > 0, lengthen, jnp.where(agreement < 0, shorten, 1))
    size = lax.min(lax.max(size, least), most)
    grad = jnp.where(agreement < 0, 0, grad)
    return param - jnp.where(grad > 0, size, jnp.where(grad < 0, -size, 0)), grad, size


@kernel(elementwise=True)
def adagrad(param: Array, grad: Array, total: Array, rate: Scalar, eps: Scalar, decay: Scalar | None,
            maximize: bool) -> Results:
    """Steps scaled by the root of the sum of all squared gradients."""
    grad = _descent(param, grad, decay, maximize)
    total = total + grad * grad
    return param - rate * grad / (lax.sqrt(total) + eps), total


@kernel(elementwise=True)
def adadelta(param: Array, grad: Array, square: Array, moved: Array, lr: Scalar, rho: Scalar, intake: Scalar,
             eps: Scalar, decay: Scalar | None, maximize: bool) -> Results:
    """Steps scaled by the ratio of recent steps to recent gradients."""
    grad = _descent(param, grad, decay, maximize)
    square = rho * square + intake * grad * grad
    change = lax.sqrt(moved + eps) / lax.sqrt(square + eps) * grad
    return param - lr * change, square, rho * moved + intake * change * change


@kernel(elementwise=True)
def asgd(param: Array, grad: Array, average: Array, eta: Scalar, shrink: Scalar, intake: Scalar, decay: Scalar | None,
         maximize: bool) -> Results:
    """Gradient descent, with a running average of the parameter."""
    param = param * shrink - eta * _descent(param, grad, decay, maximize)
    return param, jnp.where(intake == 1, param, average + intake * (param - average))


def _root_mean_square(array: Array) -> Array:
    return lax.sqrt(jnp.mean(array * array))


@kernel()
def adafactor(param: Array, grad: Array, rows: Array | None, columns: Array | None, variance: Array | None,
              rate: Scalar, intake: Scalar, eps1: Scalar, eps2: Scalar, limit: Scalar, shrink: Scalar | None,
              maximize: bool) -> Results:
    """Adafactor. A matrix keeps its second moment as `rows` and `columns`, and a vector as `variance`."""
    grad = _descent(param, grad, None, maximize)
    square = grad * grad
    if rows is None or columns is None:
        estimate = variance = variance + intake * (square - variance)
    else:
        rows = rows + intake * (square.mean(-1, keepdims=True) - rows)
        columns = columns + intake * (square.mean(-2, keepdims=True) - columns)
        estimate = rows * columns / jnp.maximum(rows.mean(-2, keepdims=True), eps1)
    change = grad * lax.rsqrt(jnp.maximum(estimate, eps1 * eps1))
    rate = rate * jnp.maximum(eps2, _root_mean_square(param)) / jnp.maximum(1, _root_mean_square(change) / limit)
    return _given(_shrunk(param, shrink) - rate * change, rows, columns, variance)


def _orthogonalized(matrix: Array, eps: Array, coefficients: tuple[float, ...], steps: int) -> Array:
    """The quintic Newton-Schulz iteration, with each result rounded to bfloat16."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T, eps, coefficients, steps).T

    def narrow(array: Array) -> Array:
        return array.astype(jnp.bfloat16).astype(np.float32)

    def product(left: Array, right: Array) -> Array:
        return jnp.matmul(left.astype(jnp.bfloat16), right.astype(jnp.bfloat16), preferred_element_type=np.float32)

    linear, cubic, quintic = coefficients
    matrix = narrow(matrix)
    matrix = narrow(matrix / jnp.maximum(narrow(lax.sqrt(jnp.sum(matrix * matrix))), narrow(eps)))
    for _ in range(steps):
        gram = narrow(product(matrix, matrix.T))
        matrix = narrow(linear * matrix + product(cubic * gram + quintic * product(gram, gram), matrix))
    return matrix


@kernel()
def muon(param: Array, grad: Array, mean: Array, lr: Scalar, intake: Scalar, eps: Scalar, shrink: Scalar | None,
         nesterov: bool, coefficients: tuple[float, ...], steps: int, like_adamw: bool) -> Results:
    """Momentum whose step is made nearly orthogonal."""
    mean = mean + intake * (grad - mean)
    change = _orthogonalized(mean + intake * (grad - mean) if nesterov else mean, eps, coefficients, steps)
    rows, columns = param.shape
    scale = 0.2 * math.sqrt(max(rows, columns)) if like_adamw else math.sqrt(max(1, rows / columns))
    return _shrunk(param, shrink) - lr * scale * change.astype(param.dtype), mean
