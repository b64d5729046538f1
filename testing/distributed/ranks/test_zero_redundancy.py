"""ZeroRedundancyOptimizer, against PyTorch's and against a plain optimizer in one process."""

import copy

import pytest

import torchshim
from testing.distributed.ranks.inputs import LAST, RANK, SIZE, normal, with_peers
from testing.oracle import agree, assert_same, fail_alike, pytorch, submodule


def network(torch):
    """A small model, the same on every rank."""
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(4, 5), torch.nn.Tanh(), torch.nn.Linear(5, 2)).double()


def zero(torch, parameters, **options):
    """AdamW with its state divided among the ranks."""
    return submodule(torch, "distributed.optim").ZeroRedundancyOptimizer(parameters, torch.optim.AdamW, **options)


def groups(model):
    """Weights with decay, and biases without."""
    return [{"params": [model[0].weight, model[2].weight], "weight_decay": 0.1},
            {"params": [model[0].bias, model[2].bias], "weight_decay": 0.0}]


def train(torch, model, optimizer, steps, ranks=lambda step: [RANK]):
    """Steps with a schedule and clipping, on the joined batches of `ranks(step)`."""
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    for step in range(steps):
        optimizer.zero_grad()
        model(torch.cat([normal(torch, 3, 4, rank=rank, salt=step) for rank in ranks(step)])).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
        schedule.step()
    return list(model.parameters())


def test_ten_steps_equal_one_process_and_pytorchs():
    whole = network(pytorch)
    plain = pytorch.optim.AdamW(groups(whole), 0.05)
    expected = train(pytorch, whole, plain, 10, lambda _: range(SIZE))

    def program(torch):
        model = network(torch)
        optimizer = zero(torch, groups(model), lr=0.05)
        weights = train(torch, torch.nn.parallel.DistributedDataParallel(model), optimizer, 10)
        optimizer.consolidate_state_dict(LAST)
        state = optimizer.state_dict() if RANK == LAST else None
        if torch is torchshim:
            assert_same(weights, expected)
            assert_same(state, plain.state_dict() if RANK == LAST else None)
        return weights, state, [len(group["params"]) for group in optimizer.optim.param_groups]

    agree(program)


def test_resumes_from_a_plain_optimizers_state_and_takes_new_groups():
    def program(torch, wrap):
        model = network(torch)
        plain = torch.optim.AdamW(groups(model)[:1], 0.05)
        train(torch, model, plain, 2, lambda _: [0])
        optimizer = wrap(groups(model)[:1])
        optimizer.load_state_dict(copy.deepcopy(plain.state_dict()))
        optimizer.add_param_group(groups(model)[1])
        return train(torch, model, optimizer, 2, lambda _: [0]), optimizer.step(lambda: 7)

    assert_same(program(torchshim, lambda given: zero(torchshim, given, parameters_as_bucket_view=True)),
                program(pytorch, pytorch.optim.AdamW))


def test_state_must_be_consolidated_after_the_last_step():
    fail_alike(lambda torch: zero(torch, network(torch).parameters()).state_dict(), "consolidate_state_dict")
    optimizer = zero(torchshim, network(torchshim).parameters())
    optimizer.consolidate_state_dict()
    optimizer.step()
    with pytest.raises(RuntimeError, match="since the last step"):
        optimizer.state_dict()


@with_peers
def test_rank_without_inputs_goes_on_updating_its_parameters():
    whole, model = network(pytorch), torchshim.nn.parallel.DistributedDataParallel(network(torchshim))
    optimizer = zero(torchshim, model.parameters(), lr=0.05)
    with submodule(torchshim, "distributed.algorithms").Join([model, optimizer], divide_by_initial_world_size=False):
        weights = train(torchshim, model, optimizer, 4 if RANK else 2)
    assert_same(weights, train(pytorch, whole, pytorch.optim.AdamW(whole.parameters(), 0.05), 4,
                               lambda step: range(step >= 2, SIZE)))
