"""Folding a batch norm in eval mode into the layer before it."""

from __future__ import annotations

import copy
from typing import Any

from torchshim._tensor.tensor import Tensor
from torchshim.nn.parameter import Parameter

__all__ = ["fuse_conv_bn_eval", "fuse_conv_bn_weights", "fuse_linear_bn_eval", "fuse_linear_bn_weights"]


def fuse_conv_bn_weights(conv_w: Tensor, conv_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float,
                         bn_w: Tensor | None, bn_b: Tensor | None,
                         transpose: bool = False) -> tuple[Parameter, Parameter]:
    """The weight and bias of one convolution that does the work of a convolution and a batch norm."""
    scale = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    weight = conv_w * scale.reshape([-1 if axis == transpose else 1 for axis in range(conv_w.dim())])
    bias = ((0 if conv_b is None else conv_b) - bn_rm) * scale + (0 if bn_b is None else bn_b)
    return (Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
            Parameter(bias.to((conv_w if conv_b is None else conv_b).dtype),
                      conv_b is not None and conv_b.requires_grad))


def fuse_linear_bn_weights(linear_w: Tensor, linear_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float,
                           bn_w: Tensor, bn_b: Tensor) -> tuple[Parameter, Parameter]:
    """The weight and bias of one linear layer that does the work of a linear layer and a batch norm."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: Any, bn: Any, transpose: bool = False) -> Any:
    """A copy of a convolution with a batch norm folded in. Set `transpose` for a transposed convolution."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError("both layers must be in eval mode, and the batch norm must have running statistics")
    fused = copy.deepcopy(conv)
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, bn.running_mean, bn.running_var, bn.eps,
                                                    bn.weight, bn.bias, transpose)
    return fused


def fuse_linear_bn_eval(linear: Any, bn: Any) -> Any:
    """A copy of a linear layer with a batch norm over its outputs folded in."""
    if bn.num_features not in (1, linear.out_features):
        raise AssertionError(f"the batch norm has {bn.num_features} features, but the layer has {linear.out_features}")
    return fuse_conv_bn_eval(linear, bn)
