"""Convolution, pooling, normalisation and resampling."""

import functools

import torch as pytorch

from testing.opinfo.known import HALVES, Compare, Tolerance, Widened


def sum_then_bias(name, torch, result, input, weight, bias=None, **kwargs):
    """torchshim's result as it is; for PyTorch, its float32 sum rounded once, plus the bias."""
    if torch is not pytorch:
        return result
    total = getattr(pytorch.nn.functional, name)(input.float(), weight.float(), **kwargs).to(input.dtype)
    return total if bias is None else total + bias.reshape(-1, *(1,) * (weight.ndim - 2))


def joined(torch, result, *_, **__):
    """The shapes of several results, and their elements in one tensor."""
    return [tuple(item.shape) for item in result], torch.cat([item.flatten() for item in result])


ENTRIES = [
    Compare("native_group_norm", "PyTorch drops the gradient of the mean or of the inverse deviation unless both have "
            "one, so they are differentiated together.", canonical=joined),
    Widened("nn.functional.layer_norm native_layer_norm", "Normalising one element has the gradient 0, where PyTorch "
            "leaves a rounding error, times 1 / sqrt(eps).", "float32", lambda sample: sample.input.shape == (1,)),
    Tolerance("grid_sampler_2d",
              "Beyond the border all four bicubic taps read one pixel, so the grid's gradient is 0. Both sides leave "
              "a rounding error there, times half the width.", dtypes="float32",
              when=lambda sample: sample.args[1:3] == (2, 1), limits=(1e-4, 5e-5)),
    *(Widened(name, "PyTorch rounds intermediate steps to 16 bits.", HALVES)
      for name in ("grid_sampler_2d", "grid_sampler_3d", *(f"nn.functional.{item}" for item in (
          "adaptive_avg_pool3d", "grid_sample", "instance_norm", "interpolate.area", "interpolate.bicubic",
          "interpolate.bilinear", "interpolate.linear", "interpolate.trilinear")))),
    *(Compare(f"nn.functional.{name}", "Where a 16-bit convolution rounds varies with PyTorch's kernel. The "
              "reference is its float32 sum, rounded, plus the bias.", HALVES,
              canonical=functools.partial(sum_then_bias, name))
      for name in (f"{kind}{rank}d" for kind in ("conv", "conv_transpose") for rank in (1, 2, 3))),
]
