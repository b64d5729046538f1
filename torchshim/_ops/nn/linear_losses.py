"""A linear layer and its cross entropy in one, which need not hold all the logits at once."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.nn.class_losses import checked_labels, checked_smoothing, class_axis, label_losses, reduce_counted
from torchshim._ops.nn.linear import affine
from torchshim._ops.nn.losses import ANY_FLOATS
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import EXPORTS, FUNCTIONAL, public
from torchshim._tensor.tensor import Tensor


@kernel(ANY_FLOATS)
def _chunked_cross_entropy(input: Array, matrix: Array, bias: Array | None, target: Raw, weight: Array | None,
                           smoothing: Scalar | None, ignore_index: int, reduction: str, size: int, dtype: Any) -> Array:
    result, shape = input.dtype, (len(input), len(matrix))
    labels, counted = checked_labels(shape, target, class_axis(shape, weight), ignore_index)
    dtype = np.float64 if dtype == np.float64 else result
    input, matrix, bias, weight, smoothing = (None if item is None else cast(item, dtype)
                                              for item in (input, matrix, bias, weight, smoothing))
    count = -(-len(input) // size)
    chunks = [jnp.pad(item, [(0, count * size - len(item)), (0, 0)][:item.ndim]).reshape(count, size, *item.shape[1:])
              for item in (input, labels)]
    # Without the checkpoint, the backward loop would read every chunk's probabilities from the forward one.
    losses = lax.map(jax.checkpoint(lambda chunk: label_losses(affine(chunk[0], matrix, bias), chunk[1], weight,
                                                               smoothing, 1), prevent_cse=False), chunks)
    return cast(reduce_counted(losses.reshape(-1)[:len(labels)], labels, counted, weight, reduction), result)


def _chunk_size(options: Any, rows: int, classes: int, width: int) -> int:
    """The rows in a chunk. "aspect_ratio:k" makes its logits take a k-th of the input's memory."""
    if options.batch_chunk_size is not None or options.chunking_method is None:
        return min(options.batch_chunk_size or rows, rows)
    share = 2 if options.chunking_method == "auto" else int(options.chunking_method.partition(":")[2] or 1)
    return min(math.ceil(rows * max(width, 1) / max(classes, 1) / share), rows)


@public(FUNCTIONAL)
def linear_cross_entropy(input: Tensor, linear_weight: Tensor, target: Tensor, *, linear_bias: Tensor | None = None,
                         weight: Tensor | None = None, reduction: str = "mean", ignore_index: int | None = None,
                         label_smoothing: float = 0.0, options: Any = None) -> Tensor:
    """`cross_entropy` of `linear`, for an input (N, in) or (in,) and a `linear_weight` (C, *, in).

    With `options`, the logits for labels (N) are made a chunk of rows at a time, and again in the backward pass.
    """
    outputs = linear_weight.shape[:-1]
    if (input.ndim not in (1, 2) or not outputs or input.ndim == 1 and len(outputs) > 1
            or input.shape[-1] != linear_weight.shape[-1]):
        raise RuntimeError(f"linear_cross_entropy expects an input (N, in) with a weight (C, *, in), or (in,) with "
                           f"(C, in), but got {list(input.shape)} and {list(linear_weight.shape)}")
    if linear_bias is not None and linear_bias.shape != outputs:
        raise RuntimeError(f"expected a linear_bias of shape {list(outputs)}, but got {list(linear_bias.shape)}")
    if ignore_index is not None and target.is_floating_point():
        raise RuntimeError(f"ignore_index cannot be used with class probabilities, but got {ignore_index}")
    ignore_index = -100 if ignore_index is None else ignore_index
    if options is not None and input.ndim == linear_weight.ndim == 2 and len(input) and not target.is_floating_point():
        return _chunked_cross_entropy(input, linear_weight, linear_bias, target, weight,
                                      checked_smoothing(label_smoothing), ignore_index, reduction,
                                      _chunk_size(options, len(input), *linear_weight.shape), options.acc_dtype)
    # Through the public names, so that autocast treats each half in its own way.
    linear, loss = EXPORTS[FUNCTIONAL]["linear"], EXPORTS[FUNCTIONAL]["cross_entropy"]
    logits = linear(input, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten())
    return loss(logits.unflatten(-1, outputs), target, weight, reduction=reduction, label_smoothing=label_smoothing,
                ignore_index=ignore_index)
