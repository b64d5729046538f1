"""Making this process a rank of two jobs at once, ours and PyTorch's on gloo."""

import contextlib
import os
from datetime import timedelta

import torch.distributed as oracle

import torchshim.distributed as dist
from testing.distributed.ranks.inputs import SIZE

TIMEOUT = timedelta(seconds=120)


@contextlib.contextmanager
def both_jobs(backend, folder):
    """Both default groups. PyTorch's meets through a file, since its TCP store listens on every interface."""
    alone = {} if SIZE > 1 else {"store": dist.HashStore(), "rank": 0, "world_size": 1}
    dist.init_process_group(backend, timeout=TIMEOUT, **alone)
    dist.broadcast_object_list(paths := [str(folder / "store")])
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    oracle.init_process_group("gloo", f"file://{paths[0]}", TIMEOUT, dist.get_world_size(), dist.get_rank())
    yield
    oracle.destroy_process_group()
    dist.destroy_process_group()
