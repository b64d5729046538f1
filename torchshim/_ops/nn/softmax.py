"""Softmax and its relatives."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._ops.nn import noise
from torchshim._ops.nn.rows import row_shift, row_sum, spread_along
from torchshim._tensor import primitives
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import FUNCTIONAL, SPECIAL, TENSOR, TORCH, public
from torchshim._tensor.tensor import Tensor, wrap_dim


def _exponentials(scores: Array, axis: int) -> Array:
    weights = lax.exp(lax.sub(scores, row_shift(scores, axis)))
    return lax.mul(weights, lax.div(scores.dtype.type(1), row_sum(weights, axis)))


def _logarithms(scores: Array, axis: int) -> Array:
    shifted = lax.sub(scores, row_shift(scores, axis))
    return lax.sub(shifted, lax.log(row_sum(lax.exp(shifted), axis)))


def _with_gradient_from_output(function: Callable[..., Array], gradient: Callable[..., Array]) -> Callable[..., Array]:
    def forward(scores: Array, axis: int) -> tuple[Array, Array]:
        output = function(scores, axis)
        return output, output

    wrapped = jax.custom_vjp(function, nondiff_argnums=(1,))
    wrapped.defvjp(forward, lambda axis, output, grad: (gradient(output, grad, axis),))
    return wrapped


softmax_along = _with_gradient_from_output(
    _exponentials, lambda output, grad, axis: lax.mul(output, lax.sub(grad, row_sum(lax.mul(grad, output), axis))))
log_softmax_along = _with_gradient_from_output(
    _logarithms, lambda output, grad, axis: lax.sub(grad, lax.mul(lax.exp(output), row_sum(grad, axis))))


def _along(function: Callable[..., Array], input: Array, dim: int) -> Array:
    if input.dtype.kind == "c":
        raise NotImplementedError(f"softmax is not implemented for {input.dtype}; it needs a real floating dtype")
    axis = wrap_dim(dim, input.ndim)
    return function(input, axis) if input.ndim else function(input[None], axis)[0]


@kernel(FLOATING)
def _softmax(input: Array, dim: int) -> Array:
    return _along(softmax_along, input, dim)


@kernel(FLOATING)
def _log_softmax(input: Array, dim: int) -> Array:
    return _along(log_softmax_along, input, dim)


@public(TORCH, TENSOR, SPECIAL, autocast="float32")
def softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """exp(input), scaled to sum to 1 along a dimension. The input is first converted to `dtype`, if given."""
    return _softmax(input if dtype is None else primitives.cast(input, dtype), dim)


@public(TORCH, TENSOR, SPECIAL, autocast="float32")
def log_softmax(input: Tensor, dim: int, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return _log_softmax(input if dtype is None else primitives.cast(input, dtype), dim)


@public(TORCH)
def _softmax_backward_data(grad_output: Tensor, output: Tensor, dim: int, input_dtype: Any) -> Tensor:
    """The gradient of the input of `softmax`, for hand-written backward functions."""
    return primitives.cast(output * (grad_output - (grad_output * output).sum(dim, keepdim=True)), input_dtype)


def _implicit_dim(name: str, input: Tensor, stacklevel: int) -> int:
    dim = 0 if input.ndim in (0, 1, 3) else 1
    warnings.warn(f"{name} was given no dim and guesses one, which is deprecated. Pass dim={dim}.",
                  stacklevel=stacklevel + 1)
    return dim


@public(FUNCTIONAL, name="softmax", autocast="float32")
def _functional_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """exp(input), scaled to sum to 1 along a dimension. The input is first converted to `dtype`, if given."""
    return softmax(input, _implicit_dim("softmax", input, _stacklevel) if dim is None else dim, dtype)


@public(FUNCTIONAL, name="log_softmax", autocast="float32")
def _functional_log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return log_softmax(input, _implicit_dim("log_softmax", input, _stacklevel) if dim is None else dim, dtype)


@public(FUNCTIONAL, autocast="float32")
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: Any = None) -> Tensor:
    """`softmax` of -input."""
    return softmax(-input, _implicit_dim("softmin", input, _stacklevel) if dim is None else dim, dtype)


def _hardened(scores: Array, axis: int) -> Array:
    """One-hot at the largest score, with the gradient of the softmax."""
    soft = softmax_along(scores, axis)
    winner = jnp.argmax(scores, axis)
    chosen = spread_along(jnp.ones(winner.shape, soft.dtype), winner, axis, soft.shape[axis])
    return chosen + (soft - lax.stop_gradient(soft))


@kernel(FLOATING)
def _gumbel_softmax(logits: Array, tau: Scalar, seed: Sequence[Raw], hard: bool, dim: int) -> Array:
    gumbels = -jnp.log(-jnp.log(noise.uniform(seed, logits.shape, logits.dtype)))
    return _along(_hardened if hard else softmax_along, (logits + gumbels) / tau, dim)


@public(FUNCTIONAL, differences=noise.DIFFERENCE, ignored={"eps": "PyTorch has deprecated it, and does not use it."})
def gumbel_softmax(logits: Tensor, tau: Any = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A relaxed draw from the categories along `dim`. With `hard` it is one-hot, and keeps the relaxed gradient."""
    if eps != 1e-10:
        warnings.warn("gumbel_softmax does not use `eps`, which is deprecated. Leave it out.", stacklevel=2)
    tau = tau.reshape(()) if isinstance(tau, Tensor) else tau
    return _gumbel_softmax(logits, tau, noise.fresh_seed(logits), hard, dim)
