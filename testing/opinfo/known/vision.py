"""Convolution, pooling, normalisation and resampling."""

import functools

import torch as pytorch

from testing.opinfo.known import Compare, Tolerance


def widened(item):
    """A sample's argument, in float32 if it is a bfloat16 tensor."""
    return item.float() if isinstance(item, pytorch.Tensor) and item.dtype is pytorch.bfloat16 else item


def in_float32(name, torch, result, *args, **kwargs):
    """torchshim's result as it is; for PyTorch, its float32 result rounded once."""
    if torch is not pytorch:
        return result
    function = functools.reduce(getattr, name.split(".")[:3], pytorch)
    return function(*map(widened, args), **{key: widened(item) for key, item in kwargs.items()}).bfloat16()


def sum_then_bias(name, torch, result, input, weight, bias=None, **kwargs):
    """As `in_float32`, with the bias added to the rounded sum."""
    total = in_float32(name, torch, result, input, weight, **kwargs)
    return total + bias.reshape(-1, *(1,) * (weight.ndim - 2)) if torch is pytorch and bias is not None else total


ENTRIES = [
    Tolerance("nn.functional.layer_norm native_layer_norm",
              "Normalising one element has the gradient 0, which torchshim gives. PyTorch leaves a rounding error, "
              "times 1 / sqrt(eps).", dtypes="float32", when=lambda sample: sample.input.shape == (1,),
              limits=(1e-4, 2e-4)),
    Tolerance("grid_sampler_2d",
              "Beyond the border all four bicubic taps read one pixel, so the grid's gradient is 0. Both sides leave "
              "a rounding error there, times half the width.", dtypes="float32",
              when=lambda sample: sample.args[1:3] == (2, 1), limits=(1e-4, 5e-5)),
    *(Compare(name, "PyTorch rounds intermediate steps to bfloat16, so the reference is its float32 result.",
              dtypes="bfloat16", canonical=functools.partial(in_float32, name))
      for name in ("grid_sampler_2d", "grid_sampler_3d", *(f"nn.functional.{item}" for item in (
          "adaptive_avg_pool3d", "grid_sample", "instance_norm", "interpolate.area", "interpolate.bicubic",
          "interpolate.trilinear")))),
    *(Compare(name, "Where a bfloat16 convolution rounds varies with PyTorch's kernel. The reference is its float32 "
              "sum, rounded, plus the bias.", dtypes="bfloat16", canonical=functools.partial(sum_then_bias, name))
      for name in (f"nn.functional.{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in (1, 2, 3))),
]
