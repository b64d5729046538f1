"""Loops that are bound by the cost of each call: agents, and data sets of many shapes."""

import threading

import numpy as np
import pytest

import torchshim as torch
from testing.heap import count_objects
from testing.oracle import agree
from torchshim._engine.ir.values import CPU, spec_of
from torchshim._engine.runtime import policy, recorder


def episodes(module, count=3, length=40):
    """An agent that reads an action after every few calls. It writes to the array that it has just passed in."""
    model = module.nn.Sequential(module.nn.Linear(4, 16), module.nn.Tanh(), module.nn.Linear(16, 2))
    optimizer, state = module.optim.Adam(model.parameters(), 0.01), np.ones(4, np.float32)
    for _ in range(count):
        chosen = []
        for step in range(length):
            scores = model(module.from_numpy(state).clone()).log_softmax(0)
            state[step % 4] = scores[1].exp().item()
            chosen.append(scores[step % 2])
        optimizer.zero_grad()
        module.stack(chosen).mean().backward()
        optimizer.step()
    return list(model.parameters())


def test_an_agent_gets_pytorchs_numbers_without_a_graph_for_each_action():
    torch.report(reset=True)
    agree(episodes)
    assert torch.report().interpreted_runs < 20, str(torch.report())


def test_the_backward_pass_of_an_agent_is_not_recorded():
    episodes(torch, 1)
    weight, chosen = torch.full((4,), 0.5, requires_grad=True), []
    for step in range(40):
        chosen.append((weight * step).sum())
        assert chosen[-1].item() == 2 * step
    torch.stack(chosen).sum().backward()
    assert weight.grad._storage.value.graph is None
    assert weight.grad.tolist() == [780] * 4


def test_a_model_of_many_small_calls_is_still_compiled_after_an_agent_has_run():
    episodes(torch, 1)
    weight = torch.ones(4, requires_grad=True)
    torch.report(reset=True)
    for _ in range(100):
        value = weight
        for _ in range(40):
            value = value.tanh()
        torch.autograd.grad(value.sum(), weight)[0].tolist()
    assert torch.report().compiled_runs > 50, str(torch.report())


def test_logging_a_few_numbers_does_not_change_the_next_step():
    model, inputs = torch.nn.Linear(64, 64), torch.randn(64, 64)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(400):
        if step == 300:
            torch.report(reset=True)
        optimizer.zero_grad()
        loss = model(model(inputs).tanh()).square().mean()
        loss.backward()
        optimizer.step()
        logged = [(loss * factor).item() for factor in range(4 * (step % 10 == 0))]
        assert logged == sorted(logged)
    report = torch.report()
    assert (report.compiles, report.interpreted_runs, report.compiled_runs) == (0, 40, 200), str(report)


def load(sizes):
    with recorder.at_once():
        for size in sizes:
            torch.from_numpy(np.zeros((size, 2), np.uint8)).permute(1, 0).contiguous().float().div(255)


def test_a_data_set_of_many_shapes_does_not_grow_the_heap():
    load(range(2, 1500))
    before = count_objects()
    load(range(1500, 3000))
    assert count_objects() - before < 100


def test_a_data_set_of_many_shapes_does_not_have_a_model_compiled_again():
    weight = torch.ones(7, 5, requires_grad=True)
    with policy.using_executor("compile"):
        weight.div(255).sum().item()
    load(range(2, 3000))
    torch.report(reset=True)
    with policy.using_executor("compile"):
        weight.div(255).sum().item()
    assert torch.report().compiles == 0


def test_an_elementwise_op_checks_every_new_shape():
    torch.ones(3, 2) + torch.ones(2)  # pylint: disable=expression-not-assigned
    with pytest.raises(RuntimeError, match="must match"):
        torch.add(torch.ones(3, 2), torch.ones(3))
    agree(lambda module: [module.ones(shape, dtype=module.float64) * module.ones(3) for shape in ((3,), (), (2, 1))])


def test_threads_get_one_spec_for_one_shape():
    found = [[] for _ in range(4)]

    def collect(specs):
        for size in range(20_000):
            spec_of((size, 11, 13), np.dtype(np.int8), CPU)  # dies at once, unless another thread holds it
            specs.append(spec_of((size, 11, 13), np.dtype(np.int8), CPU))

    threads = [threading.Thread(target=collect, args=(specs,)) for specs in found]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(specs == found[0] for specs in found) and len(found[0]) == 20_000
