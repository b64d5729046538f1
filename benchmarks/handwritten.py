"""Run a training workload written directly in JAX, and print its figures as workload.py does.

    python handwritten.py gpt

Each step is one jitted function with donated state, on JAX's default settings. PyTorch only supplies the initial
weights and the batches, so that the loss curves can be compared.
"""

import functools
import itertools
import math

import jax
import jax.numpy as jnp
from jax import lax

import models
import workload


def linear(weights, name, x):
    return (x.reshape(-1, x.shape[-1]) @ weights[f"{name}.weight"] + weights[f"{name}.bias"]).reshape(*x.shape[:-1], -1)


def normalised(weights, name, x, axes):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) * lax.rsqrt(variance + 1e-5) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def mlp_logits(weights, x):
    return linear(weights, "4", jax.nn.relu(linear(weights, "2", jax.nn.relu(linear(weights, "0", x)))))


def gpt_logits(weights, ids, depth=4, heads=4):
    x = weights["tokens.weight"][ids] + weights["positions.weight"][:ids.shape[1]]
    for block in (f"blocks.{index}" for index in range(depth)):
        parts = jnp.split(linear(weights, f"{block}.qkv", normalised(weights, f"{block}.attention_norm", x, -1)), 3, -1)
        mixed = jax.nn.dot_product_attention(*(part.reshape(*ids.shape, heads, -1) for part in parts), is_causal=True)
        x = x + linear(weights, f"{block}.out", mixed.reshape(x.shape))
        hidden = linear(weights, f"{block}.mlp.0", normalised(weights, f"{block}.mlp_norm", x, -1))
        x = x + linear(weights, f"{block}.mlp.2", jax.nn.gelu(hidden, approximate=False))
    return linear(weights, "head", normalised(weights, "norm", x, -1))


def conv_norm(weights, prefix, index, x, stride=1):
    kernel = weights[f"{prefix}{index}.weight"]
    x = lax.conv_general_dilated(x, kernel, (stride, stride), [(len(kernel) // 2,) * 2] * 2,
                                 dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return normalised(weights, f"{prefix}{index + 1}", x, (0, 1, 2))


def resnet20_logits(weights, images):
    x = jax.nn.relu(conv_norm(weights, "", 0, images.transpose(0, 2, 3, 1)))
    for block in range(3, 12):
        stride = 2 if f"{block}.shortcut.0.weight" in weights else 1
        body = conv_norm(weights, f"{block}.body.", 3, jax.nn.relu(conv_norm(weights, f"{block}.body.", 0, x, stride)))
        x = jax.nn.relu(body + (conv_norm(weights, f"{block}.shortcut.", 0, x, stride) if stride > 1 else x))
    return linear(weights, "14", x.mean((1, 2)))


def adam(decay, weight, grad, state, rate, step):
    mean, square = 0.9 * state[0] + 0.1 * grad, 0.999 * state[1] + 0.001 * grad * grad
    change = mean / (1 - 0.9 ** step) / (jnp.sqrt(square / (1 - 0.999 ** step)) + 1e-8)
    return weight * (1 - rate * decay) - rate * change, (mean, square)


def sgd(weight, grad, state, rate, _):
    velocity = 0.9 * state[0] + grad + 1e-4 * weight
    return weight - rate * velocity, (velocity,)


def weights_of(model):
    """The parameters by name, with the output axis last, as JAX programs keep them."""
    tables = ("tokens.weight", "positions.weight")
    arrays = {name: jnp.asarray(item.detach().numpy()) for name, item in model.named_parameters()}
    return {name: array if name in tables else array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T
            for name, array in arrays.items()}


def train(model, logits, batches, update, rate, clip=None):
    def loss_of(weights, inputs, targets):
        return -jnp.take_along_axis(jax.nn.log_softmax(logits(weights, inputs)), targets[..., None], -1).mean()

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(weights, state, batch, *numbers):
        loss, grads = jax.value_and_grad(loss_of)(weights, *batch)
        scale = 1
        if clip:
            scale = jnp.minimum(1, clip / (jnp.sqrt(sum(jnp.sum(grad * grad) for grad in grads.values())) + 1e-6))
        pairs = {name: update(weights[name], scale * grads[name], state[name], *numbers) for name in weights}
        return {name: pair[0] for name, pair in pairs.items()}, {name: pair[1] for name, pair in pairs.items()}, loss

    weights = weights_of(model)
    state = {name: tuple(jnp.zeros_like(item) for _ in range(1 if update is sgd else 2))
             for name, item in weights.items()}
    for index, batch in enumerate(itertools.cycle([[jnp.asarray(item.numpy()) for item in pair] for pair in batches])):
        weights, state, loss = step(weights, state, batch, rate * (1 + math.cos(math.pi * index / 1000)) / 2,
                                    index + 1.0)
        yield float(loss)


def mlp(args):
    return train(models.mlp(), mlp_logits, workload.images(args, 64, (784,), 10), functools.partial(adam, 0), 1e-3)


def gpt(args):
    batches = workload.texts(args, 12, [64] * 4, 65)
    return train(models.GPT(), gpt_logits, batches, functools.partial(adam, 0.01), 1e-3, clip=1.0)


def resnet20(args):
    return train(models.resnet20(), resnet20_logits, workload.images(args, 64, (3, 32, 32), 10), sgd, 0.01)


if __name__ == "__main__":
    workload.main({mlp: workload.STEPS[workload.mlp], gpt: workload.STEPS[workload.gpt],
                   resnet20: workload.STEPS[workload.resnet20]})
