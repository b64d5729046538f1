"""Normalisations without running statistics: layer, group, root-mean-square and local response."""

from __future__ import annotations

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax

from torchshim._engine.ir.casts import cast
from torchshim._engine.ir.values import Shape
from torchshim._ops.arguments import expect_tensor
from torchshim._ops.nn.standardize import in_working_dtype, mean_over, standardize
from torchshim._tensor import dtypes
from torchshim._tensor.definitions import Array, Raw, Scalar
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op, public
from torchshim._tensor.strides import like_image, like_input
from torchshim._tensor.tensor import Tensor

_CUDNN = "It only chooses between PyTorch's GPU kernels."


def _trailing_axes(name: str, input: Array, shape: Sequence[int], **parameters: Array | None) -> Shape:
    """The axes that `normalized_shape` describes."""
    if not isinstance(shape, tuple):
        raise TypeError(f"{name}(): argument 'normalized_shape' must be a tuple of ints, not {type(shape).__name__}")
    if not shape:
        raise RuntimeError(f"{name} got an empty normalized_shape. Give the sizes of the last dimensions.")
    for label, item in parameters.items():
        if item is not None and item.shape != shape:
            raise RuntimeError(f"{name}: expected a {label} of the normalized_shape {list(shape)}, but got one of size "
                               f"{list(item.shape)}")
    if input.shape[-len(shape):] != shape:
        error = ValueError if name == "rms_norm" and input.ndim < len(shape) else RuntimeError
        raise error(f"{name}: the input's shape, {list(input.shape)}, has to end in normalized_shape={list(shape)}")
    return tuple(range(input.ndim - len(shape), input.ndim))


def _with_statistics(input: Array, parameters: Sequence[Array | None], results: Sequence[Array], eps: Array,
                     shape: Shape) -> tuple[Array, ...]:
    """The output, the mean and the inverse deviation, as the `native_` functions return them."""
    output, mean, variance = results
    dtype = next(item.dtype for item in (*parameters, input) if item is not None)
    inverse = lax.rsqrt(variance + cast(eps, variance.dtype))
    # Made anew, so that the backward pass does not read these outputs, which carry no second derivative.
    statistics = jnp.stack([mean, inverse]).reshape(2, *shape)
    return output, cast(statistics[0], dtype), cast(statistics[1], dtype)


def _layer_norm(input: Array, shape: Sequence[int], weight: Array | None, bias: Array | None,
                eps: Array) -> tuple[Array, ...]:
    axes = _trailing_axes("layer_norm", input, shape, weight=weight, bias=bias)
    wide, *parameters = in_working_dtype("layer_norm", input, weight, bias)
    scale, shift = (None if item is None else lax.expand_dims(item, range(axes[0])) for item in parameters)
    output, mean, variance = standardize(axes, wide, scale, shift, cast(eps, wide.dtype))
    return cast(output, input.dtype), mean, variance


@op(FUNCTIONAL, promote=None, residuals=True, autocast="float32")
def layer_norm(input: Array, normalized_shape: Sequence[int], weight: Array | None = None, bias: Array | None = None,
               eps: Scalar = 1e-05) -> Array:
    """Normalise over the trailing dimensions that `normalized_shape` gives, then scale and shift each element."""
    return _layer_norm(input, normalized_shape, weight, bias, eps)[0]


@public(TORCH, name="layer_norm", autocast="float32", ignored={"cudnn_enable": _CUDNN})
def _root_layer_norm(input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None,
                     bias: Tensor | None = None, eps: float = 1e-05, cudnn_enable: bool = True) -> Tensor:
    """The same as `nn.functional.layer_norm`."""
    del cudnn_enable
    return layer_norm(input, normalized_shape, weight, bias, eps)


@op(TORCH, promote=None, differentiable=1, residuals=True, autocast="float32")
def native_layer_norm(input: Array, normalized_shape: Sequence[int], weight: Array | None, bias: Array | None,
                      eps: Scalar) -> Array:
    """`layer_norm`, with the mean and the inverse deviation."""
    results = _layer_norm(input, normalized_shape, weight, bias, eps)
    return _with_statistics(input, (weight, bias), results, eps, results[1].shape)


def _by_groups(input: Array, groups: int, weight: Array | None, bias: Array | None, eps: Array) -> tuple[Array, ...]:
    if input.ndim < 2 or groups <= 0 or input.shape[1] % groups:
        raise RuntimeError(f"group_norm: expected an input of size (batch, channels, ...) whose channels divide into "
                           f"num_groups, but got size {list(input.shape)} and num_groups={groups}")
    batch, channels, *space = input.shape
    for label, item in (("weight", weight), ("bias", bias)):
        if item is not None and item.size != channels:
            raise RuntimeError(f"group_norm: expected a {label} with one element for each of the {channels} channels, "
                               f"but got one of size {list(item.shape)}")
    wide, *parameters = in_working_dtype("group_norm", input, weight, bias)
    scale, shift = (None if item is None else item.reshape(1, groups, channels // groups, 1) for item in parameters)
    grouped = wide.reshape(batch, groups, channels // groups, math.prod(space))
    output, mean, variance = standardize((2, 3), grouped, scale, shift, cast(eps, wide.dtype))
    return cast(output.reshape(input.shape), input.dtype), mean, variance


@op(TORCH, promote=None, residuals=True, strides=like_image, autocast="float32", ignored={"cudnn_enabled": _CUDNN})
def group_norm(input: Array, num_groups: int, weight: Array | None = None, bias: Array | None = None,
               eps: Scalar = 1e-05, cudnn_enabled: bool = True) -> Array:
    """`nn.functional.group_norm`, which here also takes a single value for each group."""
    del cudnn_enabled
    return _by_groups(input, num_groups, weight, bias, eps)[0]


@public(FUNCTIONAL, name="group_norm", autocast="float32")
def _checked_group_norm(input: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None,
                        eps: float = 1e-05) -> Tensor:
    """Normalise each group of channels in each sample of (batch, channels, ...), then scale and shift each channel."""
    if expect_tensor("group_norm", input).ndim >= 2 and input.numel() == num_groups:
        raise ValueError(f"an input of size {list(input.shape)} leaves one value in each of {num_groups} groups, "
                         "too few for a variance")
    return group_norm(input, num_groups, weight, bias, eps)


@op(TORCH, promote=None)
def native_group_norm(input: Array, weight: Array | None, bias: Array | None, N: int, C: int, HxW: int, group: int,
                      eps: Scalar) -> Array:
    """`group_norm` of an input seen as (N, C, HxW), with the (N, group) mean and inverse deviation."""
    if input.size != N * C * HxW:
        raise RuntimeError(f"native_group_norm: an input of size {list(input.shape)} is not {N} x {C} x {HxW}")
    output = _by_groups(input.reshape(N, C, HxW), group, weight, bias, eps)[0]
    # The statistics carry a gradient here, which those of `standardize` do not.
    grouped = in_working_dtype("group_norm", input)[0].reshape(N, group, C // group * HxW)
    mean = mean_over(grouped, (2,))
    results = (output.reshape(input.shape), mean, mean_over((grouped - mean) ** 2, (2,)))
    return _with_statistics(input, (weight, bias), results, eps, (N, group))


@op(TORCH, FUNCTIONAL, promote=None, autocast="float32", strides=like_image)
def rms_norm(input: Array, normalized_shape: Sequence[int], weight: Raw | None = None,
             eps: Scalar | None = None) -> Array:
    """Divide by the root mean square over the trailing dimensions. `eps` defaults to the working dtype's epsilon."""
    axes = _trailing_axes("rms_norm", input, normalized_shape, weight=weight)
    wide = input if input.dtype.kind == "c" else in_working_dtype("rms_norm", input)[0]
    floor = np.finfo(wide.dtype).eps if eps is None else cast(eps, wide.dtype)
    output = wide * lax.rsqrt(mean_over(wide * wide, axes) + floor)
    return cast(output if weight is None else output * cast(weight, wide.dtype), input.dtype)


@op(FUNCTIONAL, autocast="float32",
    differences="Under CPU autocast a 3D input gives float32 too, where PyTorch keeps its dtype.", strides=like_input)
def local_response_norm(input: Array, size: int, alpha: Scalar = 0.0001, beta: Scalar = 0.75,
                        k: Scalar = 1.0) -> Array:
    """input / (k + alpha * m) ** beta, where m is the mean square over `size` neighbouring channels."""
    if input.ndim < 3:
        raise ValueError(f"local_response_norm: expected an input of 3 or more dimensions, but got {input.ndim}")
    if not input.size:
        return input
    if size < 1:
        raise RuntimeError(f"local_response_norm: size must be at least 1, but got {size}")
    if input.dtype.kind != "f" and input.dtype != np.int64:
        raise NotImplementedError(f"local_response_norm is not implemented for torch.{input.dtype}; use .float()")
    rest = input.ndim - 2
    total = lax.reduce_window(input * input, np.zeros((), input.dtype), lax.add, (1, size, *(1,) * rest),
                              (1,) * input.ndim, ((0, 0), (size // 2, (size - 1) // 2), *((0, 0),) * rest))
    mean = total // size if input.dtype == np.int64 else total * (1 / size)
    dtype = dtypes.Default.floating._numpy if input.dtype == np.int64 else input.dtype
    input, mean, alpha, beta, k = (cast(item, dtype) for item in (input, mean, alpha, beta, k))
    return input * (k + mean * alpha) ** -beta
