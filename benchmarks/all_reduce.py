"""Time all_reduce on PyTorch's gloo and on torchshim, in turns within the same processes.

    mpirun -n 2 python benchmarks/all_reduce.py [--backend xla] [--at-least 2]

Speed is PyTorch's time over torchshim's (above 1: torchshim is faster), the median of the rounds. Each call reduces
the result of the one before, in place. Exits 1 when the sums differ or a speed is below --at-least.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time

import torchshim  # first, so that PyTorch too finds this rank's share of the cores
import torch  # pylint: disable=wrong-import-order

CASES = {"4 KB": (1 << 10, 60), "1 MB": (1 << 18, 30), "25 MB": (25 << 18, 5)}  # float32 elements, and calls a round


def measure(library, count, calls):
    """The seconds that a call takes, and an element of the last sum."""
    tensor = library.ones(count)
    library.distributed.all_reduce(tensor)
    library.distributed.barrier()
    start = time.perf_counter()
    for _ in range(calls):
        library.distributed.all_reduce(tensor)
    value = tensor[-1].item()
    return (time.perf_counter() - start) / calls, value


def main():
    """Print the table on rank 0."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", default="mpi", choices=("mpi", "xla"))
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--at-least", type=float, default=0.0)
    args, dist, good = parser.parse_args(), torchshim.distributed, True
    dist.init_process_group(args.backend)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        dist.broadcast_object_list(folders := [folder])
        torch.distributed.init_process_group("gloo", f"file://{folders[0]}/store", rank=dist.get_rank(),
                                             world_size=dist.get_world_size())
        for name, case in CASES.items():
            rounds = [(measure(torch, *case), measure(torchshim, *case)) for _ in range(args.rounds)]
            speed = statistics.median(theirs[0] / ours[0] for theirs, ours in rounds)
            same = all(abs(ours[1] / theirs[1] - 1) < 1e-5 for theirs, ours in rounds)
            times = "/".join(f"{1e3 * statistics.median(pair[side][0] for pair in rounds):.3f}" for side in (0, 1))
            if dist.get_rank() == 0:
                print(f"{name:>6}  speed {speed:5.2f}  ms (torch/shim) {times:>16}  {'same' if same else 'DIFFER'}")
                good = good and same and speed >= args.at_least
        torch.distributed.destroy_process_group()
        dist.barrier()
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
