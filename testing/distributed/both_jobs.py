"""Making this process a rank of two jobs at once, ours and PyTorch's on gloo."""

import contextlib
import os
from datetime import timedelta

import torch.distributed as oracle
from torch.distributed.tensor import _redistribute
from torch.distributed.tensor.debug import _clear_sharding_prop_cache

import torchshim.distributed as dist
from testing.distributed.ranks.inputs import SIZE

TIMEOUT = timedelta(seconds=120)


def _forget_meshes():
    """PyTorch's caches would give the next job an equal mesh of this one, whose groups no longer exist."""
    _clear_sharding_prop_cache()
    _redistribute.clear_redistribute_planner_cache()
    _redistribute._gen_transform_infos.cache_clear()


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
    _forget_meshes()
    dist.destroy_process_group()
