"""Batch and instance normalisation, which keep running statistics for each channel."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.nn.standardize import in_working_dtype, standardize
from torchshim._tensor.aliasing import write_value
from torchshim._tensor.definitions import Array, Scalar
from torchshim._tensor.dispatch import kernel
from torchshim._tensor.publish import FUNCTIONAL, TORCH, public
from torchshim._tensor.strides import like_image
from torchshim._tensor.tensor import Tensor

_NAMES = ("weight", "bias", "running_mean", "running_var")
_CUDNN = {"cudnn_enabled": "It only chooses between PyTorch's GPU kernels."}


def _by_channel(name: str, input: Array, vectors: Sequence[Any]) -> list[Any]:
    """The input, then the weight, the bias and the running statistics shaped to broadcast against it."""
    if input.ndim < 2:
        raise IndexError(f"{name}: expected an input of size (batch, channels, ...), but got {list(input.shape)}")
    channels = input.shape[1]
    for label, item in zip(_NAMES, vectors):
        if item is not None and item.size != channels:
            raise RuntimeError(f"{name}: an input of size {list(input.shape)} has {channels} channels, "
                               f"but {label} has {item.size} elements. It needs one for each channel.")
    wide, *vectors = in_working_dtype(name, input, *vectors)
    return [wide, *(None if item is None else item.reshape(1, channels, *(1,) * (input.ndim - 2)) for item in vectors)]


@kernel(None, differentiable=1, residuals=True, strides=like_image,
        saves=lambda given: () if given["by_instance"] else ("input", "weight"))
def _batch_norm(input: Array, weight: Array | None, bias: Array | None, running_mean: Array | None,
                running_var: Array | None, momentum: Scalar, eps: Scalar, by_instance: bool, saved: bool) -> Array:
    """The output; with `saved` the mean and the inverse deviation; then the new value of each running statistic."""
    name = "instance_norm" if by_instance else "batch_norm"
    wide, scale, shift, *running = _by_channel(name, input, (weight, bias, running_mean, running_var))
    axes = (*(() if by_instance else (0,)), *range(2, input.ndim))
    eps, momentum = cast(eps, wide.dtype), cast(momentum, wide.dtype)
    output, mean, variance = standardize(axes, wide, scale, shift, eps)
    results = [cast(output, input.dtype)]
    if saved:
        dtype = next(item.dtype for item in (weight, bias, running_mean, input) if item is not None)
        results += [cast(item.reshape(-1), dtype) for item in (mean, lax.rsqrt(variance + eps))]
    count = math.prod(input.shape[axis] for axis in axes)
    unbiased = variance * (count / (count - 1) if count > 1 else math.nan)
    for given, old, new in zip((running_mean, running_var), running, (mean, unbiased)):
        if given is not None:
            new = jnp.mean(new, 0, keepdims=True) if by_instance else new
            blend = (1 - momentum) * old + momentum * new if input.size else old
            results.append(cast(blend, given.dtype).reshape(given.shape))
    return tuple(results)


@kernel(None, strides=like_image)
def _frozen_batch_norm(input: Array, weight: Array | None, bias: Array | None, running_mean: Array, running_var: Array,
                       eps: Scalar) -> Array:
    wide, scale, shift, mean, variance = _by_channel("batch_norm", input, (weight, bias, running_mean, running_var))
    inverse = lax.rsqrt(variance + cast(eps, wide.dtype))
    output = (wide - mean) * (inverse if scale is None else inverse * scale)
    return cast(output if shift is None else output + shift, input.dtype)


def _normalize(operands: Sequence[Any], training: bool, momentum: float, eps: float, by_instance: bool = False,
               saved: bool = False) -> Sequence[Tensor]:
    """Normalise (input, weight, bias, running_mean, running_var), and in training update the last two in place."""
    running = [item for item in operands[3:] if item is not None]
    for item in running:
        if expect_tensor("batch_norm", item)._edge is not None and item.requires_grad:
            raise RuntimeError("batch_norm is not differentiable with respect to the running statistics; detach them")
    if expect_tensor("batch_norm", operands[0]).shape == (0,):
        return (operands[0].clone(),)
    if not training:
        if len(running) < 2:
            raise RuntimeError("outside training, the running statistics are used. "
                               "Pass running_mean and running_var, or training=True.")
        return (_frozen_batch_norm(*operands, eps),)
    if len(running) == 1 and not by_instance:
        raise ValueError("only one of running_mean and running_var was given. Pass both, or None for both.")
    results = _batch_norm(*operands, momentum, eps, by_instance, saved)
    for target, new in zip(running, results[len(results) - len(running):]):
        write_value(target, new._storage.read(new._layout, new._offset, True))
    return results


@public(FUNCTIONAL)
def batch_norm(input: Tensor, running_mean: Tensor | None, running_var: Tensor | None, weight: Tensor | None = None,
               bias: Tensor | None = None, training: bool = False, momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """Normalise each channel of (batch, channels, ...).

    In training the batch's own statistics are used, and the running ones move towards them by `momentum`.
    """
    shape = expect_tensor("batch_norm", input).shape
    if training and shape[0] == 1 and math.prod(shape[2:]) == 1:
        raise ValueError(f"an input of size {shape} has one value per channel, too few for a variance in training. "
                         "Use a larger batch, drop_last=True or eval().")
    if eps < 0 or training and not eps:
        raise ValueError(f"batch_norm eps must be positive in training and not negative otherwise, but got {eps}")
    return _normalize((input, weight, bias, running_mean, running_var), bool(training), momentum, eps)[0]


@public(TORCH, name="batch_norm", ignored=_CUDNN)
def _root_batch_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
                     running_var: Tensor | None, training: bool, momentum: float, eps: float,
                     cudnn_enabled: bool) -> Tensor:
    """`nn.functional.batch_norm`, with the parameters before the statistics."""
    del cudnn_enabled
    return _normalize((input, weight, bias, running_mean, running_var), training, momentum, eps)[0]


@public(TORCH)
def native_batch_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
                      running_var: Tensor | None, training: bool, momentum: float, eps: float) -> tuple[Tensor, ...]:
    """`batch_norm`, with the batch's mean and inverse deviation. Outside training those two are empty."""
    if training and not expect_tensor("native_batch_norm", input).numel():
        raise RuntimeError(f"native_batch_norm needs at least one element, but got size {list(input.shape)}")
    results = _normalize((input, weight, bias, running_mean, running_var), training, momentum, eps, saved=True)
    if training:
        return tuple(results[:3])
    return results[0], *(item.new_empty(0) for item in (running_mean, running_var) if item is not None)


@public(FUNCTIONAL)
def instance_norm(input: Tensor, running_mean: Tensor | None = None, running_var: Tensor | None = None,
                  weight: Tensor | None = None, bias: Tensor | None = None, use_input_stats: bool = True,
                  momentum: float = 0.1, eps: float = 1e-05) -> Tensor:
    """Normalise each channel of each sample of (batch, channels, ...), by its own statistics or the running ones."""
    if use_input_stats and math.prod(expect_tensor("instance_norm", input).shape[2:]) == 1:
        raise ValueError(f"an input of size {input.shape} has one position per channel, too few for a variance. "
                         "Use a larger input, or running statistics in eval().")
    return _root_instance_norm(input, weight, bias, running_mean, running_var, use_input_stats, momentum, eps, False)


@public(TORCH, name="instance_norm", ignored=_CUDNN)
def _root_instance_norm(input: Tensor, weight: Tensor | None, bias: Tensor | None, running_mean: Tensor | None,
                        running_var: Tensor | None, use_input_stats: bool, momentum: float, eps: float,
                        cudnn_enabled: bool) -> Tensor:
    """`nn.functional.instance_norm`, with the parameters before the statistics."""
    del cudnn_enabled
    operands = (input, weight, bias, running_mean, running_var)
    return _normalize(operands, use_input_stats, momentum, eps, by_instance=True)[0].contiguous()
