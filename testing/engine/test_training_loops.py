"""What the engine does with whole loops: the counts that speed and memory rest on."""

import gc
import itertools
import tracemalloc

import jax
import pytest

import torchshim as torch
from testing.heap import count_objects
from testing.oracle import agree
from testing.processes import run_script
from torchshim import nn
from torchshim._engine.backends.registry import HOST
from torchshim._engine.runtime import policy, recorder

WARM_UP = 150


def network(module=torch):
    return module.nn.Sequential(module.nn.Linear(8, 16), module.nn.ReLU(), module.nn.Linear(16, 4))


def optimizer_steps():
    """Adam with a learning rate, a batch offset and a dropout mask that change at every step."""
    model = nn.Sequential(network(), nn.Dropout(0.1))
    inputs, labels = torch.randn(64, 8), torch.randint(4, (64,))
    optimizer = torch.optim.Adam(model.parameters())
    for step in itertools.count():
        optimizer.param_groups[0]["lr"] = 0.01 / (1 + step)
        optimizer.zero_grad()
        start = step % 48
        nn.functional.cross_entropy(model(inputs[start:start + 16]), labels[start:start + 16]).backward()
        optimizer.step()
        yield


def hand_written_steps():
    """A loop that never reads a value and calls no optimizer."""
    weight, inputs = torch.randn(8, 4, requires_grad=True), torch.randn(2048, 8)
    for step in itertools.count():
        (inputs @ weight).square().mean().backward()
        with torch.no_grad():
            weight -= weight.grad / (10 + step)
            weight.grad.zero_()
        yield


def untaped_steps():
    """A simulation that is too large to run at once, and that only the cap on a graph's size ever cuts."""
    state = torch.zeros(400_000)
    for step in itertools.count():
        state = state * 0.5 + step
        state = state - 1
        yield


def advance(steps, count):
    for _ in itertools.islice(steps, count):
        pass


@pytest.mark.parametrize("loop, graphs", [(optimizer_steps, 2), (hand_written_steps, 1)])
def test_steady_loop_runs_the_same_compiled_graphs_at_every_step(loop, graphs):
    steps = loop()
    advance(steps, WARM_UP)
    torch.report(reset=True)
    advance(steps, 100)
    report = torch.report()
    assert (report.compiles, report.interpreted_runs, report.compiled_runs) == (0, 0, 100 * graphs), str(report)


def test_cap_cuts_an_unread_loop_at_the_same_place_in_every_round(monkeypatch):
    monkeypatch.setattr(HOST, "limits", HOST.limits._replace(nodes=32, step_nodes=32))
    steps = untaped_steps()
    advance(steps, 100)
    torch.report(reset=True)
    advance(steps, 200)
    report = torch.report()
    assert report.compiled_runs > 10 and (report.compiles, report.interpreted_runs) == (0, 0), str(report)


@pytest.mark.parametrize("loop", [optimizer_steps, hand_written_steps])
def test_ten_thousand_unread_steps_hold_memory_flat(loop):
    def held():
        return count_objects(), len(jax.live_arrays())

    steps = loop()
    advance(steps, 1000)
    objects, arrays = held()
    advance(steps, 8500)
    tracemalloc.start()
    advance(steps, 500)
    gc.collect()
    traced = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held()[0] - objects < 200 and held()[1] <= arrays and traced < 200_000


def test_new_shapes_are_not_compiled():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    torch.report(reset=True)
    for rows in range(100, 160):
        optimizer.zero_grad()
        model(torch.randn(rows, 8)).square().mean().backward()
        optimizer.step()
    assert torch.report().compiles == 0


def test_the_update_is_compiled_although_the_batches_keep_changing():
    model = nn.Sequential(*(nn.Linear(256, 256) for _ in range(2)))
    optimizer = torch.optim.Adam(model.parameters())
    for rows in range(2, 62):
        if rows == 42:
            torch.report(reset=True)
        optimizer.zero_grad()
        model(torch.randn(rows, 256)).square().mean().backward()
        optimizer.step()
    report = torch.report()
    assert (report.compiles, report.interpreted_runs, report.compiled_runs) == (0, 20, 20), str(report)


def test_the_update_is_compiled_as_soon_as_the_gradients_are():
    model, inputs = nn.Sequential(*(nn.Linear(24, 24) for _ in range(4))), torch.randn(4096, 24)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    torch.report(reset=True)
    while not torch.report().compiles:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    assert torch.report().compiles == 2, str(torch.report())


@pytest.mark.parametrize("accumulated, expected", [(1, [False, True]), (3, [False])])
def test_an_update_is_compiled_beside_its_gradients_unless_it_makes_the_state(accumulated, expected):
    width = 190 + accumulated
    model, inputs = nn.Sequential(*(nn.Linear(width, width) for _ in range(3))), torch.randn(2048, width)
    optimizer, added = torch.optim.SGD(model.parameters(), 0.01, 0.9), []
    for _ in expected:
        optimizer.zero_grad()
        for _ in range(accumulated):
            model(inputs).square().mean().backward()
        torch.report(reset=True)
        optimizer.step()
        reasons = [item.reason for item in torch.report().compilations]
        added.append("it follows gradients that are being compiled" in reasons)
    assert added == expected and torch.report().compiles == 1 + added[-1], str(torch.report())


def test_a_step_whose_gradients_have_run_is_not_cut_again():
    model = network()
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    loss = model(torch.randn(4, 8)).sum()
    loss.backward()
    loss.item()
    torch.report(reset=True)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    assert [reason for reason, _ in torch.report().cuts] == ["optimizer.step()"]


def test_python_stays_at_most_two_launches_ahead():
    steps = optimizer_steps()
    advance(steps, WARM_UP)
    assert 0 < len(HOST._in_flight) <= 2
    recorder.synchronize("the test")
    assert not HOST._in_flight


def test_keeping_one_more_result_compiles_once_and_then_serves_both():
    weight, kept = torch.randn(3, 59, requires_grad=True), []  # a shape that no other test has compiled
    with policy.using_executor("compile"):
        torch.report(reset=True)
        for step in range(6):
            hidden = weight * 7
            total = hidden.sum()
            kept.append(hidden if step % 2 else None)
            del hidden
            total.item()
    assert torch.report().compiles == 2
    assert torch.equal(kept[-1], weight * 7)


def test_loop_keeps_pytorchs_numbers_as_it_turns_hot():
    def program(module):
        model, losses, copies = network(module), [], []
        optimizer = module.optim.SGD(model.parameters(), 0.05, momentum=0.9)
        for step in range(WARM_UP):
            optimizer.zero_grad()
            loss = module.nn.functional.cross_entropy(model(module.randn(256, 8)), module.randint(4, (256,)))
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
            if step % 20 == 0:  # none of these may be donated to a later step
                copies += [model[0].weight.detach().clone(), model[2].bias.detach().numpy().copy()]
        return losses, copies

    torch.report(reset=True)
    agree(program)
    assert torch.report().compiled_runs


def test_report_names_the_users_line_and_the_reason():
    torch.report(reset=True)
    (torch.ones(3, requires_grad=True) * 2).sum().item()
    assert f"a value was read at {__file__}:" in str(torch.report())


TRAINING = """
    import hashlib, torch
    torch.manual_seed(3)
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.BatchNorm2d(8), torch.nn.Dropout(), torch.nn.Flatten())
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(100):
        optimizer.zero_grad()
        model(torch.randn(8, 3, 12, 12)).square().mean().backward()
        optimizer.step()
    print(hashlib.sha256(b"".join(item.numpy().tobytes() for item in model.state_dict().values())).hexdigest())
    print(*[item.from_disk for item in torch.report().compilations])
"""


def test_one_seed_gives_the_same_bits_with_a_cold_a_warm_and_a_damaged_cache(tmp_path):
    def train():
        return run_script(tmp_path, TRAINING, TORCHSHIM_CACHE_DIR=str(tmp_path / "cache")).stdout.split()

    cold, warm = train(), train()
    for entry in (tmp_path / "cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-100])
    assert (cold[1:], warm[1:]) == (["False"] * 2, ["True"] * 2)
    assert cold[0] == warm[0] and train() == cold
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0


def test_costly_elementwise_work_is_compiled_once_for_all_shapes(monkeypatch):
    monkeypatch.setattr(type(HOST), "members_before_padding", 100)  # as for a graph that has no padded form

    def program(module):
        results = []
        for rows in range(300, 330):
            values = module.randn(rows, 1001).requires_grad_()
            output = module.nn.functional.gelu(values, approximate="tanh")
            output.backward(values.detach())
            results += [output.detach().numpy()[::7].copy(), values.grad.numpy()[-1].copy()]
        return [module.from_numpy(item) for item in results]

    torch.report(reset=True)
    agree(program)
    report = torch.report()
    assert not report.compiles and sum(report.notes.values()) == 2, str(report)


def test_a_graph_that_costs_less_than_a_launch_is_never_compiled():
    weight = torch.ones(3, requires_grad=True)
    torch.report(reset=True)
    assert all((weight * step).sum().item() == 3 * step for step in range(2000))
    assert torch.report().compiles == 0


def test_an_update_that_is_compiled_first_does_not_hold_back_its_gradients():
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(120, 4, 488, 0.0, batch_first=True)
    model = nn.TransformerEncoder(layer, 3)
    optimizer, inputs = torch.optim.AdamW(model.parameters()), torch.randn(2, 56, 120)
    compiled = []
    for _ in range(16):
        torch.report(reset=True)
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
        compiled.append(torch.report().compiled_runs)
    assert 1 in compiled and compiled[-1] == 2, compiled
