"""`apply` works on a mesh, under `shard_map` and under `pmap`."""

import sys
from pathlib import Path

import pytest

from testing.processes import run


@pytest.mark.parametrize("sizes", [(16, 8, 4), pytest.param((256, 32, 64), marks=pytest.mark.thorough)], ids=str)
def test_gradients_on_eight_devices_are_those_on_one(sizes):
    done = run(sys.executable, "-W", "error", Path(__file__).with_name("on_eight_devices.py"), *sizes)
    assert done.stdout.split() == ["auto", "explicit", "shard_map", "pmap"]
