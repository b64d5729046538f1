"""Bad values, interrupts and threads: a clear error, and a program that can go on."""

import concurrent.futures
import copy
import os
import signal

import pytest
import torch as pytorch

import torchshim as torch
from testing.oracle import fail_alike
from testing.processes import run_script
from torchshim import nn
from torchshim._engine.backends import interpreter, registry
from torchshim._engine.backends.xla import executable
from torchshim._engine.runtime import policy


def pending(values):
    """Integers that the engine has not computed yet, so that a check on them must wait."""
    return (torch.tensor(values, dtype=torch.float32, requires_grad=True) * 1).long()


def snapshot(*states):
    return str([{key: item.tolist() if torch.is_tensor(item) else item for key, item in state.items()}
                for state in states])


@pytest.mark.parametrize("make_labels", [torch.tensor, pending], ids=["known at the call", "computed in the graph"])
def test_bad_label_in_a_hot_loop_leaves_model_and_optimizer_as_they_were(make_labels):
    model = nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 3))
    optimizer, inputs = torch.optim.Adam(model.parameters()), torch.randn(2, 6)

    def step(model, optimizer, labels):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(inputs), make_labels(labels)).backward()
        optimizer.step()

    for _ in range(200):
        torch.report(reset=True)
        step(model, optimizer, [0, 2])
    assert torch.report().compiled_runs and not torch.report().interpreted_runs
    before, spared = snapshot(model.state_dict(), *optimizer.state.values()), copy.deepcopy((model, optimizer))
    with pytest.raises(IndexError, match="7"):
        step(model, optimizer, [0, 7])
    assert snapshot(model.state_dict(), *optimizer.state.values()) == before
    assert all(item.grad is None for item in model.parameters())
    with policy.using_executor("interpret"):  # for both, as the executors round differently
        step(model, optimizer, [1, 1])
        step(*spared, [1, 1])
    assert snapshot(model.state_dict()) == snapshot(spared[0].state_dict()) != before


@pytest.mark.usefixtures("executor")
def test_failed_update_is_undone_to_the_last_good_value():
    weight = torch.ones(3, requires_grad=True)
    weight.sum().backward()
    picked = weight[pending([5])]
    with torch.no_grad():
        weight += 1
    picked.square().sum().backward()
    with torch.no_grad():
        weight -= weight.grad
    unrelated = torch.arange(3.0) * 2
    with pytest.raises(IndexError, match=f"index 5 is out of bounds.*{os.path.basename(__file__)}"):
        weight.tolist()
    assert (weight.tolist(), weight.grad.tolist(), unrelated.tolist()) == ([2] * 3, [1] * 3, [0, 2, 4])
    with pytest.raises(IndexError, match="depends on an operation that failed"):
        (picked + 1).tolist()


@pytest.mark.usefixtures("executor")
def test_check_is_not_dropped_with_its_result():
    divisor = pending([1, 0])
    assert (torch.tensor([4, 2]) // divisor).shape == (2,)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        divisor.tolist()
    assert divisor.tolist() == [1, 0]


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("program", [
    lambda torch: torch.ones(2, 3) + torch.ones(4), lambda torch: torch.ones(2, 3) @ torch.ones(2, 3),
    lambda torch: torch.ones(2, 2) @ torch.ones(2, 2, dtype=torch.float64), lambda torch: torch.ones(3).sum(1),
    lambda torch: torch.arange(3) % 0, lambda torch: torch.arange(3).add_(0.5), lambda torch: torch.ones(6).view(4, -1),
    lambda torch: torch.ones(3)[torch.tensor([-4])], lambda torch: torch.ones(3) + "1",
    lambda torch: torch.nn.functional.nll_loss(torch.ones(1, 3), torch.tensor([-1])),
    lambda torch: torch.ones(1).expand(3).add_(1), lambda torch: torch.ones(3, requires_grad=True).backward(),
])
def test_bad_input_raises_pytorchs_exception_type(program):
    fail_alike(program)


@pytest.mark.parametrize("aliased", [True, False])
def test_failure_that_nobody_read_is_reported_at_exit(tmp_path, aliased):
    done = run_script(tmp_path, """
        import torchshim as torch
        torch.ones(3)[(torch.ones(1, requires_grad=True) * 9).long()]
    """, aliased=aliased, check=False)
    assert "index 9 is out of bounds" in done.stderr and "script.py:3" in done.stderr
    assert done.returncode or not aliased


def test_one_of_pytorchs_own_tensors_is_refused():
    with pytest.raises(TypeError, match="PyTorch's own"):
        torch.add(torch.ones(1), pytorch.ones(1))


def test_interrupted_graph_can_be_read_again(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    result = torch.ones(2, requires_grad=True) * 3
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(interpreter, "evaluate", interrupt)
        result.tolist()
    assert (result + 1).tolist() == [4, 4]


def test_ctrl_c_just_after_buffers_were_donated_loses_nothing(monkeypatch, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    launch = executable.Executable.launch

    def launch_and_interrupt(*arguments):
        results = launch(*arguments)
        signal.raise_signal(signal.SIGINT)
        return results

    with policy.using_executor("compile"):
        state = torch.ones(5)
        for _ in range(2):
            state.add_(1).tolist()
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(executable.Executable, "launch", launch_and_interrupt)
            state.add_(1).tolist()
        assert state.tolist() == [4] * 5


def test_a_time_limit_that_ends_a_kernel_is_not_its_failure(monkeypatch, request):
    def time_out(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGUSR1, time_out)
    request.addfinalizer(lambda: signal.signal(signal.SIGUSR1, previous))
    with policy.using_executor("interpret"):
        result = torch.ones(2, requires_grad=True) * 3
        with monkeypatch.context() as patch, pytest.raises(TimeoutError):
            patch.setattr(registry.HOST, "_call_numpy", lambda *_: signal.raise_signal(signal.SIGUSR1))
            result.tolist()
        assert result.tolist() == [3, 3]


def test_threads_train_apart_and_read_each_others_results():
    shared = torch.ones(4, requires_grad=True) * 2

    def train(rate):
        weight = torch.zeros(4, requires_grad=True)
        optimizer = torch.optim.SGD([weight], rate)
        for _ in range(300):
            optimizer.zero_grad()
            (weight * shared.detach()).sum().backward()
            optimizer.step()
        return weight * 1

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(train, [1.0, 2.0, 3.0, 4.0]))
    assert [item.tolist() for item in results] == [[-600.0 * rate] * 4 for rate in (1, 2, 3, 4)]
