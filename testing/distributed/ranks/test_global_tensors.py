"""OneFlow's spelling of global tensors."""

import numpy as np
import pytest

import torchshim as flow
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal, with_peers
from testing.distributed.ranks.meshes import shared
from torchshim.testing import assert_close

S0, S1, B, P = flow.sbp.split(0), flow.sbp.split(1), flow.sbp.broadcast, flow.sbp.partial_sum


def on(*ranks):
    return flow.placement("cpu", ranks=list(ranks))


def whole(tensor):
    return flow.from_numpy(tensor.numpy())


def test_modules_on_two_placements_train_as_one_process_does():
    def train(first, second):
        flow.manual_seed(0)
        stages = [flow.nn.Linear(5, 8), flow.nn.Linear(8, 3)]
        parameters = [item for stage in stages for item in stage.parameters()]
        optimizer, losses = flow.optim.Adam(parameters, lr=0.1), []
        for stage, place in zip(stages, (first, second)):
            if place:
                stage.to_global(place, B)
        for _ in range(3):
            optimizer.zero_grad()
            hidden = stages[0](flow.randn(4, 5, **({"placement": first, "sbp": S0} if first else {}))).tanh()
            loss = stages[1](hidden.to_global(second, S1) if second else hidden).square().mean()
            loss.backward()
            losses += [loss.item(), flow.nn.utils.clip_grad_norm_(parameters, 0.1).item()]
            optimizer.step()
        return losses, [whole(item.detach()) for item in parameters]

    ranks = list(range(SIZE))
    assert_close(train(on(*ranks[:(SIZE + 1) // 2]), on(*ranks[SIZE // 2:])), train(None, None), rtol=1e-4, atol=1e-5)
