"""Time a jitted optax step through `as_jax` beside the same step written in JAX (handwritten.py), in one process.

    python -m torchshim run bridged.py gpt

The two take turns, a few steps at a time. It prints the median of the ratios of their times, and their last losses.
"""

import argparse
import functools
import itertools
import statistics
import time

import jax
import numpy as np
import optax
import torch
import torch.nn.functional as F

import handwritten
import models
import workload
from torchshim.interop import as_jax

RATE = optax.cosine_decay_schedule(1e-3, 1000)


class WithLoss(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, inputs, targets):
        return F.cross_entropy(self.model(inputs).flatten(0, -2), targets.flatten())


def train(model, batches, optimizer):
    apply, params, buffers = as_jax(WithLoss(model))

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def step(params, state, batch):
        loss, grads = jax.value_and_grad(lambda params: apply(params, buffers, *batch)[0])(params)
        updates, state = optimizer.update(grads, state, params)
        return optax.apply_updates(params, updates), state, loss

    state = optimizer.init(params)
    for batch in itertools.cycle([[jax.numpy.asarray(item.numpy()) for item in pair] for pair in batches]):
        params, state, loss = step(params, state, batch)
        yield float(loss)


def mlp(args):
    return train(models.mlp(), workload.images(args, 64, (784,), 10), optax.adam(RATE))


def gpt(args):
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(RATE, weight_decay=0.01))
    return train(models.GPT(), workload.texts(args, 12, [64] * 4, 65), optimizer)


def started(function):
    """A workload from the common seed, and the time of its first step."""
    torch.manual_seed(0)
    start, steps = time.perf_counter(), function(argparse.Namespace(batch=None, data=np.random.default_rng(0)))
    next(steps)
    return steps, time.perf_counter() - start


def timed(steps, count):
    start = time.perf_counter()
    *_, loss = itertools.islice(steps, count)
    return (time.perf_counter() - start) / count, loss


def main():
    workloads = {"mlp": (mlp, handwritten.mlp, 40), "gpt": (gpt, handwritten.gpt, 4)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=workloads)
    parser.add_argument("--rounds", type=int, default=21)
    args = parser.parse_args()
    *functions, count = workloads[args.name]
    sides = list(map(started, functions))
    rounds = [[timed(steps, count) for steps, _ in sides] for _ in range(args.rounds)]
    for label, (_, first), turns in zip(("as_jax", "handwritten"), sides, zip(*rounds)):
        print(f"{label}: first step {first:.1f} s, then {1e3 * statistics.median(turn[0] for turn in turns):.2f} ms, "
              f"last loss {turns[-1][1]:.4g}")
    print(f"time through as_jax / handwritten: {statistics.median(ours[0] / theirs[0] for ours, theirs in rounds):.2f}")


if __name__ == "__main__":
    main()
