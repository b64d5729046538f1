"""A rank fails once all have agreed to launch, and the other saves its model: `device_faults.py PATH FAULT RANK`."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist

from torchshim._engine.runtime.collectives import Collective


def fail(_):
    """What the victim does in the place of a launch."""
    print(f"fault at {time.time()} ", flush=True)
    if sys.argv[2] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    raise torch.OutOfMemoryError("no room")


dist.init_process_group("nccl")
torch.cuda.set_device(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.BatchNorm1d(2, momentum=None).cuda())
try:
    for step in range(4):
        if step == 2 and dist.get_rank() == int(sys.argv[3]):
            Collective.launch_fused = fail
        model(torch.tensor([[0.0, 1.0], [2.0, 5.0]]).cuda()).sum().backward()
except dist.DistBackendError:
    torch.save({name: item.cpu() for name, item in model.module.state_dict().items()}, sys.argv[1])
    raise
