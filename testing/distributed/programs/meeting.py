"""Spawns three ranks that meet in every way, one after another: `meeting.py FOLDER PORT`."""

import sys

import torch
import torch.distributed as dist
import torch.multiprocessing as mp

SIZE = 3


class OwnStore(dist.Store):
    """A store of the user's, with only the basic methods."""

    def __init__(self, path):
        super().__init__()
        inner = dist.FileStore(path)
        self.set, self.get, self.add, self.check = inner.set, inner.get, inner.add, inner.check


def meet(rank, folder, port):
    """Take the ranks in reverse, so that it shows when the environment's numbers are used instead."""
    place = {"rank": SIZE - 1 - rank, "world_size": SIZE}
    ways = [{"init_method": f"tcp://localhost:{port}", **place},
            {"init_method": f"tcp://127.0.0.1:{port}?rank={place['rank']}&world_size={SIZE}"},
            {"init_method": f"file://{folder}/file", **place},
            {"store": dist.PrefixStore("job", dist.TCPStore("127.0.0.1", port, SIZE, rank == SIZE - 1,
                                                            multi_tenant=True)),
             **place},
            {"store": OwnStore(f"{folder}/own"), **place}]
    for backend, way in zip(["nccl", "hccl", "xccl", "cpu:gloo,cuda:nccl", None], ways):
        dist.init_process_group(backend, **way)
        dist.broadcast(first := torch.tensor(rank), 0)
        assert (first.item(), dist.get_rank(), dist.get_backend()) == (SIZE - 1, place["rank"], backend or "gloo")
        dist.destroy_process_group()
    dist.init_process_group()
    pair = dist.new_group([1, 2])
    if rank:  # rank 0 has returned by now, and the others do not depend on its script
        dist.all_reduce(total := torch.tensor(rank), group=pair)
        print(f"pair sum {total.item()}")


if __name__ == "__main__":
    mp.spawn(meet, (sys.argv[1], int(sys.argv[2])), nprocs=SIZE)
