"""What gets compiled while sizes change: a few buckets, within one budget for a family of graphs."""

import numpy as np
import pytest

import torchshim
from testing.devices.steps import MODELS
from testing.oracle import agree, agree_on
from torchshim._engine.backends.cpu import backend
from torchshim._engine.backends.xla import compilation
from torchshim._engine.ir import costs
from torchshim._engine.runtime import families, policy


@pytest.fixture(autouse=True)
def no_families(monkeypatch):
    """What other tests have run must not count."""
    monkeypatch.setattr(families, "_families", type(families._families)())
    torchshim.report(reset=True)


@pytest.fixture(name="early")
def early_fixture(monkeypatch):
    """Have buckets come as early as they do in a model of many small kernels."""
    monkeypatch.setattr(costs, "PADDED_COMPILING", 0.1)
    monkeypatch.setattr(backend, "_MASKED_SHARE", backend._FUSED_SHARE)


@pytest.fixture(name="jobs")
def jobs_fixture(monkeypatch):
    """Everything that is handed to XLA, single kernels included."""
    jobs, start = [], compilation.Job.__init__
    monkeypatch.setattr(compilation.Job, "__init__",
                        lambda *given, **options: jobs.append(1) or start(*given, **options))
    return jobs


def ragged_training(torch, device, lengths):
    nn = torch.nn
    model = nn.Sequential(nn.Embedding(50, 128), nn.LayerNorm(128), nn.Linear(128, 512), nn.GELU(),
                          nn.Linear(512, 50)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for length in lengths:
        ids = torch.randint(50, (32, length + 1)).to(device)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        yield torch.tensor(loss.item())


@pytest.mark.usefixtures("early")
def test_many_lengths_share_a_few_programs_and_keep_their_numbers():
    lengths = np.random.default_rng(0).integers(33, 97, 150).tolist()
    agree(lambda torch: list(ragged_training(torch, "cpu", lengths)))
    report = torchshim.report()
    assert report.compiles <= 8 and report.padded_runs > len(lengths) / 2 and not report.rejected, str(report)


def test_the_report_names_the_tensor_whose_shape_changes():
    list(ragged_training(torchshim, "cpu", range(20, 26)))
    (((tensor, line), shapes),) = torchshim.report().changing.items()
    assert tensor == "argument 2 of embedding" and {(32, 20), (32, 23)} <= set(shapes)
    assert line.startswith(__file__) and f"changing shape: {tensor} at {line}" in str(torchshim.report())


def test_lengths_that_each_come_for_a_while_are_not_compiled_one_by_one():
    list(ragged_training(torchshim, "cpu", [length for length in range(65, 89) for _ in range(5)]))
    assert torchshim.report().compiles <= 9, str(torchshim.report())


@pytest.mark.usefixtures("early")
def test_a_length_that_stays_gets_a_program_of_its_own():
    steps = ragged_training(torchshim, "cpu", [*range(97, 110), *[101] * 40])
    for _ in range(43):
        next(steps)
    assert torchshim.report(reset=True).padded_runs
    list(steps)
    report = torchshim.report()
    assert (report.compiles, report.padded_runs, report.interpreted_runs) == (0, 0, 0), str(report)


@pytest.mark.parametrize("lengths", [range(130, 142), np.random.default_rng(0).permutation(range(70, 130)).tolist()])
def test_a_short_job_spends_nothing_on_buckets(lengths):
    list(ragged_training(torchshim, "cpu", lengths))
    assert torchshim.report().changing and not any("sizes" in item.reason for item in torchshim.report().compilations)


def test_the_last_batch_of_an_epoch_pads_nothing():
    list(ragged_training(torchshim, "cpu", [*[111] * 9, 19] * 4))
    assert not torchshim.report().padded_runs


def test_a_gpu_compiles_nothing_at_unseen_lengths_within_the_range(gpu, jobs):
    def program(torch, device):
        steps = ragged_training(torch, device, [60, 17, 33, 48, 24, *unseen])
        losses = [next(steps) for _ in range(5)]
        jobs.clear()
        return losses + list(steps)

    unseen = [length for length in range(18, 60) if length not in (24, 33, 48)]
    agree_on(gpu, program)
    assert len(unseen) == 39 and not jobs


@torchshim.no_grad()
def reply(model, device, prompt, tokens):
    ids, start, caches, scores = torchshim.arange(prompt, device=device)[None], 0, [[] for _ in model.blocks], []
    for _ in range(tokens):
        score, token = model(ids, caches, start)[:, -1].max(dim=-1, keepdim=True)
        ids, start = token, start + ids.size(1)
        scores.append(score.item())
    return scores


@pytest.mark.usefixtures("early")
def test_replies_after_the_first_few_compile_nothing(device, jobs):
    model = MODELS["GPT"](vocabulary=4000, width=512, depth=3).to(device)
    for prompt in (40, 9, 25, 33, 12):
        reply(model, device, prompt, 30)
    jobs.clear()
    torchshim.report(reset=True)
    scores = reply(model, device, 21, 30)
    report = torchshim.report()
    # A note is an elementwise op of the interpreter that has been compiled, once for all sizes.
    assert len(jobs) == report.notes.total() and not report.compiles and report.padded_runs >= 29, str(report)
    with policy.using_executor("interpret"):
        assert scores == pytest.approx(reply(model.cpu(), "cpu", 21, 30), rel=1e-4)
