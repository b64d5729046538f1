"""Rank 0 of a job whose other ranks do not exist, on the device that computes nothing. It shows a step's programs."""

import contextlib
from datetime import timedelta
from unittest import mock

import numpy as np

import torchshim as torch
from testing.devices import steps
from torchshim._engine.backends import registry
from torchshim._engine.runtime import policy, recorder
from torchshim.distributed._c10d import backends
from torchshim.distributed._c10d.world import World
from torchshim.distributed._control.job import Card, Job
from torchshim.distributed._control.peers import Peers
from torchshim.distributed._transport.base import Alone
from torchshim.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torchshim.distributed.fsdp import MixedPrecisionPolicy, fully_shard


class Echo(Alone):
    """Every rank says what this one does."""

    def all_gather(self, data):
        return np.tile(data, (self.size, 1))

    def broadcast(self, data, root):
        return data


@contextlib.contextmanager
def phantom_job(size):
    """Gives the null device. Every graph is compiled."""
    with (registry.null_device() as null, policy.using_executor("compile"), mock.patch.object(Peers, "open"),
          mock.patch.dict(backends.TRANSPORTS, tcp=Echo)):
        job = Job(0, [Card("", "", "", None, size, "nccl")] * size, None)
        world = World(job, torch.distributed.HashStore(), "nccl")
        world.devices.members = [null.device] * size
        world.default = world.make_group(range(size), "nccl", timedelta(seconds=1))
        with mock.patch.object(World, "current", world):
            yield null
            recorder.synchronize("the end")


def replicated_gpt(**sizes):
    with torch.device("cuda"):
        return torch.nn.parallel.DistributedDataParallel(steps.MODELS["GPT"](**sizes), bucket_cap_mb=0.2)


def sharded_gpt(recompute=False, dtype=None, **sizes):
    with torch.device("meta"):
        model = steps.MODELS["GPT"](**sizes)
    for place, block in enumerate(model.blocks):
        model.blocks[place] = fully_shard(checkpoint_wrapper(block) if recompute else block,
                                          mp_policy=MixedPrecisionPolicy(dtype))
    return fully_shard(model, mp_policy=MixedPrecisionPolicy(dtype)).to_empty(device="cuda")


def training(model, batch, length):
    """Steps of AdamW."""
    optimizer, tokens = torch.optim.AdamW(model.parameters()), torch.zeros(batch, length, dtype=torch.int64)
    while True:
        optimizer.zero_grad()
        steps.F.cross_entropy(model(tokens.cuda()).float().flatten(0, 1), tokens.cuda().flatten()).backward()
        optimizer.step()
        yield
