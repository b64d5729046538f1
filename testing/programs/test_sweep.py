"""Random programs agree with PyTorch under both executors, and the sweep notices when they do not."""

import os
import signal
import time

import pytest
import torch as pytorch

from testing.programs import changing, comparison, sweep
from testing.programs.generator import generate
from testing.programs.program import Line, Program
from torchshim._engine.transforms.padding.rules import reductions

INPUTS = (Line("x = torch.tensor(np.random.default_rng(0).standard_normal((64, 768), 'f'))"),
          Line("rounded = x.bfloat16().float()"))


def fault_of(right, wrong, exact):
    """What the comparison says when the expression `wrong` is computed in place of `right`."""
    reference, planted = (Program((*INPUTS, Line(f"y = {source}", exact)), ("y",)) for source in (right, wrong))
    return comparison.Reference(reference).fault(comparison.outcome(planted, pytorch))


@pytest.mark.parametrize("seeds", [range(20), pytest.param(range(20, 2020), marks=pytest.mark.thorough)], ids=str)
def test_programs_agree(seeds):
    assert not "\n".join(map(str, sweep.failures(seeds)))


@pytest.mark.parametrize("seed", [seed if seed < 6 else pytest.param(seed, marks=pytest.mark.thorough)
                                  for seed in range(500)])
def test_programs_agree_while_their_sizes_change(seed):
    program = changing.generate(seed)
    assert not comparison.padded_fault(program), str(program)


@pytest.mark.parametrize("line", ["x.sum(1)", "x @ x.T"])
def test_padding_that_is_not_masked_is_noticed(line, monkeypatch):
    lines = Line("x = torch.tensor(np.random.default_rng(0).random((2, n), 'f'))"), Line(f"y = {line}", False)
    monkeypatch.setattr(reductions, "masked", lambda array, *_: array)
    assert comparison.padded_fault(Program(lines, ("y",), tuple((size,) for size in (9, 10, 11, 12, 13, 14))))


def test_a_seed_gives_one_program():
    assert generate(5) == generate(5) != generate(6)


@pytest.mark.parametrize("right, wrong, exact", [
    ("x * x - x * x", "(x.double() * x - x * x).float()", True),
    ("(x * x - x * x).sqrt()", "(x.double() * x - x * x).float().sqrt()", True),
    ("rounded.sum(1)", "x.sum(1)", False),
    ("x.sum(1)", "x[:, 1:].sum(1)", False),
    ("(x * 3e30).square().sqrt()", "(x * 3e30).abs()", False),
    ("x.tanh()", "x.tanh() * 1.001", False),
    ("x.sum(1)", "x.sum(1).double()", False),
])
def test_a_wrong_result_is_noticed(right, wrong, exact):
    assert fault_of(right, wrong, exact)


@pytest.mark.parametrize("template", [
    "({x} - {x}.mean(1, keepdim=True)).sum(1)", "1 / {x}.softmax(1).log_softmax(0).cumsum(1).sin()",
    "({x}.tanh() * 1e4).floor()", "({x}.sin() ** 2 + {x}.cos() ** 2 - 1).sqrt()",
])
def test_rounding_in_an_ill_conditioned_program_raises_no_alarm(template):
    assert not fault_of(template.format(x="x"), f"({template.format(x='x.double()')}).float()", False)


def unreliable_worker(connection, seeds, _):
    """Crashes at seed 1 and hangs at seed 2."""
    for seed in seeds:
        connection.send(("starts", sweep.Failure(seed, "compile", "", "", "")))
        if seed == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        if seed == 2:
            time.sleep(600)
    connection.send(("ends", None))


@pytest.mark.thorough
def test_the_sweep_outlives_a_crash_and_a_hang():
    found = sweep.failures(range(4), timeout=2, worker=unreliable_worker)
    assert [(failure.seed, failure.kind) for failure in found] == [(1, "crashes"), (2, "hangs")]
