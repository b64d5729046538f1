"""Softmax and normalisation. Where their statistics span shards, they are spelt out in reductions that keep those."""

from __future__ import annotations

import math
from typing import Any

import torchshim as torch
from torchshim._tensor.modes import grad_enabled
from torchshim.distributed.tensor._calls import Call, all_but, is_occupied, narrowed, rule_for, settled, widened
from torchshim.distributed.tensor._dtensor import twin_of
from torchshim.distributed.tensor._plans import Rule
from torchshim.distributed.tensor._rules.reductions import is_cut


@rule_for("softmax log_softmax softmin")
def _softmax(call: Call) -> Any:
    tensor = call.first
    if call["dim"] is None or not tensor.ndim:
        return NotImplemented
    dim, dtype = call.dim(), call["dtype"] or tensor.dtype
    if not is_cut(tensor, [dim]) or not is_occupied(tensor, dim) or not dtype.is_floating_point:
        return call.run(Rule([all_but(tensor.ndim, dim)], range(tensor.ndim)))
    wide = widened(settled(-tensor if call.name == "softmin" else tensor).to(dtype))
    shifted = wide - wide.detach().amax(dim, True)
    weights = shifted.exp()
    mass = weights.sum(dim, True)
    return narrowed(shifted - mass.log() if call.name == "log_softmax" else weights / mass, call, dtype)


@rule_for("normalize")
def _normalize(call: Call) -> Any:
    tensor = settled(call.first)
    return tensor / tensor.norm(call["p"], call["dim"], True).clamp_min(call["eps"])


def _affine(normal: Any, call: Call, shape: list[int]) -> Any:
    """The end of a normalisation: its weight and bias, in a shape that broadcasts."""
    if call["weight"] is not None:
        normal = normal * call["weight"].reshape(shape)
    if call.get("bias") is not None:
        normal = normal + call["bias"].reshape(shape)
    return narrowed(normal, call, call.first.dtype)


@rule_for("layer_norm rms_norm")
def _layer_norm(call: Call) -> Any:
    tensor = call.first
    call.local(*map(twin_of, call.tensors))
    dims = list(range(tensor.ndim - len(call["normalized_shape"]), tensor.ndim))
    if not is_cut(tensor, dims) or not tensor.is_floating_point():
        return call.run(call.rule(range(tensor.ndim), input=all_but(tensor.ndim, *dims)))
    wide = widened(settled(tensor))
    centred = wide - settled(wide.mean(dims, True)) if call.name == "layer_norm" else wide
    eps = torch.finfo(wide.dtype).eps if call["eps"] is None else call["eps"]
    return _affine(centred * (centred.square().mean(dims, True) + eps).rsqrt(), call, list(call["normalized_shape"]))


@rule_for("batch_norm")
def _batch_norm(call: Call) -> Any:
    tensor = call.first
    call.local(*map(twin_of, call.tensors))
    dims, count = [0, *range(2, tensor.ndim)], math.prod(tensor.shape[:1] + tensor.shape[2:])
    if tensor.ndim < 2 or not tensor.numel() or call["training"] and count < 2:
        return NotImplemented
    if not call["training"] or not is_cut(tensor, dims):
        channels = [1 if is_occupied(tensor, 1) and is_cut(tensor, [1]) else None]
        return call.run(call.rule(range(tensor.ndim), input=[0, *channels, *dims[1:]] if not call["training"]
                                  else [None, *channels, *[None] * (tensor.ndim - 2)], weight=channels, bias=channels,
                                  running_mean=channels, running_var=channels)._replace(in_place=True))
    wide = widened(settled(tensor))
    mean = settled(wide.mean(dims, True))
    centred = wide - mean
    variance = settled(centred.square().mean(dims, True))
    with grad_enabled(False):
        for running, new in ((call["running_mean"], mean), (call["running_var"], variance * (count / (count - 1)))):
            if running is not None:
                running.copy_((1 - call["momentum"]) * running + call["momentum"] * new.reshape(running.shape))
    return _affine(centred * (variance + call["eps"]).rsqrt(), call, [-1, *[1] * (tensor.ndim - 2)])


@rule_for("group_norm instance_norm local_response_norm prelu")
def _by_sample(call: Call) -> Any:
    tensor = call.first
    if tensor.ndim < 2 or call.get("running_mean") is not None or call.get("running_var") is not None:
        return NotImplemented
    return call.run(call.rule([0], input=[0 if is_occupied(tensor, 0) else None, *[None] * (tensor.ndim - 1)]))
