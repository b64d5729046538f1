"""The connectionist temporal classification loss."""

from __future__ import annotations

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.kernels import require
from torchshim._ops.nn.reduction import reduced
from torchshim._ops.nn.rows import take_along, take_rows
from torchshim._tensor.definitions import Array, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.promotion import FLOATING
from torchshim._tensor.publish import FUNCTIONAL, public
from torchshim._tensor.tensor import Tensor, host_array, wrap_host

_NEVER = -1e30  # the logarithm of zero; a true -inf would put NaN into the gradient of every sum that it enters


def _alignment_loss(log_probs: Array, states: Array, lives: Array, lengths: Array) -> Array:
    """Minus the log-probability of all the paths through `states` (N, 2S + 1): the labels, with blanks around each."""
    count, width = states.shape
    emitted = jnp.take_along_axis(jnp.maximum(log_probs, _NEVER), states[None], 2, mode="clip")

    def shifted(array: Array, by: int, fill: Any) -> Array:
        return jnp.pad(array, ((0, 0), (by, 0)), constant_values=fill)[:, :width]

    may_skip = (states != shifted(states, 2, -1)) & (lax.iota(np.int32, width) % 2 == 1)
    used = lax.iota(np.int64, width) <= 2 * lengths[:, None]

    def step(reached: Array, items: tuple[Array, Array]) -> tuple[Array, Array]:
        arriving = jnp.logaddexp(shifted(reached, 1, _NEVER), jnp.where(may_skip, shifted(reached, 2, _NEVER), _NEVER))
        reached = jnp.where(items[1][:, None], jnp.logaddexp(reached, arriving) + items[0], reached)
        # Kept near zero: the gradient is made of differences, which float32 resolves poorly in the hundreds.
        peak = lax.stop_gradient(jnp.where(used, reached, _NEVER).max(1))
        return jnp.where(used, reached - peak[:, None], _NEVER), peak

    start = jnp.full((count, width), _NEVER, log_probs.dtype).at[:, 0].set(0)
    reached, peaks = lax.scan(step, start, (emitted, lives))
    ends = (take_along(item, 2 * lengths, 1) for item in (reached, shifted(reached, 1, _NEVER)))
    return -(jnp.logaddexp(*ends) + peaks.sum(0))


def _settled(losses: Array, zero_infinity: bool) -> Array:
    return jnp.where(losses > -_NEVER / 2, 0 if zero_infinity else np.inf, losses)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _losses(zero_infinity: bool, *arrays: Array) -> Array:
    return _settled(_alignment_loss(*arrays), zero_infinity)


def _losses_forward(zero_infinity: bool, log_probs: Array, states: Array, lives: Array,
                    lengths: Array) -> tuple[Array, Array]:
    losses, pullback = jax.vjp(lambda varied: _alignment_loss(varied, states, lives, lengths), log_probs)
    # PyTorch adds the probabilities themselves, which the gradient of a log_softmax before the loss takes out again.
    slopes = pullback(jnp.ones_like(losses))[0] + jnp.exp(log_probs)
    slopes = jnp.where((losses > -_NEVER / 2)[:, None], 0 if zero_infinity else np.nan, slopes)
    return _settled(losses, zero_infinity), jnp.where(lives[:, :, None], slopes, 0)


_losses.defvjp(_losses_forward, lambda _, slopes, grad: (slopes * grad[:, None], None, None, None))


@kernel(FLOATING, residuals=True)
def _ctc_loss(log_probs: Array, targets: Raw, places: Raw, input_lengths: Raw, blank: int, reduction: str,
              zero_infinity: bool) -> Array:
    """`places` (N, S) are the positions of each sample's labels in the flat targets, and -1 after them."""
    steps, count, classes = log_probs.shape
    if not 0 <= blank < classes:
        raise RuntimeError(f"blank={blank} is not one of the {classes} classes, which count from 0")
    labels = jnp.where(places < 0, blank, take_rows(targets.reshape(-1), places).astype(np.int64))
    require((labels >= 0) & (labels < classes), RuntimeError,
            f"ctc_loss got the label {{}} of {classes} classes", labels)
    states = jnp.full((count, 2 * places.shape[1] + 1), blank, np.int64).at[:, 1::2].set(labels)
    lengths = (places >= 0).sum(1)
    losses = _losses(zero_infinity, log_probs, states, lax.iota(np.int64, steps)[:, None] < input_lengths, lengths)
    return reduced(losses / jnp.maximum(lengths, 1).astype(losses.dtype) if reduction == "mean" else losses, reduction)


def _lengths(name: str, given: Any, count: int, most: int) -> np.ndarray:
    if isinstance(given, Tensor) and given.is_floating_point():
        raise RuntimeError(f"{name} must be integral, but has {given.dtype}")
    lengths = np.array(host_array(given, "the lengths for ctc_loss") if isinstance(given, Tensor)
                       else [*map(operator.index, given)], np.int64).reshape(-1)
    if len(lengths) != count or lengths.min() < 0 or lengths.max() > most:
        raise RuntimeError(f"Expected {name} to hold {count} values from 0 to {most}, but got {lengths.tolist()}")
    return lengths


@public(FUNCTIONAL, autocast="float32", differences=(
    "Labels outside the classes raise a RuntimeError.",
    "Where a log-probability is -inf, its gradient is 0; PyTorch's is NaN."))
def ctc_loss(log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any, blank: int = 0,
             reduction: str = "mean", zero_infinity: bool = False) -> Tensor:
    """Minus the log-probability of all the alignments of labels with log-probabilities (T, N, C) or (T, C).

    `targets` is padded to (N, S), or is all the labels joined. The mean first divides each loss by its number of
    labels. `zero_infinity` zeroes the loss and the gradient of a sample that is too short for its labels.
    """
    if log_probs.ndim not in (2, 3) or not log_probs.numel() or targets.ndim not in (1, 2):
        raise RuntimeError(f"ctc_loss expects non-empty log_probs (T, N, C) or (T, C) and targets (N, S) or joined, "
                           f"but got {list(log_probs.shape)} and {list(targets.shape)}")
    batch = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    steps = _lengths("input_lengths", input_lengths, batch.shape[1], batch.shape[0])
    sizes = _lengths("target_lengths", target_lengths, batch.shape[1], targets.shape[-1])
    if len(targets) != (len(sizes) if targets.ndim == 2 else sizes.sum()):
        raise RuntimeError(f"targets of shape {list(targets.shape)} do not match the target_lengths {sizes.tolist()}")
    columns = np.arange(targets.shape[1] if targets.ndim == 2 else sizes.max())
    starts = np.arange(len(sizes)) * len(columns) if targets.ndim == 2 else np.cumsum(sizes) - sizes
    places, device = np.where(columns < sizes[:, None], starts[:, None] + columns, -1), log_probs._layout.spec.device
    losses = _ctc_loss(batch, targets.to(log_probs.device), wrap_host(places, device), wrap_host(steps, device), blank,
                       reduction, zero_infinity)
    return losses.squeeze(0) if log_probs.ndim == 2 and reduction == "none" else losses
