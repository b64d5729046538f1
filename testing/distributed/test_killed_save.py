"""A rank that dies in the middle of a save."""

import pytest

import torchshim as torch
from testing.distributed.jobs import PROGRAMS, Job, launcher
from torchshim.distributed import checkpoint as dcp


@pytest.mark.thorough
@pytest.mark.parametrize("backend, victim", [("mpi", 1), ("xla", 0)])
def test_the_job_ends_and_the_last_checkpoint_is_whole(backend, victim, tmp_path):
    assert Job(*launcher(backend), PROGRAMS / "killed_save.py", backend, tmp_path, victim).finish() != 0
    dcp.load(state := {"rank 0": torch.tensor(0), "rank 1": torch.tensor(0)}, checkpoint_id=tmp_path)
    assert [item.item() for item in state.values()] == [1, 1] and len(list(tmp_path.glob("*.distcp"))) > 2
