"""Each new program is compared with the cold path once, and a wrong one is not used."""

import warnings

import jax.numpy as jnp
import pytest

import torchshim
from testing.oracle import agree, agree_on
from torchshim._engine.backends.xla.lowering import Lowering
from torchshim._engine.runtime import programs


def rounds(step, count=40):
    """The results of a step that turns hot."""
    results = []
    for _ in range(count):
        results.append(step())
        results[-1].sum().item()
    return results


def plant(monkeypatch, fault):
    """Have the sine go wrong in whole graphs, but not in a kernel that runs alone."""
    apply, compile_graph = Lowering.apply, programs._compile

    def wrong(self, equation, *operands):
        results = apply(self, equation, *operands)
        return [fault(results[0])] if equation.primitive.name == "sin" else results

    def compile_wrongly(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Lowering, "apply", wrong)
            return compile_graph(*arguments)

    monkeypatch.setattr(programs, "_compile", compile_wrongly)


@pytest.mark.parametrize("rows, fault", list(enumerate([
    lambda y: y * 1.01, lambda y: y.at[3, 5].set(jnp.nan), lambda y: y.at[3, 5].set(jnp.inf),
    lambda y: y.at[1].set(y[0])], 500)))
def test_a_wrong_program_is_caught_and_the_answer_stays_right(monkeypatch, tmp_path, device, rows, fault):
    def program(torch, device):
        x, total = torch.randn(rows, 1024).to(device), torch.zeros(rows, 1024).to(device)
        return rounds(lambda: total.add_(x.sin()).clone())[-1]

    monkeypatch.setenv("TORCHSHIM_CACHE_DIR", str(tmp_path))
    plant(monkeypatch, fault)
    torchshim.report(reset=True)
    with pytest.warns(UserWarning, match=r"test_verification.py:\d+ is not used") as caught:
        agree_on(device, program)
    report = torchshim.report()
    assert len(caught) == report.rejected == report.compiles == 1 and "1 programs rejected" in str(report)
    assert not report.compiled_runs and not list(tmp_path.iterdir())


def test_a_computed_subnormal_keeps_its_graph_interpreted():
    def program(torch):
        logits = torch.zeros(1024, 512)
        logits[:, 0] = 95
        return rounds(lambda: logits.softmax(1).log()[0, :3])[-1]

    with pytest.warns(UserWarning, match="is not used"):
        agree(program)


@pytest.mark.parametrize("dtype", [torchshim.float32, torchshim.float64, torchshim.bfloat16])
def test_results_that_are_only_rounding_raise_no_alarm(dtype):
    torchshim.manual_seed(0)
    nn, x = torchshim.nn, torchshim.randn(512, 256, dtype=dtype)
    model = nn.Sequential(nn.Linear(256, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 256)).to(dtype)

    def step():
        scores = model(x)
        ones = scores.softmax(1).sum(1)
        noise = torchshim.autograd.grad(scores.square().sum(), model[0].bias)[0]
        kept[:] = noise.sign(), ones - 1, ones.argmax(), (1 - ones).sqrt(), ones.floor().long()
        return noise

    kept = []
    torchshim.report(reset=True)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        rounds(step)
    assert torchshim.report().compiled_runs > 10
