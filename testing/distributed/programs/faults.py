"""A job in which rank 1 misbehaves: `faults.py BACKEND FAULT [PID]`. It prints the time at which that begins."""

import os
import signal
import sys
import time
from datetime import timedelta

import torch
import torch.distributed as dist


def begin():
    """Mark the start of the fault."""
    print(f"fault at {time.time()} ", flush=True)


def misbehave(fault):
    """What rank 1 does while rank 0 calls all_reduce on two floats."""
    begin()
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "raises":
        raise KeyError("no such sample")
    elif fault == "exits":
        sys.exit(3)
    elif fault == "op":
        dist.broadcast(torch.ones(2), 0)
    elif fault == "shape":
        dist.all_reduce(torch.ones(3))
    elif fault == "dtype":
        dist.all_reduce(torch.ones(2, dtype=torch.int32))
    elif fault.startswith("SIG"):
        with open(sys.argv[3], encoding="utf-8") as file:
            os.kill(int(file.read()), getattr(signal, fault))
        time.sleep(600)


def main(backend, fault):
    """Run one fault."""
    odd = os.environ["RANK"] == "1"
    if odd and fault == "raises early":
        begin()
        raise KeyError("no such file")
    if odd and fault == "absent":
        time.sleep(600)
    if fault == "absent":
        begin()
    dist.init_process_group(backend, timeout=timedelta(seconds=2 if fault == "absent" else 300))
    if backend == "nccl":
        torch.set_default_device(f"cuda:{dist.get_rank()}")
    if fault == "models":
        begin()
        torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2, bias=not odd))
    if odd and fault == "late":
        time.sleep(61)
    dist.all_reduce(total := torch.ones(2))
    if fault == "late":
        if not odd:
            return
        time.sleep(15)
        torch.save((total + 0).cpu(), sys.argv[3])
    elif odd:
        misbehave(fault)
    elif fault == "raises":
        time.sleep(600)  # the job must end even though this rank waits for nothing
    else:
        dist.all_reduce(torch.ones(2))


if __name__ == "__main__":
    main(*sys.argv[1:3])
