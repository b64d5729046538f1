"""`torchshim verify`."""

import re
import textwrap
from pathlib import Path

import numpy as np
import pytest

from torchshim import cli
from torchshim._commands.verify import tolerance

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(name="verify")
def verify_command(capsys):
    return lambda *words: (cli.main(["verify", *map(str, words)]), capsys.readouterr().out)


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def test_a_compiled_model_is_compared_layer_by_layer(verify, tmp_path):
    (tmp_path / "a.py").write_text(textwrap.dedent("""
        import torch
        net = torch.compile(torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Tanh()), fullgraph=True)
        assert isinstance(net._orig_mod, torch.nn.Sequential)
        net(torch.randn(4, 8)).sum().backward()
        net.eval()(torch.randn(4, 8))
    """), "utf-8")
    status, output = verify("--no-compiled", tmp_path / "a.py")
    assert status == 0 and "8 outputs" in output, output


def test_a_script_with_dropout_agrees(verify):
    status, output = verify("--no-compiled", PROGRAMS / "dropouts.py")
    assert status == 0, output
    assert "up to the end of the script" in output and "104 updates" in output and "Dropout was off" in output


def test_a_difference_in_the_compiled_step_alone_is_found(verify):
    status, output = verify(PROGRAMS / "whole_steps.py", "gradient", "compile")
    assert status == 1 and "agrees with PyTorch" in output and "the fault is in the compiled program" in output, output
    assert "the gradient of Sequential.0.weight departs" in output and "The error is 0.0" in output


@pytest.mark.thorough
@pytest.mark.parametrize("words, expected, text", [
    (["update", "compile"], 1, "the update of Sequential.0.weight by SGD departs"),
    (["output", "compile"], 1, "The error is inf"), (["gradient", "compile", "interpret"], 0, "says nothing about")])
def test_other_differences_in_whole_steps(verify, words, expected, text):
    status, output = verify(PROGRAMS / "whole_steps.py", *words)
    assert status == expected and text in output, output


@pytest.mark.thorough
def test_whole_steps_are_not_cut_at_each_module(verify):
    status, output = verify(PROGRAMS / "whole_steps.py")
    programs, counts = re.search(r"whole steps compiled \((\d+) programs\): (.*)", output).groups()
    assert status == 0 and 2 <= int(programs) <= 8, output
    assert all(text in counts for text in ("3 outputs", "6 buffers", "32 gradients", "16 updates"))
    assert verify(PROGRAMS / "dropouts.py")[0] == 0


@pytest.mark.parametrize("ours, theirs, error", [
    ([3, 4.1], [3, 4], 0.02), ([1.5, -1e9], [1, -1e9], 0.5 ** 1.5), ([np.nan, -np.inf], [np.nan, -np.inf], 0),
    ([1, np.inf], [1, 1], np.inf), ([1, 1], [1, np.nan], np.inf), ([], [], 0), ([0], [0], 0), ([True], [0], np.inf)])
def test_the_distance_of_two_arrays(ours, theirs, error):
    assert tolerance.distance(np.array(ours), np.array(theirs), 0) == pytest.approx(error)


@pytest.mark.parametrize("place, headline, line", [
    ("gradient", "the gradient of Sequential.0.bias departs", "loss.backward()"),
    thorough("output", "the output of Sequential.2 (Planted) departs", "loss = net("),
    thorough("update", "the update of Sequential.0.weight by SGD departs", "optimizer.step()"),
    thorough("nan", "the output of Sequential.2 (Planted) departs", "is nan on torchshim"),
    thorough("dtype", "the output of Sequential.2 (Planted) is float64[5, 4] on torchshim and float32", "loss = net("),
    thorough("path", "the runs take different paths: torchshim comes to the input of Identity", "nn.Identity()(x)"),
    thorough("draw", "the output of Sequential.2 (Planted) departs", "random streams have parted"),
    thorough("end", "the runs take different paths: only PyTorch comes to the input of Sequential", "4 updates")])
def test_a_planted_difference_is_found_with_its_line(verify, place, headline, line):
    status, output = verify(PROGRAMS / "planted.py", place)
    assert status == 1 and output.startswith(f"In step 2, {headline}") and line in output, output
    assert ("planted.py:" in output) == (place != "end") and ("parted" in output) == (place == "draw")


@pytest.mark.thorough
def test_limits_and_tolerances(verify):
    status, output = verify("--steps", 1, PROGRAMS / "planted.py", "output")
    assert status == 0 and "up to step 1: 4 parameters, 5 inputs, 5 outputs, 1 loss value, 8 gradients" in output
    assert verify("--rtol", 0.01, PROGRAMS / "planted.py", "output")[0] == 0


@pytest.mark.thorough
def test_a_script_that_fails_on_torchshim(verify):
    status, output = verify(PROGRAMS / "planted.py", "error")
    assert status == 1 and "On torchshim" in output and output.endswith("KeyError: 'planted'\n")
    assert "watching.py" not in output


@pytest.mark.thorough
@pytest.mark.parametrize("words, source, expected, text", [
    ([], "raise SystemExit(3)", 2, "On PyTorch"), ([], "torch.ones(1)", 2, "Nothing was compared"),
    (["--megabytes", 1], "while True: torch.nn.ReLU()(torch.randn(9999))", 0, "the limit of 1 MiB"),
    ([], """
        net = torch.compile(torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(8, 8)))
        x = torch.randn(4, 8, requires_grad=True)
        torch.func.vmap(torch.func.grad(lambda row: net(row).sum()))(x)
        torch.nn.LazyLinear(2)(x)
        torch.jit.script(torch.nn.Tanh())(x)
        with torch.autocast("cpu"):
            loss = net(x).float().square().mean()
        torch.autograd.grad(loss, x, create_graph=True)[0].sum().backward()
     """, 0, "inside vmap were not compared")])
def test_other_scripts(verify, tmp_path, words, source, expected, text):
    (tmp_path / "a.py").write_text("import torch\n" + textwrap.dedent(source), "utf-8")
    status, output = verify(*words, tmp_path / "a.py")
    assert status == expected and text in output, output


@pytest.mark.thorough
def test_terminating_it_leaves_no_records(verify, tmp_path, monkeypatch):
    (tmp_path / "a.py").write_text("import os, time\nos.kill(os.getppid(), 15)\ntime.sleep(99)", "utf-8")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with pytest.raises(SystemExit, match="143"):
        verify(tmp_path / "a.py")
    assert [path.name for path in tmp_path.iterdir()] == ["a.py"]


def test_no_such_script(verify):
    assert verify("absent.py")[0] == 2


@pytest.mark.parametrize("ours, theirs, wrong", [
    ([1, 1e-5], [1, 0], 0), ([1, 1e-3], [1, 0], 1), ([1.01, -1e9], [1, -1e9], 1), ([1e6 + 1, 1e6], [1e6, 1e6], 0),
    ([np.nan, np.inf], [np.nan, np.inf], 0), ([np.nan, 1], [1, np.nan], 2), ([1, -np.inf], [np.inf, np.inf], 2),
    ([1j, 1], [1j, 1 + 0.01j], 1), ([], [], 0), (2, 1, 1)])
def test_what_counts_as_rounding(ours, theirs, wrong):
    ours, theirs = np.array(ours) * 1.0, np.array(theirs) * 1.0
    found = tolerance.departure(ours, theirs, tolerance.allowance(theirs, 1e-4, 0))
    assert found.startswith(f"{wrong} of") if wrong else not found
