"""Lightning trains, resumes and profiles as it does on PyTorch."""

import json

import pytest

from testing.distributed.jobs import Job
from testing.libraries.ranks import CASES, on_two_pytorch_ranks, result_in
from testing.libraries.sides import BARE_RUN
from testing.oracle import TOLERANCES, assert_same


def fit(side, folder, *checkpoint, **options):
    return side("lightning_job.fit", str(folder), *map(str, checkpoint), **options)


def test_fitting_and_resuming_on_either_side(sides, tmp_path):
    sides.agree("lightning_job.fabric_loop", str(tmp_path))
    options = {"gradient_clip_val": 0.5, "accumulate_grad_batches": 2}
    expected = fit(sides.pytorch, tmp_path / "theirs", **options)
    assert expected["steps"] == 12
    assert_same(fit(sides.ours, tmp_path / "ours", **options), expected)
    for side, source in ((sides.ours, "ours"), (sides.ours, "theirs"), (sides.pytorch, "ours")):
        assert_same(fit(side, tmp_path / "resumed", tmp_path / source / "epoch=0.ckpt", **options), expected)
    sides.agree("lightning_job.predict", str(tmp_path / "ours" / "epoch=2.ckpt"))


def test_mixed_precision(sides, tmp_path):
    ours, theirs = (fit(side, tmp_path / name, precision="bf16-mixed", max_epochs=1)
                    for name, side in (("ours", sides.ours), ("theirs", sides.pytorch)))
    assert_same(ours, theirs, TOLERANCES["bfloat16"])
    assert ours != fit(sides.ours, tmp_path / "full", max_epochs=1)


def test_profiler(sides, tmp_path):
    expected = sides.pytorch("lightning_job.profile", str(tmp_path / "theirs"))
    assert expected[1:] == (True, True)
    assert_same(sides.ours("lightning_job.profile", str(tmp_path / "ours")), expected)


@pytest.mark.thorough
@pytest.mark.parametrize("options", [
    {"shuffle": True, "workers": 2}, {"by_hand": True}, {"precision": "64-true"}, {"detect_anomaly": True},
    {"deterministic": False, "benchmark": True, "enable_model_summary": True, "profiler": "simple"},
    {"callbacks": {"StochasticWeightAveraging": {"swa_lrs": 0.01, "swa_epoch_start": 2}}},
    {"callbacks": {"LearningRateMonitor": {}, "EarlyStopping": {"monitor": "accuracy"}, "WeightAveraging": {}}},
    {"callbacks": {"ModelPruning": {"pruning_fn": "l1_unstructured", "amount": 0.2}}},
], ids=lambda options: [*options.get("callbacks", options)][0])
def test_options_of_the_trainer(sides, tmp_path, options):
    assert_same(fit(sides.ours, tmp_path / "ours", **options), fit(sides.pytorch, tmp_path / "theirs", **options))


@pytest.mark.thorough
@pytest.mark.parametrize("launcher, options", [
    ([], {"strategy": "ddp", "shuffle": True}), (["--nproc-per-node", 2], {"strategy": "ddp"}),
    ([], {"strategy": "ddp_find_unused_parameters_true", "by_hand": True})], ids=["itself", "torchrun", "by hand"])
def test_two_ranks(tmp_path, launcher, options):
    (tmp_path / "theirs").mkdir()
    expected = on_two_pytorch_ranks(CASES / "lightning_job.py", tmp_path / "theirs", json.dumps(options))
    Job(*BARE_RUN, *launcher, CASES / "lightning_job.py", tmp_path, json.dumps(options)).succeed()
    assert expected["ranks"] == 2
    assert_same(result_in(tmp_path), expected)
