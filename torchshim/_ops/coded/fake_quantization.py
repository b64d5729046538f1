"""Floating tensors that are rounded as quantization would round them, for training with it in mind."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.kernels import require
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.coded import affine
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Operand, Raw
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import TORCH, public
from torchshim._tensor.tensor import Tensor, alias, host_array, wrap_host


@jax.custom_jvp
def _straight_through(input: Array, rounded: Array, within: Array) -> Array:
    del input, within
    return rounded


_straight_through.defjvps(lambda tangent, _, input, rounded, within: tangent * within, None, None)


@kernel(None, elementwise=True)
def _fake_quantize(input: Array, scale: Operand, zero_point: Operand, least: int, most: int) -> Array:
    fixed = cast(lax.stop_gradient(input), np.float64 if input.dtype.itemsize == 8 else np.float32)
    ties = affine.Ties.AFTER_ROUNDING if zero_point.dtype.kind in "iu" else affine.Ties.FUSED
    codes = affine.steps(fixed, scale, zero_point, ties)
    limited = jnp.where(codes >= least, jnp.minimum(codes, most), least)
    wide = np.float64 if ties is affine.Ties.FUSED else np.float32
    rounded = ((limited.astype(wide) - zero_point.astype(wide)) * scale.astype(np.float32)).astype(np.float32)
    return _straight_through(input, cast(rounded, input.dtype), (limited == codes).astype(input.dtype))


@kernel(None)
def _checked(zero_point: Raw, least: int, most: int) -> Array:
    require((zero_point >= least) & (zero_point <= most), RuntimeError,
            f"a zero point lies from quant_min to quant_max, {least} to {most}, but got {{}}", zero_point)
    return zero_point


def _check(name: str, input: Tensor, least: int, most: int) -> None:
    if not expect_tensor(name, input).dtype.is_floating_point or least > most:
        raise RuntimeError(f"{name}() takes a floating tensor and a quant_min of at most quant_max, but got "
                           f"{input.dtype}, {least} and {most}")


@public(TORCH)
def fake_quantize_per_tensor_affine(input: Tensor, scale: Any, zero_point: Any, quant_min: int,
                                    quant_max: int) -> Tensor:
    """The numbers after quantizing and dequantizing. The gradient passes where the code lies within the limits."""
    _check("fake_quantize_per_tensor_affine", input, quant_min, quant_max)
    if isinstance(zero_point, Tensor):
        zero_point = _checked(alias(zero_point).reshape(()).int(), quant_min, quant_max)
    elif not quant_min <= affine.whole(zero_point) <= quant_max:
        raise RuntimeError(f"a zero point lies from quant_min to quant_max, {quant_min} to {quant_max}, but got "
                           f"{zero_point}")
    scale = alias(scale).reshape(()) if isinstance(scale, Tensor) else float(scale)
    return _fake_quantize(input, scale, zero_point, quant_min, quant_max)


@public(TORCH)
def fake_quantize_per_channel_affine(input: Tensor, scale: Tensor, zero_point: Tensor, axis: int, quant_min: int,
                                     quant_max: int) -> Tensor:
    """As `fake_quantize_per_tensor_affine`, with a scale and a zero point for each index of an axis."""
    _check("fake_quantize_per_channel_affine", input, quant_min, quant_max)
    affine.check_channels(input.shape, axis, scale, zero_point)
    zero_point = alias(zero_point)
    if not zero_point.dtype.is_floating_point:
        zero_point = _checked(zero_point, quant_min, quant_max)
    return _fake_quantize(input, *(affine.along(item, axis, input.ndim) for item in (alias(scale), zero_point)),
                          quant_min, quant_max)


@public(TORCH)
def fused_moving_avg_obs_fake_quant(  # pylint: disable=too-many-arguments,too-many-positional-arguments
        input: Tensor, observer_on: Tensor, fake_quant_on: Tensor, running_min: Tensor, running_max: Tensor,
        scale: Tensor, zero_point: Tensor, averaging_const: float, quant_min: int, quant_max: int, ch_axis: int,
        per_row_fake_quant: bool = False, symmetric_quant: bool = False) -> Tensor:
    """Move a running range towards the input's, choose a scale and a zero point for it, and fake-quantize with them.

    The four tensors of state change in place. An infinite end of the range has not been observed yet.
    """
    rows = alias(input).reshape(1, -1)
    if per_row_fake_quant:
        affine.check_channels(input.shape, ch_axis)
        rows = alias(input).movedim(ch_axis, 0).reshape(input.shape[ch_axis], -1)
        if not running_min.numel():
            for state, start in ((running_min, math.inf), (running_max, -math.inf), (scale, 1), (zero_point, 0)):
                state.resize_(len(rows)).fill_(start)
    if observer_on:
        for state, seen in zip((running_min, running_max), rows.aminmax(dim=1)):
            seen = seen.view(state.shape)
            state.copy_(seen.where(state.isinf(), state + averaging_const * (seen - state)))
    if not fake_quant_on:
        return input.clone()
    chosen = affine.spanning(running_min, running_max, quant_min, quant_max, bool(symmetric_quant))
    for state, new in zip((scale, zero_point), chosen):
        alias(state).copy_(new.view(state.shape))
    if per_row_fake_quant:
        return fake_quantize_per_channel_affine(input, scale, zero_point, ch_axis, quant_min, quant_max)
    return fake_quantize_per_tensor_affine(input, scale, zero_point, quant_min, quant_max)


def _rounding_error(numbers: np.ndarray, low: Any, high: Any, most: int) -> Any:
    """The norm of what quantizing to a range loses, where its start and its step are stored as float16."""
    low = np.float32(np.float16(low))
    step = np.float32(np.float16((high - low) / most)) if high != low else np.float32(1)
    codes = np.clip(np.rint((numbers - low) * (1 / step)), 0, most)
    return np.sqrt(np.square(numbers - (codes * step + low)).cumsum()[-1])


@public(TORCH)
def choose_qparams_optimized(input: Tensor, numel: int, n_bins: int, ratio: float,
                             bit_width: int) -> tuple[Tensor, Tensor]:
    """The upper and the lower end of a range in which the first `numel` elements lose little by quantization.

    A greedy search trims their whole range by one `n_bins`-th at a time, and by at most `ratio` of it.
    """
    if input.dtype is not dtypes.float32 or not 0 < numel <= input.numel() or n_bins < 1:
        raise RuntimeError(f"choose_qparams_optimized() takes from 1 to all of the elements of a float32 tensor and at "
                           f"least one bin, but got {numel} of {input.dtype}{list(input.shape)} and {n_bins}")
    numbers, most = host_array(input).reshape(-1)[:numel], (1 << bit_width) - 1
    best = low, high = numbers.min(), numbers.max()
    with np.errstate(all="ignore"):
        step = (high - low) / np.float32(n_bins)
        least_error = error = _rounding_error(numbers, low, high, most)
        while low + int(n_bins * (1 - ratio)) * step < high and (low + step > low and high - step < high):
            raised = _rounding_error(numbers, low + step, high, most)
            lowered = _rounding_error(numbers, low, high - step, most)
            if error < min(raised, lowered, least_error):
                best, least_error = (low, high), error
            low, high, error = (low + step, high, raised) if raised < lowered else (low, high - step, lowered)
    return wrap_host(np.array(best[1:])), wrap_host(np.array(best[:1]))
