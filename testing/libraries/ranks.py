"""Running a script of `cases/` on two ranks. It takes a folder first, and writes its result there as result.json."""

import json
import sys

from testing.distributed.jobs import Job
from testing.libraries.sides import LIBRARIES
from testing.processes import ROOT

CASES = ROOT / "testing" / "libraries" / "cases"


def result_in(folder):
    return json.loads((folder / "result.json").read_text("utf-8"))


def on_two_pytorch_ranks(script, folder, *arguments):
    """The script's result. The ranks meet through a file, since PyTorch's launcher would listen on every interface."""
    program = f"""if True:
        import os, runpy, torch
        from testing.libraries.worker import show_libraries_to_pytorch
        show_libraries_to_pytorch({LIBRARIES!r})
        torch.distributed.init_process_group("gloo", "file://{folder}/store", None, 2, int(os.environ["RANK"]))
        runpy.run_path("{script}", run_name="__main__")"""
    jobs = [Job(sys.executable, "-c", program, folder, *arguments, RANK=rank, LOCAL_RANK=rank, WORLD_SIZE=2,
                LOCAL_WORLD_SIZE=2, MASTER_ADDR="127.0.0.1", GLOO_SOCKET_IFNAME="lo") for rank in range(2)]
    for job in jobs:
        job.succeed()
    return result_in(folder)
