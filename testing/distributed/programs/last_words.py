"""The last rank fails, and the others save on their way out: `last_words.py FOLDER BACKEND FAULT WAY [spawn]`."""

import atexit
import os
import signal
import sys
import time

import torch
import torch.distributed as dist


def save(folder, label):
    """A checkpoint that takes longer than a launcher waits before its SIGTERM."""
    time.sleep(2.5)
    torch.save(torch.ones(2) + 1, os.path.join(folder, f"{label}{os.environ['RANK']}"))


def fail(fault):
    """What the last rank does."""
    if fault == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        raise KeyError("no such sample")
    finally:
        if fault == "destroys":
            dist.destroy_process_group()


def survive(folder, way):
    """What the others do meanwhile."""
    if way == "handler":
        signal.signal(signal.SIGTERM, lambda *_: (save(folder, "handler"), sys.exit(1)))
        atexit.register(torch.save, torch.full((2,), 2.0), os.path.join(folder, f"atexit{os.environ['RANK']}"))
    try:
        if way in ("sleeps", "hangs"):
            time.sleep(600)
        if way == "fails too":
            raise KeyError("the same trouble")
        dist.all_reduce(torch.ones(2))
    except RuntimeError:
        torch.save(torch.full((2,), 2.0), os.path.join(folder, f"except{os.environ['RANK']}"))
        raise
    finally:
        time.sleep(600 * (way == "hangs"))
        save(folder, "finally")
        dist.destroy_process_group()


def main(_, folder, backend, fault, way):
    """One rank."""
    dist.init_process_group(backend)
    dist.all_reduce(torch.ones(2))
    if dist.get_rank() == dist.get_world_size() - 1:
        time.sleep(0.5)
        fail(fault)
    survive(folder, way)


if __name__ == "__main__":
    if sys.argv[5:]:
        torch.multiprocessing.spawn(main, sys.argv[1:5], nprocs=2)
    else:
        main(0, *sys.argv[1:])
