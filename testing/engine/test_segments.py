"""Equal blocks share one program, which is compiled in the background and may run ahead of the recording."""

import threading

import pytest

import torchshim
from testing.devices.steps import MODELS
from testing.engine.compiled import latest_programs
from testing.oracle import agree
from torchshim._engine.backends.xla import compilation
from torchshim._engine.ir import segments
from torchshim._engine.runtime import policy, programs


@pytest.fixture(name="impatient")
def impatient_fixture(monkeypatch):
    """Have small graphs cut as large ones are."""
    monkeypatch.setattr(segments, "_NOTICEABLE", float("inf"))


def stack(torch, depth, width):
    nn = torch.nn
    return nn.Sequential(*(nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(),
                                         nn.Linear(2 * width, width), nn.Softmax(-1)) for _ in range(depth)))


def compiled_operations():
    return sum(item.operations for item in torchshim.report().compilations)


def test_what_is_compiled_does_not_grow_with_the_depth():
    counts = []
    for depth, width in ((4, 24), (40, 28)):
        model, ids = MODELS["GPT"](width=width, depth=depth), torchshim.randint(65, (12, 64))
        optimizer = torchshim.optim.AdamW(model.parameters())
        torchshim.report(reset=True)
        for _ in range(14):
            optimizer.zero_grad()
            torchshim.nn.functional.cross_entropy(model(ids).flatten(0, 1), ids.flatten()).backward()
            optimizer.step()
        counts.append(compiled_operations())
        assert all(all(schedule.wiring.links) for schedule in list(programs.schedules.values())[-2:])
    assert 0 < counts[1] <= 1.5 * counts[0]


def test_the_steps_of_a_loop_share_programs_and_keep_their_numbers():
    def program(torch):
        cell, data, losses = torch.nn.LSTMCell(8, 96), torch.randn(100, 32, 8), []
        optimizer = torch.optim.SGD(cell.parameters(), 0.1)
        for _ in range(18):
            state = None
            for row in data:
                state = cell(row, state)
            optimizer.zero_grad()
            losses.append(state[0].square().mean())
            losses[-1].backward()
            optimizer.step()
        return losses, list(cell.parameters())

    torchshim.report(reset=True)
    agree(program)
    assert 0 < compiled_operations() < 150 and torchshim.report().early_launches, str(torchshim.report())


@pytest.mark.usefixtures("impatient")
def test_channels_stay_last_between_the_blocks_of_a_convolutional_network():
    def program(torch):
        nn = torch.nn
        model = nn.Sequential(*(nn.Sequential(nn.Conv2d(24, 24, 3, padding=1), nn.BatchNorm2d(24), nn.Tanh())
                                for _ in range(18)))
        loss = (model(torch.randn(8, 24, 16, 16)) - 0.5).square().mean()
        loss.backward()
        return loss, [block[0].weight.grad for block in model], [block[1].running_var for block in model]

    with policy.using_executor("compile"):
        agree(program)
    assert any(item.request.orders and item.orders for item in latest_programs())


@pytest.mark.usefixtures("impatient")
def test_a_bad_label_after_some_segments_raises_and_changes_nothing():
    model, inputs = stack(torchshim, 12, 40), torchshim.randn(512, 40)
    optimizer = torchshim.optim.SGD(model.parameters(), 0.1)

    def step(shift):
        optimizer.zero_grad()
        scores = model(inputs)
        torchshim.nn.functional.cross_entropy(scores, scores.argmax(1) + shift).backward()
        optimizer.step()

    for _ in range(30):
        step(0)
    before = [item.detach().clone() for item in model.parameters()]
    assert torchshim.report(reset=True).early_launches
    with pytest.raises(IndexError):
        step(40)
    assert all(map(torchshim.equal, before, model.parameters()))


@pytest.mark.usefixtures("impatient")
def test_a_graph_that_goes_on_otherwise_than_expected_gives_its_own_results():
    def program(torch):
        model, results = stack(torch, 24, 56), []
        with torch.no_grad():
            for round_ in range(48):
                value, kept = torch.randn(256, 56), []
                for place, block in enumerate(model):
                    value = block(value) * (3 + round_)
                    if round_ > 20 and round_ % 6 == 0 and place == round_ // 6:
                        value = value + 1
                    if round_ == 35 and place == 2:
                        kept.append(value)
                results.append([value[0], *kept])
                value.sum().item()
        return results

    torchshim.report(reset=True)
    agree(program, (1e-3, 1e-4))
    assert torchshim.report().early_launches


@pytest.mark.usefixtures("impatient")
def test_the_last_segment_too_is_launched_before_the_guess_is_confirmed():
    model, inputs = stack(torchshim, 24, 48), torchshim.randn(256, 48)
    with torchshim.no_grad():
        for _ in range(30):
            torchshim.report(reset=True)
            assert model(inputs).sum().isfinite()
    assert torchshim.report().early_launches == len(list(programs.schedules.values())[-1].steps) > 2


def test_a_loop_goes_on_while_xla_compiles_and_switches_at_a_fixed_count(monkeypatch):
    compile_now, switches = compilation.Job._compile, []
    monkeypatch.setattr(policy, "core_count", lambda: 8)
    for rows in (700, 701):
        may_compile, timers = threading.Event(), []
        monkeypatch.setattr(compilation.Job, "_compile",
                            lambda *given, go=may_compile: go.wait() and compile_now(*given))
        if rows == 700:
            may_compile.set()
        values, started = torchshim.randn(rows, 512), None
        torchshim.report(reset=True)
        for round_ in range(40):
            values.softmax(1).cumsum(1).asinh().sum().item()
            if started is None and torchshim.report().compiles:
                started = round_
                timers.append(threading.Timer(2, may_compile.set))
                timers[0].start()
        timers[0].cancel()
        switches.append((started, torchshim.report().interpreted_runs))
    assert switches[0] == switches[1] and switches[0][1] > switches[0][0] + 1


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_few_rows_do_not_widen_a_whole_16_bit_weight(executor, dtype, rows):
    def program(torch):
        x, weight, other = (torch.randint(-4, 5, shape).to(getattr(torch, dtype))
                            for shape in ((1, rows, 700), (1100, 700), (700, 1100)))
        exact = [(x.float() @ item.float()).to(x.dtype) for item in (weight.T, other)]
        torch.cpu.synchronize()
        return torch.stack([torch.nn.functional.linear(x, weight) - exact[0], x @ other - exact[1]]).abs().max()

    agree(program)
    assert program(torchshim).item() == 0
    if executor == "compile":
        assert all(item.job.compiled.memory_analysis().temp_size_in_bytes < 700 * 1100 for item in latest_programs())
