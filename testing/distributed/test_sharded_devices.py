"""Sharded training where the parameters have to move to a device."""

import pytest

from testing.distributed.jobs import PROGRAMS, Job, launcher


@pytest.mark.thorough
def test_virtual_accelerators_with_and_without_offloading():
    job = Job(*launcher("mpi"), PROGRAMS / "sharded_on_devices.py", TORCHSHIM_VIRTUAL_GPUS=2)
    assert job.succeed().count("equal") == 2
