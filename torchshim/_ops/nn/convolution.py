"""Convolutions and their transposes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from torchshim._engine.ir.values import Shape, Spec
from torchshim._ops.nn.geometry import Sizes, per_axis
from torchshim._tensor.definitions import Array
from torchshim._tensor.layouts import Layout
from torchshim._tensor.promotion import SAME
from torchshim._tensor.publish import FUNCTIONAL, TORCH, op
from torchshim._tensor.strides import Arguments, as_images, has_channels_last, in_order, with_axis


def _check(name: str, count: int, operands: Sequence[Any], groups: int, transposed: bool) -> None:
    input, weight, bias = operands
    if input.dtype.kind == "b":
        raise NotImplementedError(f"{name} is not implemented for torch.bool; convert the tensors with .float()")
    if input.ndim - count not in (1, 2):
        raise RuntimeError(f"{name} takes a {count + 2}D batch or one {count + 1}D sample, "
                           f"but got the shape {list(input.shape)}")
    if weight.ndim != count + 2 or 0 in weight.shape[2:]:
        raise RuntimeError(f"{name}: expected a {count + 2}D weight with at least one tap, but got one of size "
                           f"{list(weight.shape)}")
    if not isinstance(groups, int):
        raise TypeError(f"{name}(): argument 'groups' must be an int, not {type(groups).__name__}")
    if groups <= 0 or weight.shape[0] < groups or weight.shape[0] % groups:
        raise RuntimeError(f"{name}: groups must be positive and divide the weight's first dimension, but got "
                           f"groups={groups} and a weight of size {list(weight.shape)}")
    sides = (weight.shape[1] * groups, weight.shape[0])
    inputs, outputs = reversed(sides) if transposed else sides
    if input.shape[-count - 1] != inputs:
        raise RuntimeError(f"a weight of {list(weight.shape)} with groups={groups} takes {inputs} channels, but the "
                           f"input {list(input.shape)} has {input.shape[-count - 1]}. Channels come before the spatial "
                           "dimensions.")
    if bias is not None and bias.shape != (outputs,):
        raise RuntimeError(f"{name}: expected a bias of size [{outputs}] for a weight of size {list(weight.shape)}, "
                           f"but got one of size {list(bias.shape)}")
    if 0 in input.shape[-count:] and 0 not in input.shape[:-count]:
        raise RuntimeError(f"{name}: only the batch or the channels may be empty, but the input has size "
                           f"{list(input.shape)}")


def _correlate(input: Array, weight: Array, bias: Array | None, strides: Shape, padding: Any, **options: Any) -> Array:
    batched = input.ndim == weight.ndim
    result = lax.conv_general_dilated(input if batched else input[None], weight, strides, padding, **options)
    if bias is not None:
        result = result + bias.reshape(1, bias.size, *(1,) * len(strides))
    return result if batched else result[0]


def _reaches(weight: Array, dilation: Shape) -> list[int]:
    """The distance from the first tap to the last, on each axis."""
    return [(taps - 1) * spread for taps, spread in zip(weight.shape[2:], dilation)]


def _forward(name: str, count: int, operands: Sequence[Any], sizes: Sequence[Any], groups: int) -> Array:
    (input, weight, bias), (stride, padding, dilation) = operands, sizes
    strides, spreads = per_axis(name, "stride", stride, count, 1), per_axis(name, "dilation", dilation, count, 1)
    _check(name, count, operands, groups, False)
    reaches = _reaches(weight, spreads)
    if padding == "same":
        if max(strides) > 1:
            raise RuntimeError("padding='same' needs a stride of 1, "
                               f"but got {list(strides)}; give the padding in numbers")
        sides = [(reach // 2, reach - reach // 2) for reach in reaches]
    elif isinstance(padding, str) and padding != "valid":
        raise RuntimeError(f"Invalid padding string: '{padding}'. Use 'same', 'valid' or numbers.")
    else:
        sides = [(pad, pad) for pad in per_axis(name, "padding", 0 if padding == "valid" else padding, count, 0)]
    padded = [size + sum(pair) for size, pair in zip(input.shape[-count:], sides)]
    if any(size <= reach for size, reach in zip(padded, reaches)):
        raise RuntimeError(f"{name}: the kernel spans {[reach + 1 for reach in reaches]} and does not fit in the "
                           f"padded input, {padded}. Use a larger input or more padding.")
    return _correlate(input, weight, bias, strides, sides, rhs_dilation=spreads, feature_group_count=groups)


def _transposed(name: str, count: int, operands: Sequence[Any], sizes: Sequence[Any], groups: int) -> Array:
    (input, weight, bias), (stride, padding, dilation, output_padding) = operands, sizes
    strides, spreads = per_axis(name, "stride", stride, count, 1), per_axis(name, "dilation", dilation, count, 1)
    pads = per_axis(name, "padding", padding, count, 0)
    extras = per_axis(name, "output_padding", output_padding, count, 0)
    _check(name, count, operands, groups, True)
    if any(extra >= max(pair) for extra, *pair in zip(extras, strides, spreads)):
        raise RuntimeError(f"{name}: output_padding={list(extras)} is too large. Along each dimension it stays below "
                           f"the larger of stride={list(strides)} and dilation={list(spreads)}.")
    reaches = _reaches(weight, spreads)
    sides = [(reach - pad, reach - pad + extra) for reach, pad, extra in zip(reaches, pads, extras)]
    space = [(size - 1) * step + 1 + sum(pair) - reach
             for size, step, pair, reach in zip(input.shape[-count:], strides, sides, reaches)]
    if min(space) < 1:
        raise RuntimeError(f"{name}: an input of size {list(input.shape)} would give a result of {space}. "
                           "Use a larger input, or change the padding.")
    inputs, outputs, *taps = weight.shape
    swapped = weight.reshape(groups, inputs // groups, outputs, *taps).swapaxes(1, 2)
    mirrored = jnp.flip(swapped.reshape(groups * outputs, inputs // groups, *taps), range(2, count + 2))
    return _correlate(input, mirrored, bias, (1,) * count, sides, lhs_dilation=strides, rhs_dilation=spreads,
                      feature_group_count=groups)


def _convolved_strides(spec: Spec, arguments: Arguments) -> Layout:
    """The channels are last if the input's or the weight's are. A line is an image of one row, once it is row-major."""
    input, weight = arguments["input"], arguments["weight"]
    batched = len(input.shape) == len(weight.shape)
    operands = ([with_axis(weight, 2)] if len(weight.shape) == 3
                else [weight, input if batched else with_axis(input, 0)])
    last = any(map(has_channels_last, operands)) and (batched or len(weight.shape) < 5)
    return in_order(spec, (*range(1, len(spec.shape)), 0)) if last and not batched else as_images(spec, last)


def _saved(arguments: Arguments) -> tuple[str, ...]:
    return ("weight", "input")[:1 + (len(arguments["input"].shape) == len(arguments["weight"].shape))]


def _define(count: int) -> tuple[Any, Any]:
    def conv(input: Array, weight: Array, bias: Array | None = None, stride: Sizes = 1, padding: Sizes | str = 0,
             dilation: Sizes = 1, groups: int = 1) -> Array:
        return _forward(f"conv{count}d", count, (input, weight, bias), (stride, padding, dilation), groups)

    def conv_transpose(input: Array, weight: Array, bias: Array | None = None, stride: Sizes = 1, padding: Sizes = 0,
                       output_padding: Sizes = 0, groups: int = 1, dilation: Sizes = 1) -> Array:
        return _transposed(f"conv_transpose{count}d", count, (input, weight, bias),
                           (stride, padding, dilation, output_padding), groups)

    conv.__doc__ = f"Slide an (out, in / groups, *taps) weight over the {count} spatial dimensions of the input."
    conv_transpose.__doc__ = f"The transpose of `conv{count}d`, with an (in, out / groups, *taps) weight."
    conv.__name__, conv_transpose.__name__ = f"conv{count}d", f"conv_transpose{count}d"
    publish = op(TORCH, FUNCTIONAL, promote=SAME, strides=_convolved_strides, saves=_saved, autocast="lower")
    return publish(conv), publish(conv_transpose)


conv1d, conv_transpose1d = _define(1)
conv2d, conv_transpose2d = _define(2)
conv3d, conv_transpose3d = _define(3)


@op(TORCH, promote=SAME, strides=_convolved_strides, autocast="lower")
def convolution(input: Array, weight: Array, bias: Array | None, stride: Sizes, padding: Sizes, dilation: Sizes,
                transposed: bool, output_padding: Sizes, groups: int) -> Array:
    """A convolution or its transpose, on a batch with as many spatial dimensions as the weight."""
    if input.ndim != weight.ndim or input.ndim < 3:
        raise RuntimeError(f"convolution: expected an input and a weight of one rank, at least 3, but got sizes "
                           f"{list(input.shape)} and {list(weight.shape)}")
    operands, count = (input, weight, bias), input.ndim - 2
    if transposed:
        return _transposed("convolution", count, operands, (stride, padding, dilation, output_padding), groups)
    return _forward("convolution", count, operands, (stride, padding, dilation), groups)


@op(TORCH, FUNCTIONAL, promote=SAME, autocast="lower")
def conv_tbc(input: Array, weight: Array, bias: Array, pad: int = 0) -> Array:
    """A 1D convolution of a (time, batch, in) input with a (taps, in, out) weight."""
    if input.ndim != 3 or weight.ndim != 3:
        raise RuntimeError(f"conv_tbc: expected a 3D input and weight, but got sizes {list(input.shape)} and "
                           f"{list(weight.shape)}")
    return _forward("conv_tbc", 1, (input.transpose(1, 2, 0), weight.T, bias), (1, pad, 1), 1).transpose(2, 0, 1)
