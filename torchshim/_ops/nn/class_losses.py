"""Losses over one class among several: negative log likelihood and cross entropy."""

from __future__ import annotations

import functools

import jax
import numpy as np
from jax import lax

from torchshim._engine.casts import cast
from torchshim._engine.kernels import require
from torchshim._ops.nn.reduction import reduced, reduction_name
from torchshim._ops.nn.rows import row_shift, row_sum, spread_along, take_along, take_rows
from torchshim._ops.nn.softmax import log_softmax_along
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING, Promotion
from torchshim._tensor.publish import EXPORTS, FUNCTIONAL, public
from torchshim._tensor.tensor import Tensor


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _negated_pick(scores: Array, labels: Array, axis: int, _classes: int) -> Array:
    return lax.neg(take_along(scores, labels, axis))


_negated_pick.defvjp(lambda scores, labels, *static: (_negated_pick.fun(scores, labels, *static), labels),
                     lambda axis, classes, labels, grad: (spread_along(lax.neg(grad), labels, axis, classes), None))


def _surprisal_forward(logits: Array, labels: Array, axis: int) -> tuple[Array, tuple[Array, ...]]:
    shift = row_shift(logits, axis)
    weights = lax.exp(lax.sub(logits, shift))
    mass = row_sum(weights, axis)
    picked = lax.sub(take_along(logits, labels, axis), lax.squeeze(shift, (axis,)))
    return lax.sub(lax.log(lax.squeeze(mass, (axis,))), picked), (weights, mass, labels)


def _surprisal_backward(axis: int, saved: tuple[Array, ...], grad: Array) -> tuple[Array, None]:
    weights, mass, labels = saved
    shared = lax.mul(weights, lax.div(lax.expand_dims(grad, (axis,)), mass))
    return lax.sub(shared, spread_along(grad, labels, axis, weights.shape[axis])), None


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _surprisal(logits: Array, labels: Array, axis: int) -> Array:
    """-log_softmax(logits) at the labels."""
    return _surprisal_forward(logits, labels, axis)[0]


_surprisal.defvjp(_surprisal_forward, _surprisal_backward)


def _class_axis(input: Array, weight: Array | None) -> int:
    if not input.ndim:
        raise ValueError("Expected an input of 1 or more dimensions (got 0)")
    axis = min(1, input.ndim - 1)
    if weight is not None and weight.shape != (input.shape[axis],):
        raise RuntimeError(f"weight tensor should be defined either for all {input.shape[axis]} classes or no classes "
                           f"but got weight tensor of shape: {list(weight.shape)}")
    return axis


def _checked_labels(input: Array, target: Array, axis: int, ignore_index: int) -> tuple[Array, Array]:
    """The labels as int64, and the mask of those that count."""
    if input.ndim == 1 and target.shape == (1,):
        target = target[0]
    shape, classes = input.shape[:axis] + input.shape[axis + 1:], input.shape[axis]
    if target.shape[:1] != shape[:1]:
        raise ValueError(f"Expected input batch_size ({shape[0] if shape else 1}) to match target batch_size "
                         f"({target.shape[0] if target.ndim else 0}).")
    if target.shape != shape:
        raise RuntimeError(f"Expected target size {list(shape)} for an input of {list(input.shape)}, got "
                           f"{list(target.shape)}")
    if target.dtype not in (np.int64, np.uint8):
        raise RuntimeError(f"expected scalar type Long for class labels, but found {target.dtype}. Use .long().")
    labels = cast(target, np.int64)
    counted = lax.ne(labels, np.int64(ignore_index))
    inside = lax.lt(lax.convert_element_type(labels, np.uint64), np.uint64(classes))  # a negative one becomes huge
    require(lax.bitwise_or(inside, lax.bitwise_not(counted)), IndexError,
            f"Target {{}} is out of bounds. There are {classes} classes.", labels)
    return labels, counted


def _reduce_counted(losses: Array, counted: Array, shares: Array | None, reduction: str) -> Array:
    # Selected last, so that the infinite gradient of a mean over nothing stops here.
    zeros = lax.full(losses.shape, 0, losses.dtype)
    weights = lax.convert_element_type(counted, losses.dtype) if shares is None else lax.select(counted, shares, zeros)
    return reduced(lax.select(counted, losses, zeros), reduction, weights)


def _weighted(losses: Array, labels: Array, weight: Array | None) -> tuple[Array, Array | None]:
    if weight is None:
        return losses, None
    shares = take_rows(weight, labels)
    return lax.mul(losses, shares), shares


def _sum_over_classes(array: Array, weight: Array | None, axis: int) -> Array:
    if weight is not None:
        array = array * lax.broadcast_in_dim(weight, array.shape, (axis,))
    return lax.reduce_sum(array, (axis,))


@kernel(FLOATING)
def _nll_loss(input: Array, target: Raw, weight: Array | None, ignore_index: int, reduction: str) -> Array:
    axis = _class_axis(input, weight)
    labels, counted = _checked_labels(input, target, axis, ignore_index)
    losses, shares = _weighted(_negated_pick(input, labels, axis, input.shape[axis]), labels, weight)
    return _reduce_counted(losses, counted, shares, reduction)


@public(FUNCTIONAL, autocast="float32")
def nll_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None,
             ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean") -> Tensor:
    """Minus the log-probability of each label, for an input (C), (N, C) or (N, C, *).

    The mean divides by the number, or the total class weight, of the labels other than `ignore_index`.
    """
    return _nll_loss(input, target, weight, ignore_index, reduction_name(size_average, reduce, reduction))


@kernel(FLOATING, residuals=True)
def _cross_entropy(input: Array, target: Raw, weight: Array | None, smoothing: Scalar | None, ignore_index: int,
                   reduction: str) -> Array:
    axis = _class_axis(input, weight)
    labels, counted = _checked_labels(input, target, axis, ignore_index)
    if smoothing is None:
        losses, shares = _weighted(_surprisal(input, labels, axis), labels, weight)
    else:
        logs, classes = log_softmax_along(input, axis), input.shape[axis]
        losses, shares = _weighted(_negated_pick(logs, labels, axis, classes), labels, weight)
        losses = (1 - smoothing) * losses - smoothing / classes * _sum_over_classes(logs, weight, axis)
    return _reduce_counted(losses, counted, shares, reduction)


@kernel(Promotion(floating_only=True), residuals=True)
def _soft_cross_entropy(input: Array, target: Array, weight: Array | None, smoothing: Scalar | None,
                        reduction: str) -> Array:
    axis = _class_axis(input, weight)
    if smoothing is not None:
        target = (1 - smoothing) * target + smoothing / input.shape[axis]
    return reduced(-_sum_over_classes(log_softmax_along(input, axis) * target, weight, axis), reduction)


@public(FUNCTIONAL, autocast="float32")
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None,
                  ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean",
                  label_smoothing: float = 0.0) -> Tensor:
    """`nll_loss` of the log-softmax of logits. A target with the input's shape holds probabilities, not labels.

    `label_smoothing` is the share of each target that is spread evenly over the classes.
    """
    reduction = reduction_name(size_average, reduce, reduction)
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    smoothing = label_smoothing if label_smoothing > 0 else None
    if not isinstance(input, Tensor) or not isinstance(target, Tensor) or input.shape != target.shape:
        return _cross_entropy(input, target, weight, smoothing, ignore_index, reduction)
    if not target.dtype.is_floating_point:
        raise RuntimeError(f"Expected floating point type for target with class probabilities, got {target.dtype}. "
                           "Labels have one dimension fewer than the input.")
    if ignore_index >= 0:
        raise RuntimeError(f"ignore_index is not supported for floating point target, but got {ignore_index}")
    return _soft_cross_entropy(input, target, weight, smoothing, reduction)


NO_CHUNKS = {"options": "The logits are always computed whole, not in chunks."}


@public(FUNCTIONAL, unsupported=NO_CHUNKS)
def linear_cross_entropy(input: Tensor, linear_weight: Tensor, target: Tensor, *, linear_bias: Tensor | None = None,
                         weight: Tensor | None = None, reduction: str = "mean", ignore_index: int | None = None,
                         label_smoothing: float = 0.0, options: None = None) -> Tensor:  # pylint: disable=unused-argument
    """`cross_entropy` of `linear`, for an input (N, in) or (in,) and a `linear_weight` (C, *, in)."""
    outputs = linear_weight.shape[:-1]
    if input.ndim not in (1, 2) or not outputs or input.ndim == 1 and len(outputs) > 1:
        raise RuntimeError(f"linear_cross_entropy expects an input (N, in) with a weight (C, *, in), or (in,) with "
                           f"(C, in), but got {list(input.shape)} and {list(linear_weight.shape)}")
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"expected a linear_bias of shape {list(outputs)}, but got {list(linear_bias.shape)}")
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError(f"ignore_index cannot be used with class probabilities, but got {ignore_index}")
    # Through the public names, so that autocast treats each half in its own way.
    linear, loss = EXPORTS[FUNCTIONAL]["linear"], EXPORTS[FUNCTIONAL]["cross_entropy"]
    logits = linear(input, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten())
    return loss(logits.unflatten(-1, outputs), target, weight, reduction=reduction, label_smoothing=label_smoothing,
                ignore_index=-100 if ignore_index is None else ignore_index)
