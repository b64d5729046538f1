"""Seeded random programs of views, in-place writes, indexing, reads and backward calls, run in step with PyTorch."""

import random

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import assert_same
from torchshim._engine.runtime.policy import using_executor

STEPS = 30


def basic_index(rng, shape):
    entries = []
    for size in shape[:rng.randint(0, len(shape))]:
        start = rng.randrange(size)
        entries.append(rng.choice([start, start - size, slice(start, None, rng.randint(1, 3)), slice(start + 1),
                                   slice(None)]))
        entries += [None] * (rng.random() < 0.1)
    return tuple(entries)


def advanced_index(rng, shape):
    """Rows without repeats, so that the outcome of a write is defined."""
    axis = rng.randrange(len(shape))
    rows = rng.sample(range(shape[axis]), rng.randint(1, shape[axis]))
    if rng.random() < 0.5:
        rows = [row in rows for row in range(shape[axis])]
    return (*[slice(None)] * axis, rows)


def pick_view(rng, x):
    shape, rank = tuple(x.shape), x.dim()
    index, order, axis = basic_index(rng, shape), rng.sample(range(rank), rank), rng.randint(0, rank)
    factor = rng.choice([size for size in range(1, 7) if x.numel() % size == 0])
    choices = [lambda t: t[index], lambda t: t[index], lambda t: t.permute(order), lambda t: t.unsqueeze(axis),
               lambda t: t.reshape(factor, -1), lambda t: t.view(-1, factor), lambda t: t.squeeze(),
               lambda t: t.flatten(), lambda t: t.detach(), lambda t: t.contiguous()]
    if rank:
        choices += [lambda t: t.split(2, -1)[-1], lambda t: t.unbind()[0]]
    if rank > 1:
        choices += [lambda t: t.diagonal(0, -1, -2), lambda t: t.transpose(0, -1)]
    return rng.choice(choices)


def pick_computation(rng, x):
    number = rng.uniform(-2, 2)
    choices = [lambda t: t * number, lambda t: t * t + 1, lambda t: t.clone(), lambda t: t - t.mean(),
               lambda t: t.expand(2, *t.shape) * number, lambda t: t.float().double()]
    if x.dim():
        index, size = advanced_index(rng, x.shape), min(2, x.shape[-1])
        choices += [lambda t: t[index].contiguous(), lambda t: t.sum(0), lambda t: t.unfold(-1, size, 1) * number]
    return rng.choice(choices)


def pick_write(rng, x):
    number, index = rng.uniform(-2, 2), basic_index(rng, x.shape)
    if x.dim() and rng.random() < 0.4:
        index = advanced_index(rng, x.shape)
    return rng.choice([
        lambda t, other: t.mul_(number), lambda t, other: t.add_(other.mean()), lambda t, other: t.fill_(number),
        lambda t, other: t.copy_(t * other.mean()), lambda t, other: t.__setitem__(index, number),
        lambda t, other: t.__setitem__(index, t[index] * other.mean()),
        lambda t, other: t.sub_(t.clone(), alpha=number),
    ])


def pick_step(rng, pool):
    """A function of either side's pool of tensors. It returns a tensor to add to the pool, data to compare, or None."""
    first, second = rng.randrange(len(pool)), rng.randrange(len(pool))
    kind = rng.choices(["view", "compute", "write", "read", "share", "backward"], [6, 3, 5, 1, 0.4, 1.5])[0]
    if kind in ("view", "compute"):
        function = (pick_view if kind == "view" else pick_computation)(rng, pool[first])
        return lambda tensors, _: function(tensors[first])
    if kind == "write":
        write = pick_write(rng, pool[first])
        return lambda tensors, _: [write(tensors[first], tensors[second])][1:]
    if kind == "share":
        return lambda tensors, arrays: arrays.append(tensors[first].detach().numpy())
    if kind == "read":
        return lambda tensors, arrays: [tensors[first].tolist(), [array.copy() for array in arrays]]
    return lambda tensors, _: (tensors[first] * tensors[second].mean()).sum().backward(retain_graph=True)


def run_program(seed):
    rng = random.Random(seed)
    data = [np.random.default_rng([seed, n]).normal(size=[rng.randint(1, 4) for _ in range(n + 1)]) for n in range(3)]
    leaves = [[torch.tensor(item, requires_grad=True) for item in data[1:]] for torch in (pytorch, torchshim)]
    theirs, ours = ([*(torch.tensor(item) for item in data), *(leaf * 1 for leaf in own)]
                    for torch, own in zip((pytorch, torchshim), leaves))
    their_arrays, our_arrays = [], []
    for _ in range(STEPS):
        step, before = pick_step(rng, theirs), [leaf.grad is not None and leaf.grad.clone() for leaf in leaves[0]]
        try:
            expected = step(theirs, their_arrays)
        except RuntimeError as error:
            if "view size" in str(error) or "does not require grad" in str(error):
                with pytest.raises(RuntimeError):
                    step(ours, our_arrays)
                continue
            # PyTorch refuses some programs that torchshim runs, and may stop halfway. Compare what came before.
            assert "inplace" in str(error) or "in-place" in str(error), error
            assert_same([leaf.grad is not None and leaf.grad for leaf in leaves[1]], before)
            return
        actual = step(ours, our_arrays)
        if isinstance(expected, pytorch.Tensor):
            assert (actual.shape, actual.is_contiguous(), actual.storage_offset()) == (
                expected.shape, expected.is_contiguous(), expected.storage_offset())
            theirs.append(expected)
            ours.append(actual)
        else:
            assert_same(actual, expected)
    assert_same([leaf.grad for leaf in leaves[1]], [leaf.grad for leaf in leaves[0]])
    assert_same([item.detach() for item in ours], [item.detach() for item in theirs])
    assert_same(our_arrays, their_arrays)


@pytest.mark.parametrize("executor, seeds", [("auto", range(300)), ("interpret", range(300, 600)),
                                             ("compile", range(600, 625))])
def test_random_programs_agree(executor, seeds):
    with using_executor(executor):
        for seed in seeds:
            try:
                run_program(seed)
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
