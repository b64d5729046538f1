"""Saves twice to the folder in argv[2]. The rank in argv[3] is killed once the second save's data is written."""

import os
import signal
import sys

import torchshim as torch
from torchshim import distributed as dist
from torchshim.distributed import checkpoint as dcp

if __name__ == "__main__":
    dist.init_process_group(sys.argv[1])
    for step in (1, 2):
        dcp.save({f"rank {dist.get_rank()}": torch.tensor(step)}, checkpoint_id=sys.argv[2])
        if dist.get_rank() == int(sys.argv[3]):
            os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
