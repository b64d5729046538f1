"""Reports what a launcher gave this rank, and the sum of all ranks' numbers: `placed.py FOLDER [BACKEND]`."""

import json
import os
import socket
import sys
from pathlib import Path

import torch
import torch.distributed as dist

NAMES = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")
VARIABLES = {name: os.environ.get(name) for name in NAMES}  # as a script reads them, before any call


def listening():
    """The addresses and ports on which this process listens."""
    found = set()
    for name in os.listdir("/proc/self/fd"):
        try:
            with socket.socket(fileno=os.dup(int(name))) as item:
                if item.family != socket.AF_UNIX and item.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    found.add(item.getsockname()[:2])
        except OSError:
            continue
    return found


def report(_, folder, backend="gloo"):
    """Join the job twice, and write a report."""
    totals, inherited = [], listening()  # mpirun hands its own socket down
    for _ in range(2):
        dist.init_process_group(backend)
        dist.all_reduce(total := torch.tensor(dist.get_rank() + 1))
        totals.append(total.item())
        group, addresses = repr(dist.group.WORLD), sorted(address for address, _ in listening() - inherited)
        dist.destroy_process_group()
    Path(folder, f"{VARIABLES['RANK']}.json").write_text(json.dumps({
        **VARIABLES, "totals": totals, "group": group, "listening": addresses, "cores": sorted(os.sched_getaffinity(0)),
        "threads": os.environ.get("OPENBLAS_NUM_THREADS"), "arguments": sys.argv[1:],
        "torch": torch.__spec__.name}), "utf-8")


if __name__ == "__main__":
    ARGUMENTS = [word for word in sys.argv[1:] if not word.startswith("--")]
    if "--spawn" in sys.argv:
        torch.multiprocessing.spawn(report, ARGUMENTS, nprocs=2)
    elif "--fail-once" in sys.argv and (os.environ["TORCHELASTIC_RESTART_COUNT"], VARIABLES["RANK"]) == ("0", "1"):
        sys.exit(1)
    else:
        report(None, *ARGUMENTS)
