"""Timers, on clocks that count work and not seconds, and the statistics and tables of their measurements."""

import itertools
import pickle

import pytest

import torchshim
from testing.oracle import agree, fail_alike, submodule
from torchshim import _engine
from torchshim._engine.backends import registry
from torchshim._engine.runtime import policy, recorder
from torchshim.utils import benchmark


def measured(torch, times, number=10, **task):
    tools = submodule(torch, "utils.benchmark")
    return tools.Measurement(number, times, tools.TaskSpec(**{"stmt": "f(x)", "setup": "pass", **task}))


@pytest.mark.parametrize("stmt", ["x @ x", "y = x @ x", "discard(x)", "x @ x\nx.sum().item()"])
def test_work_falls_between_the_readings_even_if_its_result_is_dropped(stmt, monkeypatch):
    products, plain, execute = [], registry.HOST._call_numpy, recorder.execute

    def counting(kernel, arrays):
        products.extend([kernel] * (kernel.name == "matmul"))
        return plain(kernel, arrays)

    def discard(x):
        (x @ x).relu()

    monkeypatch.setattr(registry.HOST, "_call_numpy", counting)
    with policy.using_executor("interpret"):
        result = benchmark.Timer(stmt, "x = torch.ones(8, 8) @ torch.ones(8, 8)", timer=lambda: len(products),
                                 globals={"discard": discard}).timeit(5)
    assert result.raw_times == [5] and result.median == 1 and recorder.execute is execute


def test_block_with_a_compilation_is_timed_again():
    runs = itertools.count()

    def step():
        _engine.report.current.compiles += next(runs) == 4

    assert benchmark.Timer("step()", globals={"step": step}, timer=lambda: _engine.report.current.compiles).timeit(
        5).raw_times == [0]


def test_training_step_gives_the_same_under_a_timer(device):
    def trained(run):
        weight = torchshim.ones(4, 4, device=device, requires_grad=True)
        optimizer, steps = torchshim.optim.SGD([weight], 0.01, momentum=0.5), []

        def step():
            steps.append(optimizer.zero_grad())
            (weight @ weight).sin().sum().backward()
            optimizer.step()

        run(step)
        return weight.detach().cpu(), len(steps)

    timed, count = trained(lambda step: benchmark.Timer("step()", globals={"step": step}).timeit(2))
    torchshim.testing.assert_close(timed, trained(lambda step: [step() for _ in range(count)])[0])


def test_threads_are_limited_only_meanwhile():
    seen, before = set(), (torchshim.get_num_threads(), _engine.InForce.switches)
    benchmark.Timer("seen.add(torch.get_num_threads())", globals={"seen": seen}, num_threads=3).timeit(1)
    assert seen == {3} and (torchshim.get_num_threads(), _engine.InForce.switches) == before


def test_ranges_grow_their_blocks_and_stop():
    runs, blocks = [], []
    timer = benchmark.Timer("runs.append(0)", globals={"runs": runs}, timer=lambda: len(runs) / 1024)
    result = timer.blocked_autorange(lambda *block: blocks.append(block), min_run_time=0.05)
    assert blocks == [(10, 10 / 1024)] * 6 and result.median == 1 / 1024
    assert len(timer.adaptive_autorange().raw_times) == 4


@pytest.mark.parametrize("times, task", [
    ([1e-3], {}), ([1e-3, 2e-3, 3e-3], {"sub_label": "s"}),
    ([1e-3, 1.1e-3, 1.2e-3, 1.3e-3, 1.5e-3], {"label": "L", "sub_label": "s", "env": "e", "num_threads": 2}),
    ([1e-3 + index * 1e-7 for index in range(50)], {"stmt": "a\nb", "sub_label": "s", "setup": "import x"})])
def test_statistics(times, task):
    def program(torch):
        item = pickle.loads(pickle.dumps(measured(torch, times, **task)))
        merged = type(item).merge([item, measured(torch, [4.0], 2, **task), measured(torch, [1.0], label="other")])
        return ([1e6 * figure for figure in (item.mean, item.median, item.iqr)], item.significant_figures, item.title,
                item.has_warnings, item.as_row_name, item.num_threads, [other.raw_times for other in merged],
                [line for line in repr(item).splitlines() if line.endswith((" us", ")"))])

    agree(program)


@pytest.mark.parametrize("trimmed", [False, True])
def test_comparison_has_pytorchs_cells(trimmed):
    def program(torch):
        comparison = submodule(torch, "utils.benchmark").Compare([
            measured(torch, [time * factor], label="L", sub_label=row, description=column, num_threads=threads)
            for threads in (2, 1) for row, time in (("small", 1.2345e-3), ("large", 2.3456))
            for column, factor in (("mul", 1), ("bmm", 3)) if (threads, row, column) != (2, "small", "bmm")])
        if trimmed:
            comparison.trim_significant_figures()
        return [line.replace("-", "").split() for line in str(comparison).splitlines()]

    agree(program)


def test_comparison_marks_the_best_and_the_noisy(capsys):
    comparison = benchmark.Compare([measured(torchshim, [1.0], sub_label="fast")])
    comparison.extend_results([measured(torchshim, [8.0, 10, 12], sub_label="slow")])
    comparison.colorize()
    comparison.highlight_warnings()
    comparison.print()
    fast, slow = capsys.readouterr().out.splitlines()[3:5]
    assert "\033[1;92m" in fast and "\033[1;31m1000.0 (! 20%)" in slow


@pytest.mark.parametrize("program", [lambda tools: tools.Timer(abs), lambda tools: tools.Compare([1.0]),
                                     lambda tools: tools.Timer().repeat(), lambda tools: tools.Timer().autorange()])
def test_bad_use(program):
    fail_alike(lambda torch: program(submodule(torch, "utils.benchmark")))
