"""Every test here runs on each rank of a job under "nccl", with a GPU for each rank: a virtual one, or a real one."""

import os

import pytest

import torchshim
from testing.distributed.both_jobs import both_jobs
from testing.distributed.ranks.inputs import RANK, SIZE


@pytest.fixture(scope="package", autouse=True)
def early(tmp_path_factory):
    """The job. Gives a function, and a tensor that it made on this rank's device before the job began."""

    def compute(start):
        return (start * 2 + 1).cumsum(0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHSHIM_VIRTUAL_GPUS", os.environ.get("TORCHSHIM_VIRTUAL_GPUS", str(SIZE)))
        patch.setattr(torchshim.backends.cudnn, "allow_tf32", False)
        with torchshim.cuda.device(RANK):
            for _ in range(8):
                (made := compute(torchshim.ones(100_000, device="cuda"))).sum().item()
            with both_jobs("nccl", tmp_path_factory.mktemp("gloo")):
                yield compute, made
