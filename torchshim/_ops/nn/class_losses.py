"""Losses over one class among several: negative log likelihood and cross entropy."""

from __future__ import annotations

import functools

import jax
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._engine.ir.values import Shape
from torchshim._ops.nn.reduction import reduced, reduction_name
from torchshim._ops.nn.rows import row_shift, row_sum, size_as, spread_along, take_along, take_rows
from torchshim._ops.nn.softmax import log_softmax_along
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING, Promotion
from torchshim._tensor.publish import FUNCTIONAL, public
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


def class_axis(shape: Shape, weight: Array | None) -> int:
    """The axis of the classes in scores of this shape, for each of which `weight` must have an entry."""
    if not shape:
        raise ValueError("Expected an input of 1 or more dimensions (got 0)")
    axis = min(1, len(shape) - 1)
    if weight is not None and weight.shape != (shape[axis],):
        raise RuntimeError(f"weight needs one entry for each of the {shape[axis]} classes, "
                           f"but has the shape {list(weight.shape)}")
    return axis


def checked_labels(shape: Shape, target: Array, axis: int, ignore_index: int) -> tuple[Array, Array]:
    """The labels for scores of this shape as int64, and the mask of those that count."""
    if len(shape) == 1 and target.shape == (1,):
        target = target[0]
    wanted, classes = shape[:axis] + shape[axis + 1:], shape[axis]
    if target.shape[:1] != wanted[:1]:
        raise ValueError(f"the input is a batch of {wanted[0] if wanted else 1} and the target one of "
                         f"{target.shape[0] if target.ndim else 0}. Each sample needs one target.")
    if target.shape != wanted:
        raise RuntimeError(f"an input of {list(shape)} needs a target of {list(wanted)}, but got {list(target.shape)}")
    if target.dtype not in (np.int64, np.uint8):
        raise RuntimeError(f"expected scalar type Long for class labels, but found {target.dtype}. Use .long().")
    labels = cast(target, np.int64)
    counted = lax.ne(labels, np.int64(ignore_index))
    inside = lax.lt(labels.astype(np.uint64), size_as(classes, np.uint64))  # a negative one becomes huge
    require(lax.bitwise_or(inside, lax.bitwise_not(counted)), IndexError,
            f"Target {{}} is out of bounds. There are {classes} classes.", labels)
    return labels, counted


def reduce_counted(losses: Array, labels: Array, counted: Array, weight: Array | None, reduction: str) -> Array:
    """Reduce the traced losses that count. The mean divides by their number, or by their labels' total weight."""
    zeros = lax.full(losses.shape, 0, losses.dtype)
    shares = (lax.convert_element_type(counted, losses.dtype) if weight is None
              else lax.select(counted, take_rows(weight, labels), zeros))
    # Selected last, so that the infinite gradient of a mean over nothing stops here.
    return reduced(lax.select(counted, losses, zeros), reduction, shares)


def _weighted(losses: Array, labels: Array, weight: Array | None) -> Array:
    return losses if weight is None else lax.mul(losses, take_rows(weight, labels))


def _sum_over_classes(array: Array, weight: Array | None, axis: int) -> Array:
    if weight is not None:
        array = array * lax.broadcast_in_dim(weight, array.shape, (axis,))
    return lax.reduce_sum(array, (axis,))


@kernel(FLOATING)
def _nll_loss(input: Array, target: Raw, weight: Array | None, ignore_index: int, reduction: str) -> Array:
    axis = class_axis(input.shape, weight)
    labels, counted = checked_labels(input.shape, target, axis, ignore_index)
    losses = _weighted(_negated_pick(input, labels, axis, input.shape[axis]), labels, weight)
    return reduce_counted(losses, labels, counted, weight, reduction)


@public(FUNCTIONAL, autocast="float32")
def nll_loss(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None,
             ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean") -> Tensor:
    """Minus the log-probability of each label, for an input (C), (N, C) or (N, C, *).

    The mean divides by the number, or the total class weight, of the labels other than `ignore_index`.
    """
    return _nll_loss(input, target, weight, ignore_index, reduction_name(size_average, reduce, reduction))


def label_losses(logits: Array, labels: Array, weight: Array | None, smoothing: Array | None, axis: int) -> Array:
    """The weighted cross entropy of each traced label, whether it counts or not."""
    if smoothing is None:
        return _weighted(_surprisal(logits, labels, axis), labels, weight)
    logs, classes = log_softmax_along(logits, axis), logits.shape[axis]
    losses = _weighted(_negated_pick(logs, labels, axis, classes), labels, weight)
    return (1 - smoothing) * losses - smoothing / classes * _sum_over_classes(logs, weight, axis)


@kernel(FLOATING, residuals=True)
def _cross_entropy(input: Array, target: Raw, weight: Array | None, smoothing: Scalar | None, ignore_index: int,
                   reduction: str) -> Array:
    axis = class_axis(input.shape, weight)
    labels, counted = checked_labels(input.shape, target, axis, ignore_index)
    return reduce_counted(label_losses(input, labels, weight, smoothing, axis), labels, counted, weight, reduction)


@kernel(Promotion(floating_only=True), residuals=True)
def _soft_cross_entropy(input: Array, target: Array, weight: Array | None, smoothing: Scalar | None,
                        reduction: str) -> Array:
    axis = class_axis(input.shape, weight)
    if smoothing is not None:
        target = (1 - smoothing) * target + smoothing / input.shape[axis]
    return reduced(-_sum_over_classes(log_softmax_along(input, axis) * target, weight, axis), reduction)


def checked_smoothing(label_smoothing: float) -> float | None:
    """The share of a target that is spread over the classes; None if nothing is."""
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing is a fraction, at most 1, but got {label_smoothing}")
    return label_smoothing if label_smoothing > 0 else None


@public(FUNCTIONAL, autocast="float32")
def cross_entropy(input: Tensor, target: Tensor, weight: Tensor | None = None, size_average: bool | None = None,
                  ignore_index: int = -100, reduce: bool | None = None, reduction: str = "mean",
                  label_smoothing: float = 0.0) -> Tensor:
    """`nll_loss` of the log-softmax of logits. A target with the input's shape holds probabilities, not labels.

    `label_smoothing` is the share of each target that is spread evenly over the classes.
    """
    reduction = reduction_name(size_average, reduce, reduction)
    smoothing = checked_smoothing(label_smoothing)
    if not isinstance(input, Tensor) or not isinstance(target, Tensor) or input.shape != target.shape:
        return _cross_entropy(input, target, weight, smoothing, ignore_index, reduction)
    if not target.dtype.is_floating_point:
        raise RuntimeError(f"a target with the input's shape holds probabilities, which cannot be {target.dtype}. "
                           "Labels have one dimension fewer than the input.")
    if ignore_index >= 0:
        raise RuntimeError(f"ignore_index={ignore_index} names a label, but this target holds probabilities. "
                           "Leave it out, or pass labels.")
    return _soft_cross_entropy(input, target, weight, smoothing, reduction)
