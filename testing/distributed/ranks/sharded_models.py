"""A small language model and its training loop, for the tests of sharding."""

import contextlib
import functools

import numpy as np

from testing.distributed.ranks.inputs import RANK, SIZE
from testing.oracle import pytorch, submodule

WORDS, WIDTH, HIDDEN = 7, 6, 10  # none divides evenly among 4 ranks, and 6 rows leave the last one nothing


@functools.cache
def classes(torch):
    """(block, model) for either side."""
    nn = torch.nn

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.norm, self.up, self.down = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, HIDDEN), nn.Linear(HIDDEN, WIDTH)

        def forward(self, hidden):
            return hidden + self.down(self.up(self.norm(hidden)).tanh())

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(WORDS, WIDTH)
            self.blocks = nn.Sequential(Block(), Block())
            self.head = nn.Linear(WIDTH, WORDS)
            self.head.weight = self.embedding.weight
            self.blocks[0].up.bias.requires_grad_(False)

        def forward(self, tokens):
            return self.head(self.blocks(self.embedding(tokens)))

    return Block, Model


def language_model(torch, seed=0):
    """Two blocks, with a tied and a frozen parameter."""
    torch.manual_seed(seed)
    return classes(torch)[1]()


def fsdp(torch):
    """The package under test, on either side."""
    return submodule(torch, "distributed.fsdp")


def mesh_of(torch, *shape, names=("replicate", "shard")):
    """A mesh of all ranks."""
    return submodule(torch, "distributed.device_mesh").init_device_mesh("cpu", shape,
                                                                        mesh_dim_names=names[-len(shape):])


def shard(torch, model, **options):
    """Each block as a unit, and the rest as another."""
    for module in (*model.blocks, model):
        fsdp(torch).fully_shard(module, **options)
    return model


def whole(item):
    """A tensor, or those in a dict, gathered and without history."""
    if isinstance(item, dict):
        return {key: whole(entry) for key, entry in item.items()}
    return item if item is None else (item.full_tensor() if hasattr(item, "full_tensor") else item).detach()


def gradients(model):
    """The whole gradient of each parameter."""
    return [whole(item.grad) for item in model.parameters()]


def loss_of(torch, model, step=0, ranks=(RANK,)):
    """The loss on the joined batches of `ranks`."""
    tokens = torch.tensor(np.concatenate([np.random.default_rng([rank, step]).integers(WORDS, size=(2, 4))
                                          for rank in ranks]))
    return torch.nn.functional.cross_entropy(model(tokens[:, :-1]).float().flatten(0, 1), tokens[:, 1:].flatten())


def adamw(torch, model):
    """With weight decay."""
    return torch.optim.AdamW(model.parameters(), 0.01, weight_decay=0.1)


def train(torch, model, steps=10, ranks=(RANK,), optimizer=None, holding_back=None, autocast=False):
    """AdamW with clipping. With `holding_back`, a step has a first batch in that context. Returns all that it saw."""
    optimizer, losses, norms = optimizer or adamw(torch, model), [], []
    clip = getattr(model, "clip_grad_norm_", None) or (
        lambda limit: torch.nn.utils.clip_grad_norm_(model.parameters(), limit))
    for step in range(steps):
        optimizer.zero_grad()
        if holding_back:
            with holding_back():
                loss_of(torch, model, 100 + step, ranks).backward()
        with torch.autocast("cpu") if autocast else contextlib.nullcontext():
            loss = loss_of(torch, model, step, ranks)
        loss.backward()
        norms.append(whole(clip(0.5)))
        optimizer.step()
        losses.append(loss.detach())
    losses = torch.stack(losses)
    if len(ranks) < SIZE:
        torch.distributed.all_reduce(losses)
        losses /= SIZE
    return losses, torch.stack(norms), whole(dict(sorted(model.state_dict().items())))


@functools.cache
def one_process(steps=10, accumulating=False, replicas=SIZE):
    """What PyTorch gets without any sharding, on the joined batches."""
    return train(pytorch, language_model(pytorch), steps, range(replicas),
                 holding_back=contextlib.nullcontext if accumulating else None)
