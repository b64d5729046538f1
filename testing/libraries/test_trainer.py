"""`Trainer`, with accelerate under it, trains as it does on PyTorch."""

import json

import pytest

from testing.distributed.jobs import Job, mpirun
from testing.libraries.ranks import CASES, on_two_pytorch_ranks, result_in
from testing.libraries.sides import BARE, BARE_RUN
from testing.oracle import assert_same

SCRIPT = CASES / "trainer_job.py"


def train(side, folder, checkpoint=None, **options):
    return side("trainer_job.train", str(folder), checkpoint and str(checkpoint / "checkpoint-3"), **options)


def test_training_alone_and_resuming_on_either_side(sides, tmp_path):
    expected = train(sides.pytorch, tmp_path / "theirs")
    assert len(expected["log"]) == 6
    assert_same(train(sides.ours, tmp_path / "ours"), expected)
    for side, source in ((sides.ours, "ours"), (sides.ours, "theirs"), (sides.pytorch, "ours")):
        assert_same(train(side, tmp_path / "resumed", tmp_path / source), expected)


def test_resuming_goes_on_with_the_same_dropout_masks(sides, tmp_path):
    whole = train(sides.ours, tmp_path / "whole", dropout=0.5)
    assert_same(train(sides.ours, tmp_path / "resumed", tmp_path / "whole", dropout=0.5), whole)


@pytest.mark.thorough
@pytest.mark.parametrize("options", [
    {"gradient_checkpointing": True}, {"optim": "adafactor"}, {"optim": "sgd", "lr_scheduler_type": "cosine"},
    {"dataloader_num_workers": 1}, {"label_smoothing_factor": 0.1}, {"neftune_noise_alpha": 5},
    {"eval_strategy": "steps", "eval_steps": 3, "load_best_model_at_end": True}], ids=lambda options: [*options][-1])
def test_training_options(sides, tmp_path, options):
    assert_same(train(sides.ours, tmp_path / "ours", **options), train(sides.pytorch, tmp_path / "theirs", **options))


@pytest.fixture(name="on_pytorch", scope="module")
def two_ranks_on_pytorch(tmp_path_factory):
    return on_two_pytorch_ranks(SCRIPT, tmp_path_factory.mktemp("pytorch"))


ON_GPUS = json.dumps({"use_cpu": False})


@pytest.mark.thorough
@pytest.mark.parametrize("launcher, options", [
    (lambda: [*BARE_RUN, "--nproc-per-node", 2], "{}"),
    (lambda: [*mpirun(), "-n", 2, *BARE_RUN], "{}"),
    (lambda: [*BARE_RUN, "--virtual-gpus", 2, BARE / "bin" / "accelerate", "launch", "--multi_gpu",
              "--num_processes", 2, "--main_process_port", 0], ON_GPUS),
], ids=["torchshim run", "mpirun", "accelerate launch"])
def test_training_and_resuming_on_two_ranks(on_pytorch, tmp_path, launcher, options):
    Job(*launcher(), SCRIPT, tmp_path, options).succeed()
    assert on_pytorch["whole"]["ranks"] == 2
    assert_same(result_in(tmp_path), on_pytorch)
