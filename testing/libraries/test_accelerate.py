"""accelerate's FSDP plugin, on two virtual GPUs, trains as its DDP does on PyTorch."""

import json

import pytest

from testing.distributed.jobs import Job
from testing.libraries.ranks import CASES, on_two_pytorch_ranks, result_in
from testing.libraries.sides import BARE_RUN
from testing.oracle import assert_same

SCRIPT = CASES / "accelerate_job.py"


@pytest.fixture(name="on_pytorch", scope="module")
def two_ranks_on_pytorch(tmp_path_factory):
    return on_two_pytorch_ranks(SCRIPT, tmp_path_factory.mktemp("pytorch"))


@pytest.mark.thorough
@pytest.mark.parametrize("options", [
    {"fsdp_version": 2, "state_dict_type": "SHARDED_STATE_DICT", "activation_checkpointing": True},
    {"fsdp_version": 1, "state_dict_type": "FULL_STATE_DICT", "use_orig_params": True}], ids=["FSDP2", "FSDP1"])
def test_training_saving_and_resuming(on_pytorch, tmp_path, options):
    Job(*BARE_RUN, "--nproc-per-node", 2, "--virtual-gpus", 2, SCRIPT, tmp_path, json.dumps(options)).succeed()
    assert_same(on_pytorch["resumed"]["log"], on_pytorch["whole"]["log"][2:])
    assert_same(result_in(tmp_path), on_pytorch)
