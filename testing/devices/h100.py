"""Compile steps for an H100 without one, and print each program's kernels and scratch space as JSON.

It needs JAX's plug-in for CUDA and `ptxas`. h100.txtpb has the card's figures, from XLA's list of GPU specifications.
"""

import itertools
import json
from pathlib import Path

import jax
import numpy as np
from jax.experimental import topologies

import torchshim as torch
from testing.devices import steps
from torchshim._engine.backends import registry
from torchshim._engine.backends.xla import compilation
from torchshim._engine.runtime import policy, recorder


def figures(card, program):
    target = compilation.Target(card, None, {})
    compiled = compilation.Job(program.function, program.signature, target, donated=program.donated).finish().compiled
    entry, memory = compiled.as_text().partition("ENTRY")[2], compiled.memory_analysis()
    donated = sum(int(np.prod(shape)) * dtype.itemsize for shape, dtype in program.signature[:program.donated])
    return {"kernels": entry.count(" fusion(") + entry.count(" custom-call("), "scratch": memory.temp_size_in_bytes,
            "overwritten": memory.alias_size_in_bytes, "donated": donated}


def attention():
    operands = [torch.randn(1, 8, 8192, 64, device="cuda", requires_grad=True) for _ in range(3)]
    recorder.flush("the operands")
    torch.nn.functional.scaled_dot_product_attention(*operands, is_causal=True).sum().backward()
    return operands


def adamw():
    weight = torch.randn(2048, 2048, device="cuda", requires_grad=True)
    weight.grad, optimizer = torch.ones_like(weight), torch.optim.AdamW([weight])
    for _ in range(2):
        optimizer.step()


def block():
    with torch.device("cuda"):
        layer, inputs = steps.MODELS["Block"](768, 12), torch.randn(8, 256, 768)
    recorder.flush("the weights")
    layer(inputs).square().sum().backward()
    return layer


def gpt():
    return list(itertools.islice(steps.training(*steps.gpt(32, 2048, width=256, depth=1)), 5))


def main():
    jax.devices()
    (card,) = topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=Path(__file__).with_suffix(
        ".txtpb").read_text("utf-8")).devices
    found = {}
    for work, count in ((attention, 1), (adamw, 1), (block, 1), (gpt, 2)):
        with registry.null_device() as null, policy.using_executor("compile"):
            _ = work()
            recorder.synchronize("the end")
        found[work.__name__] = [figures(card, program) for program in null.programs[-count:]]
    print(json.dumps(found))


if __name__ == "__main__":
    main()
