"""Losses that compare each element with its target."""

from __future__ import annotations

import math
import warnings
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.nn.activations import log_logistic
from torchshim._ops.nn.distances import floored
from torchshim._ops.nn.reduction import reduced, reduction_name
from torchshim._tensor.definitions import Array, Operand, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING, INT_TO_FLOAT, Promotion
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.strides import led_by, like_operands
from torchshim._tensor.tensor import Tensor

ANY_FLOATS = Promotion(floating_only=True)


def _check_pair(name: str, input: Tensor, target: Tensor, weight: Tensor | None = None) -> None:
    if expect_tensor(name, input).shape != expect_tensor(name, target).shape:
        warnings.warn(f"{name} broadcasts the input {list(input.shape)} with the target {list(target.shape)}, "
                      "which is seldom what was meant. Give them one shape.", stacklevel=4)
    if weight is not None and weight.shape != input.shape:
        raise ValueError(f"weight needs the input's shape, {list(input.shape)}, but has {list(weight.shape)}")


def _check_same_shape(name: str, input: Tensor, target: Tensor) -> None:
    if expect_tensor(name, input).shape != expect_tensor(name, target).shape:
        raise ValueError(f"{name} needs a target of the input's shape, {list(input.shape)}, "
                         f"but got {list(target.shape)}")


def _difference(input: Array, target: Array) -> Array:
    broadcast_shapes([input.shape, target.shape])
    return input - target


def _magnitude(array: Array) -> Array:
    """|array|, with a zero gradient at zero."""
    return jnp.abs(array) if array.dtype.kind == "c" else array * lax.sign(array)


def scaled(losses: Array, weight: Array | None) -> Array:
    """Traced losses times a weight, which must broadcast to them."""
    if weight is None:
        return losses
    if broadcast_shapes([losses.shape, weight.shape]) != losses.shape:
        raise RuntimeError(f"a weight of shape {list(weight.shape)} does not broadcast to {list(losses.shape)}")
    return losses * weight


@kernel(ANY_FLOATS, strides=like_operands)
def _mse_loss(input: Array, target: Array, weight: Array | None, reduction: str) -> Array:
    return reduced(scaled(lax.square(_difference(input, target)), weight), reduction, weight)


@public(FUNCTIONAL, autocast="float32")
def mse_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None,
             reduction: str = "mean", weight: Tensor | None = None) -> Tensor:
    """The squared error. With `weight`, the mean divides by the total weight."""
    _check_pair("mse_loss", input, target, weight)
    return _mse_loss(input, target, weight, reduction_name(size_average, reduce, reduction))


@kernel(strides=like_operands, saves=("weight",))
def _l1_loss(input: Array, target: Array, weight: Array | None, reduction: str) -> Array:
    if input.dtype.kind == "b" or input.dtype.kind in "iu" and reduction == "mean":
        raise RuntimeError(f"l1_loss cannot average {input.dtype} tensors; convert them with .float()")
    return reduced(scaled(_magnitude(_difference(input, target)), weight), reduction, weight)


@public(FUNCTIONAL, autocast="float32")
def l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None,
            reduction: str = "mean", weight: Tensor | None = None) -> Tensor:
    """The absolute error. With `weight`, the mean divides by the total weight."""
    _check_pair("l1_loss", input, target, weight)
    return _l1_loss(input, target, weight, reduction_name(size_average, reduce, reduction))


def _huber(input: Array, target: Array, delta: Array) -> Array:
    error = _difference(input, target)
    size = jnp.abs(error)
    return jnp.where(size < delta, 0.5 * error * error, delta * (size - 0.5 * delta))


@kernel(ANY_FLOATS, strides=like_operands)
def _smooth_l1_loss(input: Array, target: Array, beta: Scalar, reduction: str) -> Array:
    return reduced(_huber(input, target, beta) * (1 / beta), reduction)


@public(FUNCTIONAL, autocast="float32")
def smooth_l1_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None,
                   reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """The absolute error less beta / 2, and half the squared error over `beta` where the error is below `beta`."""
    _check_pair("smooth_l1_loss", input, target)
    if beta < 0:
        raise RuntimeError(f"smooth_l1_loss needs beta >= 0, but got {beta}")
    reduction = reduction_name(size_average, reduce, reduction)
    return _smooth_l1_loss(input, target, beta, reduction) if beta else _l1_loss(input, target, None, reduction)


@kernel(ANY_FLOATS, strides=like_operands)
def _huber_loss(input: Array, target: Array, delta: Scalar, weight: Array | None, reduction: str) -> Array:
    return reduced(scaled(_huber(input, target, delta), weight), reduction)


@public(FUNCTIONAL, autocast="float32")
def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0,
               weight: Tensor | None = None) -> Tensor:
    """Half the squared error where the error is below `delta`, and linear in the error beyond."""
    _check_pair("huber_loss", input, target, weight)
    if delta <= 0:
        raise RuntimeError(f"huber_loss needs delta > 0, but got {delta}")
    return _huber_loss(input, target, delta, weight, reduction)


@jax.custom_jvp
def _binary_surprisal(chance: Array, target: Array) -> Array:
    return (target - 1) * jnp.maximum(jnp.log1p(-chance), -100) - target * jnp.maximum(jnp.log(chance), -100)


_binary_surprisal.defjvps(
    lambda tangent, _, chance, target: tangent * ((chance - target) / jnp.maximum((1 - chance) * chance, 1e-12)),
    lambda tangent, _, chance, __: tangent * (jnp.log1p(-chance) - jnp.log(chance)))


@kernel(FLOATING, strides=like_operands)
def _binary_cross_entropy(input: Array, target: Array, weight: Operand | None, reduction: str) -> Array:
    for name, array in (("input", input), ("target", target)):
        require((array >= 0) & (array <= 1), RuntimeError,
                f"binary_cross_entropy takes probabilities from 0 to 1, but its {name} holds {{}}", array)
    return reduced(scaled(_binary_surprisal(input, target), weight), reduction)


@public(FUNCTIONAL, autocast="float32")
def binary_cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None,
                         reduce: bool | None = None, reduction: str = "mean") -> Tensor:
    """The cross entropy between probabilities of a yes. Logarithms are kept above -100."""
    _check_same_shape("binary_cross_entropy", input, target)
    weight = None if weight is None else weight.to(input.dtype)
    return _binary_cross_entropy(input, target, weight, reduction_name(size_average, reduce, reduction))


@kernel(ANY_FLOATS, strides=led_by("target"))
def _binary_cross_entropy_with_logits(input: Array, target: Array, weight: Array | None, pos_weight: Array | None,
                                      reduction: str) -> Array:
    logs = log_logistic(input)
    if pos_weight is not None:
        logs = logs * (1 + scaled(target, pos_weight - 1))
    return reduced(scaled((1 - target) * input - logs, weight), reduction)


@public(FUNCTIONAL, autocast="float32")
def binary_cross_entropy_with_logits(input: Tensor, target: Tensor, weight: Tensor | None = None,
                                     size_average: bool | None = None, reduce: bool | None = None,
                                     reduction: str = "mean", pos_weight: Tensor | None = None) -> Tensor:
    """`binary_cross_entropy` of sigmoid(input), without overflow. `pos_weight` scales the term of the yes."""
    _check_same_shape("binary_cross_entropy_with_logits", input, target)
    if not target.dtype.is_floating_point:
        raise RuntimeError(f"the target is {target.dtype}, but this loss takes a floating point one. "
                           "Convert it with .float().")
    return _binary_cross_entropy_with_logits(input, target, weight, pos_weight, reduction_name(
        size_average, reduce, reduction)).to(target.dtype)


@kernel(ANY_FLOATS, strides=led_by("target"), saves=lambda given: () if given["log_target"] else ("input", "target"))
def divergence(input: Array, target: Array, reduction: str, log_target: bool) -> Array:
    """The kernel of `kl_div`."""
    broadcast_shapes([input.shape, target.shape])
    losses = (jnp.exp(target) * (target - input) if log_target
              else target * (jnp.log(jnp.where(target == 0, 1, target)) - input))
    if reduction == "batchmean":
        return reduced(losses, "sum") / (input.shape[0] if input.ndim else 1)
    return reduced(losses, reduction)


@public(FUNCTIONAL, autocast="float32",
        differences="Where a target is 0, its own gradient is finite; PyTorch's is NaN.")
def kl_div(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None,
           reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target * (log(target) - input), for log-probabilities `input`. "batchmean" gives the divergence per sample."""
    reduction = reduction_name(size_average, reduce, reduction)
    if reduction == "mean":
        warnings.warn("reduction: 'mean' divides kl_div by the number of elements. The Kullback-Leibler divergence "
                      "per sample is reduction='batchmean'.", stacklevel=3)
    return divergence(input, target, reduction, log_target)


@kernel(INT_TO_FLOAT, strides=like_operands)
def _poisson_nll_loss(input: Array, target: Array, eps: Scalar, log_input: bool, full: bool, reduction: str) -> Array:
    broadcast_shapes([input.shape, target.shape])
    losses = jnp.exp(input) - target * input if log_input else input - target * jnp.log(input + eps)
    if full:
        count = jnp.where(target <= 1, 1, target)
        losses += jnp.where(target <= 1, 0, count * jnp.log(count) - count + 0.5 * jnp.log(2 * math.pi * count))
    return reduced(losses, reduction)


@public(FUNCTIONAL, autocast="float32")
def poisson_nll_loss(input: Tensor, target: Tensor, log_input: bool = True, full: bool = False,
                     size_average: bool | None = None, eps: float = 1e-8, reduce: bool | None = None,
                     reduction: str = "mean") -> Tensor:
    """Minus the Poisson log-likelihood of counts, given rates or their logarithms. `full` adds Stirling's term."""
    return _poisson_nll_loss(input, target, eps, log_input, full, reduction_name(size_average, reduce, reduction))


@kernel(INT_TO_FLOAT, strides=led_by("var"), saves=())
def _gaussian_nll_loss(input: Array, target: Array, var: Operand, eps: Scalar, full: bool, reduction: str) -> Array:
    if var.shape == input.shape[:-1] != input.shape:
        var = var[..., None]
    unequal = [size for size, wanted in zip(var.shape, input.shape) if size != wanted]
    if var.ndim and (var.ndim != input.ndim or unequal not in ([], [1])):
        raise ValueError(f"var {list(var.shape)} does not fit the input {list(input.shape)}. "
                         "Give it the input's shape, or that with one dimension of size 1 or the last one left out.")
    require(~(var < 0), ValueError, "a variance cannot be negative, but var holds {}", var)
    var = floored(var, eps)
    losses = 0.5 * (jnp.log(var) + _difference(input, target) ** 2 / var)
    return reduced(losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


@public(FUNCTIONAL)
def gaussian_nll_loss(input: Tensor, target: Tensor, var: Any, full: bool = False, eps: float = 1e-6,
                      reduction: str = "mean") -> Tensor:
    """Minus the normal log-likelihood, given means and variances (at least `eps`). `full` adds the constant term."""
    return _gaussian_nll_loss(input, target, var, eps, full, reduction)
