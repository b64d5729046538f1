"""Losses that ask for a margin between scores or distances."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops.nn.activations import log_logistic, rectified
from torchshim._ops.nn.distances import pairwise_distance, plus_float
from torchshim._ops.nn.losses import ANY_FLOATS, scaled
from torchshim._ops.nn.reduction import check_reduction, reduced, reduction_name
from torchshim._ops.nn.rows import take_along, take_rows
from torchshim._tensor.definitions import Array, Raw, Scalar, broadcast_shapes
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING, INT_TO_FLOAT, Promotion
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.strides import led_by, like_operands
from torchshim._tensor.tensor import Tensor


def _hinge(array: Array) -> Array:
    """max(array, 0). Unlike a ReLU, it passes the gradient on at zero."""
    return jnp.where(array < 0, 0, array)


@kernel(FLOATING, strides=like_operands)
def _soft_margin_loss(input: Array, target: Raw, reduction: str) -> Array:
    return reduced(-log_logistic(scaled(input, cast(target, input.dtype))), reduction)


@public(FUNCTIONAL, autocast="float32")
def soft_margin_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None,
                     reduction: str = "mean") -> Tensor:
    """log(1 + exp(-target * input)), for targets of 1 and -1."""
    return _soft_margin_loss(input, target, reduction_name(size_average, reduce, reduction))


@kernel(ANY_FLOATS)
def _multilabel_soft_margin_loss(input: Array, target: Array, weight: Array | None, reduction: str) -> Array:
    broadcast_shapes([input.shape, target.shape])
    losses = scaled((target - 1) * log_logistic(-input) - target * log_logistic(input), weight)
    if not input.ndim:
        raise IndexError("multilabel_soft_margin_loss expects an input with a dimension of classes, but got a 0-d one")
    return reduced(losses.sum(input.ndim - 1) / input.shape[-1], reduction)


@public(FUNCTIONAL)
def multilabel_soft_margin_loss(input: Tensor, target: Tensor, weight: Tensor | None = None,
                                size_average: bool | None = None, reduce: bool | None = None,
                                reduction: str = "mean") -> Tensor:
    """`binary_cross_entropy_with_logits`, averaged over the classes of each sample."""
    return _multilabel_soft_margin_loss(input, target, weight, reduction_name(size_average, reduce, reduction))


@kernel(Promotion(to_float=True, widen=False),
        strides=led_by("target"), saves=())  # PyTorch rounds the margin to the input's dtype, which shifts the sum
def _hinge_embedding_loss(input: Array, target: Raw, margin: Scalar, reduction: str) -> Array:
    broadcast_shapes([input.shape, target.shape])
    target = cast(target, input.dtype)
    losses = jnp.where(target != 1, _hinge(margin - input), 0) + jnp.where(target != -1, input, 0)
    return cast(reduced(cast(losses, jnp.promote_types(input.dtype, np.float32)), reduction), input.dtype)


@public(FUNCTIONAL, autocast="float32")
def hinge_embedding_loss(input: Tensor, target: Tensor, margin: float = 1.0, size_average: bool | None = None,
                         reduce: bool | None = None, reduction: str = "mean") -> Tensor:
    """`input` where the target is 1, and max(0, margin - input) where it is -1."""
    return _hinge_embedding_loss(input, target.detach(), margin, reduction_name(size_average, reduce, reduction))


@kernel(strides=led_by("target"), saves=())
def _margin_ranking_loss(input1: Array, input2: Array, target: Array, margin: Scalar, reduction: str) -> Array:
    if not input1.ndim == input2.ndim == target.ndim:
        raise RuntimeError(f"margin_ranking_loss needs equally many dimensions in input1 {list(input1.shape)}, "
                           f"input2 {list(input2.shape)} and target {list(target.shape)}")
    broadcast_shapes([input1.shape, input2.shape, target.shape])
    return reduced(_hinge(plus_float(-target * (input1 - input2), margin)), reduction)


@public(FUNCTIONAL, autocast="float32")
def margin_ranking_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0,
                        size_average: bool | None = None, reduce: bool | None = None,
                        reduction: str = "mean") -> Tensor:
    """max(0, margin - target * (input1 - input2)): a target of 1 asks for `input1` to be the larger."""
    return _margin_ranking_loss(input1, input2, target, margin, reduction_name(size_average, reduce, reduction))


@kernel(INT_TO_FLOAT)
def _cosine_embedding_loss(input1: Array, input2: Array, target: Raw, margin: Scalar, reduction: str) -> Array:
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        raise RuntimeError(f"cosine_embedding_loss expects inputs (N, D) with a target (N), or (D) with a 0-d one, but "
                           f"got {list(input1.shape)}, {list(input2.shape)} and {list(target.shape)}")
    broadcast_shapes([input1.shape, input2.shape, (*target.shape, 1)])
    first, second = ((item * item).sum(-1) + 1e-12 for item in (input1, input2))
    cosine, target = (input1 * input2).sum(-1) / jnp.sqrt(first * second), cast(target, input1.dtype)
    return reduced(jnp.where(target == 1, 1 - cosine, jnp.where(target == -1, _hinge(cosine - margin), 0)), reduction)


@public(FUNCTIONAL, autocast="float32")
def cosine_embedding_loss(input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0,
                          size_average: bool | None = None, reduce: bool | None = None,
                          reduction: str = "mean") -> Tensor:
    """1 - cosine for the pairs whose target is 1, and max(0, cosine - margin) for those whose target is -1."""
    return _cosine_embedding_loss(input1, input2, target.detach(), margin,
                                  reduction_name(size_average, reduce, reduction))


def _score_matrix(name: str, input: Array, target: Array, reduction: str) -> Array:
    check_reduction(reduction)
    if input.ndim > 2 or input.shape[-1:] == (0,):
        raise RuntimeError(f"{name} expects scores (N, C) or (C) with at least one class, but got {list(input.shape)}")
    if target.dtype != np.int64:
        raise RuntimeError(f"expected scalar type Long for the labels of {name}, but found {target.dtype}")
    return jnp.atleast_2d(input)


@kernel(FLOATING)
def _multi_margin_loss(input: Array, target: Raw, margin: Scalar, weight: Array | None, p: int,
                       reduction: str) -> Array:
    scores = _score_matrix("multi_margin_loss", input, target, reduction)
    count, classes = scores.shape
    if target.ndim > 1 or target.size != count:
        raise RuntimeError(f"the target needs one label for each of the {count} samples, "
                           f"but has the shape {list(target.shape)}")
    if weight is not None and (weight.ndim > 1 or weight.size != classes):
        raise RuntimeError(f"weight needs one entry for each of the {classes} classes, "
                           f"but has the shape {list(weight.shape)}")
    require((target >= 0) & (target < classes), RuntimeError, f"target out of range: {{}} of {classes} classes", target)
    labels = target.reshape(count)
    gaps = rectified(margin - take_along(scores, labels, 1)[:, None] + scores) ** p
    losses = jnp.where(lax.iota(np.int64, classes) == labels[:, None], 0, gaps).sum(1) / classes
    if weight is not None:
        losses = losses * take_rows(weight.reshape(classes), labels)
    return reduced(losses if target.ndim else losses[0], reduction)


@public(FUNCTIONAL, autocast="float32")
def multi_margin_loss(input: Tensor, target: Tensor, p: int = 1, margin: float = 1.0, weight: Tensor | None = None,
                      size_average: bool | None = None, reduce: bool | None = None, reduction: str = "mean") -> Tensor:
    """max(0, margin - the label's score + another class's) ** p, summed over those classes and divided by C."""
    if p not in (1, 2):
        raise ValueError(f"the exponent p is 1 or 2, and cannot be {p}")
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"weight must be one-dimensional, but has the shape {list(weight.shape)}")
    return _multi_margin_loss(input, target, margin, weight, int(p), reduction_name(size_average, reduce, reduction))


@kernel(FLOATING)
def _multilabel_margin_loss(input: Array, target: Raw, reduction: str) -> Array:
    scores = _score_matrix("multilabel_margin_loss", input, target, reduction)
    if target.shape != input.shape and not (max(input.ndim, target.ndim) == 1 and input.size == target.size):
        raise RuntimeError(f"the target needs the input's shape, {list(input.shape)}, but has {list(target.shape)}")
    labels, classes = target.reshape(scores.shape), scores.shape[1]
    require((target >= -1) & (target < classes), RuntimeError,
            f"target out of range: {{}} of {classes} classes", target)
    listed = (lax.cummin(labels, 1) >= 0)[:, :, None]  # (sample, label, class), as is what follows
    is_label = (listed & (labels[:, :, None] == lax.iota(np.int64, classes))).any(1, keepdims=True)
    gaps = rectified(1 - jnp.take_along_axis(scores, jnp.maximum(labels, 0), 1)[:, :, None] + scores[:, None])
    losses = jnp.where(listed & ~is_label, gaps, 0).sum((1, 2)) / classes
    return reduced(losses if input.ndim == 2 else losses[0], reduction)


@public(FUNCTIONAL, autocast="float32")
def multilabel_margin_loss(input: Tensor, target: Tensor, size_average: bool | None = None, reduce: bool | None = None,
                           reduction: str = "mean") -> Tensor:
    """max(0, 1 - a label's score + another class's), summed over such pairs and divided by C.

    Each row of `target` lists the sample's labels, up to the first -1.
    """
    return _multilabel_margin_loss(input, target, reduction_name(size_average, reduce, reduction))


def check_margin(margin: float) -> None:
    """Refuse a triplet margin that is not positive."""
    if margin <= 0:
        raise ValueError(f"a triplet loss needs a positive margin, but got {margin}")


@kernel(INT_TO_FLOAT)
def _triplet_margin_loss(near: Array, far: Array, swapped: Array | None, margin: Scalar, reduction: str) -> Array:
    broadcast_shapes([near.shape, far.shape])
    return reduced(_hinge(margin + near - (far if swapped is None else jnp.minimum(far, swapped))), reduction)


@public(FUNCTIONAL)
def triplet_margin_with_distance_loss(anchor: Tensor, positive: Tensor, negative: Tensor, *,
                                      distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
                                      margin: float = 1.0, swap: bool = False, reduction: str = "mean") -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), by default with `pairwise_distance` as d.

    With `swap`, the negative's distance is to the nearer of the anchor and the positive.
    """
    check_margin(margin)
    if not anchor.ndim == positive.ndim == negative.ndim:
        raise RuntimeError(f"anchor is {anchor.ndim}D, positive {positive.ndim}D and negative {negative.ndim}D, "
                           "but a triplet needs equally many dimensions in all three")
    distance = pairwise_distance if distance_function is None else distance_function
    return _triplet_margin_loss(distance(anchor, positive), distance(anchor, negative),
                                distance(positive, negative) if swap else None, margin, reduction)


@public(FUNCTIONAL, autocast="float32")
def triplet_margin_loss(anchor: Tensor, positive: Tensor, negative: Tensor, margin: float = 1.0, p: float = 2,
                        eps: float = 1e-6, swap: bool = False, size_average: bool | None = None,
                        reduce: bool | None = None, reduction: str = "mean") -> Tensor:
    """`triplet_margin_with_distance_loss` with `pairwise_distance` in the p-norm."""
    return triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=lambda first, second: pairwise_distance(first, second, p, eps),
        margin=margin, swap=swap, reduction=reduction_name(size_average, reduce, reduction))
