"""Every test here runs on each rank of `mpirun -n N python -m pytest`, or alone as a job of one rank.

Each process is a rank of two jobs at once, ours and PyTorch's on gloo, so `agree` compares the two on every rank.
"""

import os
from datetime import timedelta

import pytest
import torch.distributed as oracle

import torchshim.distributed as dist
from torchshim._ranks.environment import mpi_place

TIMEOUT = timedelta(seconds=120)


def pytest_collection_modifyitems(config, items):
    """Leave out the tests that are written for jobs of other sizes."""
    size = mpi_place()[1] if mpi_place() else 1
    others = [item for item in items if (mark := item.get_closest_marker("ranks")) and size not in mark.args]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if item not in others]


@pytest.fixture(params=["mpi", "xla"], scope="package", autouse=True)
def backend(request, tmp_path_factory):
    """Both default groups. PyTorch's meets through a file, since its TCP store listens on every interface."""
    alone = {} if mpi_place() else {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group(request.param, timeout=TIMEOUT, **alone)
    paths = [str(tmp_path_factory.mktemp("gloo") / "store")]
    dist.broadcast_object_list(paths)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    oracle.init_process_group("gloo", f"file://{paths[0]}", TIMEOUT, dist.get_world_size(), dist.get_rank())
    yield request.param
    oracle.destroy_process_group()
    dist.destroy_process_group()
