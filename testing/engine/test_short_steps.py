"""A short training step runs on one thread beside the program, and its results go wherever any other's do."""

import os

import jax.numpy as jnp
import pytest

import torchshim as torch
from testing.engine.compiled import latest_programs
from testing.oracle import agree
from testing.processes import run_script
from torchshim._engine.backends.cpu import threads
from torchshim._engine.backends.xla import clients

WARM_UP = 60


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(clients, "core_count", lambda: 2)


def training(module, width=256):
    """A model, and a function that trains it for one step on a batch of some size."""
    nn = module.nn
    model = nn.Sequential(nn.Linear(width, 256), nn.Tanh(), nn.Linear(256, 10))
    optimizer = module.optim.SGD(model.parameters(), 0.05, momentum=0.9)
    inputs, labels = module.randn(4096, width), module.randint(10, (4096,))

    def step(rows=64):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(inputs[:rows]), labels[:rows])
        loss.backward()
        optimizer.step()
        return loss.detach()

    return model, step


def counted(step, *arguments):
    """The report for twenty steps of a hot loop, and the devices of its last two graphs."""
    for _ in range(WARM_UP):
        step(*arguments)
    torch.report(reset=True)
    for _ in range(20):
        step(*arguments).item()
    return torch.report(), {item.target.device for item in latest_programs(2)}


def test_it_is_cut_before_its_backward_pass():
    report, places = counted(training(torch)[1])
    assert (report.compiles, report.interpreted_runs, report.compiled_runs) == (0, 0, 40), str(report)
    assert [reason for reason, _ in report.cuts] == ["the start of a short step's backward pass", "optimizer.step()"]
    assert places == {threads.solo_device()} != {clients.cpu_device()} and "PJRT_NPROC" not in os.environ


def test_a_longer_step_has_all_cores():
    report, places = counted(training(torch)[1], 1024)
    assert [reason for reason, _ in report.cuts] == ["the start of optimizer.step()", "optimizer.step()"]
    assert places == {clients.cpu_device()}


def test_weights_pass_between_short_and_long_graphs():
    def program(module):
        (model, step), results = training(module, 260), []
        held_out = module.randn(4096, 260)
        for round_ in range(WARM_UP):
            results.append(step())
            if round_ % 4 == 0:
                with module.no_grad():
                    results.append(model(held_out).square().mean())
            if round_ > WARM_UP // 2 and round_ % 3 == 0:
                results.append(step(2048))
        return results, list(model.parameters())

    agree(program)
    assert {threads.solo_device(), clients.cpu_device()} == {
        item.target.device for item in latest_programs(4)}


def test_the_users_jax_can_compute_with_its_results():
    model, step = training(torch)
    counted(step)
    expected, array = model[0].weight.detach().clone() + 1, torch.to_jax(model[0].weight.detach())
    expected.numpy()
    step().item()
    assert torch.equal(torch.from_jax(array + jnp.ones(256)), expected)


def test_a_bad_label_updates_nothing():
    model, inputs = torch.nn.Linear(256, 256), torch.randn(64, 256)
    optimizer = torch.optim.SGD(model.parameters(), 0.05)

    def step(shift):
        optimizer.zero_grad()
        scores = model(inputs)
        torch.nn.functional.cross_entropy(scores, scores.argmax(1) + shift).backward()
        optimizer.step()

    for _ in range(WARM_UP):
        step(0)
    before = model.weight.detach().clone()
    with pytest.raises(IndexError, match="out of bounds"):
        step(256)
    assert torch.equal(model.weight, before)


def test_a_program_can_fork_and_end_with_a_step_in_flight(tmp_path):
    done = run_script(tmp_path, """
        import os, sys, warnings
        import torchshim as torch
        warnings.simplefilter("ignore")
        model, inputs = torch.nn.Linear(512, 256), torch.randn(64, 512)
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(80):
            optimizer.zero_grad()
            model(inputs).square().mean().backward()
            optimizer.step()
            if step == 70:
                if not os.fork():
                    print(model.weight.isfinite().all().item(), flush=True)
                    os._exit(0)
                print(os.wait()[1], torch.report().compiled_runs > 0)
    """, aliased=False)
    assert (done.returncode, done.stdout.split(), done.stderr) == (0, ["True", "0", "True"], "")


def test_a_step_of_many_small_kernels_runs_on_one_thread():
    def program(module):
        cell, inputs = module.nn.GRUCell(64, 64), module.randn(80, 32, 64)
        optimizer = module.optim.SGD(cell.parameters(), 0.05)
        for _ in range(20):
            state, total = None, 0
            for item in inputs:
                state = cell(item, state)
                total = total + state.square().mean()
            optimizer.zero_grad()
            total.backward()
            optimizer.step()
        return list(cell.parameters())

    agree(program)
    assert {item.target.device for item in latest_programs(2)} == {threads.solo_device()}


@pytest.mark.parametrize("rows, spares", [(1, True), (256, False)])
def test_a_long_graph_of_light_kernels_leaves_a_core_to_the_recorder(rows, spares):
    def program(module):
        weights = [module.randn(320, 320) / 18 for _ in range(4)]
        for _ in range(60):
            x = module.randn(rows, 320) + weights[0].sum(0) / 8
            for weight in weights * 15:
                x = module.nn.functional.linear(x, weight).tanh() / 4 + x
            assert x.isfinite().all()
        return x

    agree(program)
    assert {item.target.device for item in latest_programs()} == {
        threads.sparing_device() if spares else clients.cpu_device()}
