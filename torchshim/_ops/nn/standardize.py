"""The arithmetic of every normalisation that takes its mean and variance from the input."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast, is_floating
from torchshim._engine.ir.values import Shape
from torchshim._tensor.definitions import Array


def in_working_dtype(name: str, input: Array, *others: Array | None) -> list[Any]:
    """The operands in float32 or wider. Those after the input have its dtype, or all float32 if it is narrower."""
    if not is_floating(input.dtype):
        raise NotImplementedError(f"{name} is not implemented for torch.{input.dtype}; convert the input with .float()")
    working = np.dtype(np.float32) if input.dtype.itemsize < 4 else input.dtype
    given = {item.dtype for item in others if item is not None}
    if len(given) > 1 or given - {input.dtype, working}:
        raise RuntimeError(f"{name}: expected parameters and statistics of the input's dtype, {input.dtype}, but got "
                           f"{' and '.join(sorted(item.name for item in given))}. Convert one side with .to(dtype).")
    return [None if item is None else cast(item, working) for item in (input, *others)]


def mean_over(array: Array, axes: Shape) -> Array:
    """The mean, with the reduced axes kept. It is 0 where there are no elements."""
    return jnp.sum(array, axes, keepdims=True) / max(math.prod(array.shape[axis] for axis in axes), 1)


def _is_uniform(weight: Array | None, axes: Shape) -> bool:
    """Whether the weight is the same for all elements that share their statistics."""
    return weight is None or all(weight.shape[axis] == 1 for axis in axes)


def _sum_like(array: Array, like: Array | None) -> Array:
    if like is None:
        return None
    return jnp.sum(array, [axis for axis, size in enumerate(like.shape) if size != array.shape[axis]], keepdims=True)


def _forward(axes: Shape, input: Array, weight: Array | None, bias: Array | None, eps: Array) -> Any:
    # The variance is taken of the centred values: E[x²] - E[x]² cancels when the mean is large.
    mean = mean_over(input, axes)
    centred = input - mean
    variance = mean_over(centred * centred, axes)
    inverse = lax.rsqrt(variance + eps)
    if weight is None:
        output = centred * inverse
    else:
        output = centred * (inverse * weight) if _is_uniform(weight, axes) else centred * inverse * weight
    return (output if bias is None else output + bias, mean, variance), (input, weight, bias, mean, inverse)


def _backward(axes: Shape, saved: Sequence[Any], grads: Sequence[Any]) -> tuple[Any, ...]:
    (input, weight, bias, mean, inverse), grad = saved, grads[0]
    share = 1 / max(math.prod(input.shape[axis] for axis in axes), 1)
    # Each branch reads `grad` first: what is traced before that would be kept from the forward pass.
    if _is_uniform(weight, axes) and _is_uniform(bias, axes):
        total = jnp.sum(grad, axes, keepdims=True)
        centred = input - mean
        aligned = jnp.sum(grad * centred, axes, keepdims=True) * inverse
        scale = inverse if weight is None else inverse * weight
        return ((grad - total * share - centred * (aligned * inverse * share)) * scale,
                _sum_like(aligned, weight), _sum_like(total, bias), None)
    scaled = grad if weight is None else grad * weight
    total = jnp.sum(scaled, axes, keepdims=True)
    normal = (input - mean) * inverse
    aligned = jnp.sum(scaled * normal, axes, keepdims=True)
    return ((scaled - total * share - normal * (aligned * share)) * inverse,
            _sum_like(grad * normal, weight), _sum_like(grad, bias), None)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def standardize(axes: Shape, input: Array, weight: Array | None, bias: Array | None, eps: Array) -> Any:
    """(input - mean) / sqrt(variance + eps) * weight + bias, with the mean and the biased variance over `axes`.

    `weight` and `bias` have the input's rank. Returns the output, the mean and the variance; only the output carries a
    gradient. The backward pass keeps the input, the mean and the inverse deviation.
    """
    return _forward(axes, input, weight, bias, eps)[0]


standardize.defvjp(_forward, _backward)
