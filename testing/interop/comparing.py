"""Comparing what JAX computes from a module with what PyTorch computes from the same one."""

import types

import jax
import numpy as np
import pytest
import torch as pytorch

import torchshim
from torchshim.interop import as_jax


def thorough_but(names, *quick):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.thorough) for name in names]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def integers(high, *shape):
    return np.random.default_rng(shape).integers(high, size=shape)


def built(build, torch=torchshim):
    torch.manual_seed(0)
    return build(torch)


def assert_close(actual, expected, tolerance=1e-4):
    """Two trees of arrays or tensors agree, to a part of each array's largest element."""

    def check(path, ours, theirs):
        ours, theirs = (np.asarray(item.detach() if hasattr(item, "detach") else item) for item in (ours, theirs))
        assert ours.shape == theirs.shape, path
        np.testing.assert_allclose(ours, theirs, 0, tolerance * np.abs(theirs).max(initial=1e-2), err_msg=str(path))

    jax.tree.map_with_path(check, actual, expected)


def on_pytorch(build, *arrays):
    """A module's output, the gradients of its mean square by the parameters and the first input, and the buffers."""
    model, inputs = built(build, pytorch), list(map(pytorch.tensor, arrays))
    inputs[0].requires_grad_(inputs[0].is_floating_point())
    output = model(inputs[0].clone(), *inputs[1:]).float()
    output.square().mean().backward()
    gradients = {name: 0 * item if item.grad is None else item.grad for name, item in model.named_parameters()}
    return output, gradients, inputs[0].grad, {name: item for name, item in model.named_buffers()
                                               if name in model.state_dict()}


def agree_under(transform, build, *arrays, tolerance=1e-4):
    """`on_pytorch`, through `apply` under a transform."""
    apply, params, buffers = as_jax(built(build))

    def loss(params, buffers, *inputs):
        output, buffers = apply(params, buffers, *inputs)
        return (output.astype("float32") ** 2).mean(), (output.astype("float32"), buffers)

    floating = arrays[0].dtype.kind == "f"
    function = transform(jax.grad(loss, (0, 2)[:1 + floating], has_aux=True))
    gradients, (output, buffers) = function(params, buffers, *arrays)
    assert_close((output, gradients[0], gradients[1] if floating else None, buffers), on_pytorch(build, *arrays),
                 tolerance)


def module_of(torch, forward, **members):
    """A module with these members, whose `forward` is a function of it and the inputs."""
    model = types.new_class("Model", (torch.nn.Module,), exec_body=lambda body: body.update(forward=forward))()
    for name, item in members.items():
        setattr(model, name, item)
    return model
