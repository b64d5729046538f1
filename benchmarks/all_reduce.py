"""Time all_reduce and a ring exchange on PyTorch's gloo and on torchshim, in turns within the same processes.

    mpirun -n 2 python benchmarks/all_reduce.py [--backend xla] [--at-least 2]
    python benchmarks/all_reduce.py --nproc-per-node 2     # started by torchshim's launcher

Speed is PyTorch's time over torchshim's (above 1: torchshim is faster), the median of the rounds. Each call takes the
result of the one before. Exits 1 when the results differ or a speed is below --at-least.
"""

import argparse
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time

import torchshim  # first, so that PyTorch too finds this rank's share of the cores
import torch  # pylint: disable=wrong-import-order

SIZES = {"4 KB": (1 << 10, 60), "1 MB": (1 << 18, 30), "25 MB": (25 << 18, 5)}  # float32 elements, and calls a round


def all_reduce(dist, tensors):
    """Sum the first tensor over the ranks."""
    dist.all_reduce(tensors[0])


def ring(dist, tensors):
    """Pass the first tensor on to the next rank, and put the previous rank's in its place."""
    rank, size = dist.get_rank(), dist.get_world_size()
    for work in [dist.isend(tensors[0], (rank + 1) % size), dist.irecv(tensors[1], (rank - 1) % size)]:
        work.wait()
    tensors.reverse()


def measure(library, call, count, calls):
    """The seconds that a call takes, and an element of the last result."""
    dist = library.distributed
    tensors = [library.ones(count) + dist.get_rank(), library.zeros(count)]
    call(dist, tensors)
    dist.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        call(dist, tensors)
    value = tensors[0][-1].item()
    return (time.perf_counter() - start) / calls, value


def compare(args):
    """Print the table on rank 0, and say whether it is good."""
    good = True
    for call, (name, case) in itertools.product((all_reduce, ring), SIZES.items()):
        rounds = [(measure(torch, call, *case), measure(torchshim, call, *case)) for _ in range(args.rounds)]
        speed = statistics.median(theirs[0] / ours[0] for theirs, ours in rounds)
        same = all(abs(ours[1] / theirs[1] - 1) < 1e-5 for theirs, ours in rounds)
        times = "/".join(f"{1e3 * statistics.median(pair[side][0] for pair in rounds):.3f}" for side in (0, 1))
        if torchshim.distributed.get_rank() == 0:
            print(f"{call.__name__:>10} {name:>6}  speed {speed:5.2f}  ms (torch/shim) {times:>16}  "
                  + ("same" if same else "DIFFER"))
            good = good and same and speed >= args.at_least
    return good


def main():
    """Join both jobs, or start the ranks that do."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", default="gloo", choices=("gloo", "mpi", "xla"))
    parser.add_argument("--nproc-per-node")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--at-least", type=float, default=0.0)
    args, dist = parser.parse_args(), torchshim.distributed
    if args.nproc_per_node and "RANK" not in os.environ:  # the launcher's PYTHONPATH would make `torch` ours
        return subprocess.call([sys.executable, "-m", "torchshim.distributed.run", "--standalone", "--nproc-per-node",
                                args.nproc_per_node, "--no-python", "env",
                                f"PYTHONPATH={os.environ.get('PYTHONPATH', '')}", sys.executable, *sys.argv])
    assert torch is not torchshim
    dist.init_process_group(args.backend)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        dist.broadcast_object_list(folders := [folder])
        torch.distributed.init_process_group("gloo", f"file://{folders[0]}/store", rank=dist.get_rank(),
                                             world_size=dist.get_world_size())
        good = compare(args)
        torch.distributed.destroy_process_group()
        dist.barrier()
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
