"""Peak resident memory of a rank above the idle process, while it trains a GPT with AdamW. Linux only.

    python benchmarks/sharding_memory.py [CASE ...] [--ranks 4] [--backend xla] [--pytorch]

The cases ddp, zero1, zero2 and zero3 train 100 million parameters on several ranks. The others give the activations of
a deep and narrow model, with and without recompute under each executor: what a second forward and backward pass adds to
the process. Every case is a job of its own, and the figure is that of its largest rank.
Exits 1 if zero3 needs more than 45% of ddp, or recompute more than 50% of plain.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

LARGE = {"vocabulary": 10_000, "width": 768, "depth": 12, "heads": 12, "context": 128}
DEEP = {"vocabulary": 65, "width": 64, "depth": 24, "heads": 2, "context": 64}
STRATEGIES = ("ddp", "zero1", "zero2", "zero3")
CASES = (*STRATEGIES, "plain-interpret", "recompute-interpret", "plain-compile", "recompute-compile")
LIMITS = {"zero3": 0.45, "recompute-interpret": 0.5, "recompute-compile": 0.5}
MEGABYTE = 1e6


def resident(field):
    """A size from the kernel's account of this process, in bytes."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text("ascii"))[1])


def start_afresh():
    """Give freed memory back and forget the peak so far. Returns what stays resident."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5", "ascii")
    return resident("VmRSS")


def formula(case, parameters, block, ranks):
    """The bytes that the user guide predicts. The root unit has what lies in no block."""
    whole = {"ddp": 16, "zero1": 8, "zero2": 4, "zero3": 0}[case]
    root = parameters - LARGE["depth"] * block
    transient = {"ddp": 8 * parameters, "zero1": 8 * parameters}.get(case, 8 * (root + block))
    per_block = 18 * LARGE["width"] + LARGE["heads"] * LARGE["context"]
    activations = 4 * LARGE["context"] * (LARGE["depth"] * per_block + 3 * LARGE["vocabulary"])
    return (whole + (16 - whole) / ranks) * parameters + transient + activations + 200 * MEGABYTE


def build(case):
    """The model and its optimizer."""
    # pylint: disable=import-outside-toplevel
    import torch
    from models import GPT, Block
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.optim import ZeroRedundancyOptimizer

    if case in ("zero2", "zero3"):
        with torch.device("meta"):
            model = GPT(**LARGE)
        for module in (*model.blocks, model):
            fully_shard(module, reshard_after_forward=None if case == "zero3" else False)
        for module in model.to_empty(device="cpu").modules():
            if hasattr(module, "reset_parameters"):
                module.reset_parameters()
    elif case in STRATEGIES:
        model = torch.nn.parallel.DistributedDataParallel(GPT(**LARGE))
    else:
        model = GPT(**DEEP)
        apply_activation_checkpointing(model, check_fn=lambda item: "recompute" in case and isinstance(item, Block))
    if case == "zero1":
        return model, ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW)
    return model, torch.optim.AdamW(model.parameters())


def work(args):
    """One rank of one case."""
    # pylint: disable=import-outside-toplevel,unused-import
    import torch
    import torch.distributed.fsdp
    import torch.distributed.optim
    from models import Block

    case, dist = args.cases[0], torch.distributed
    rank = int(next(filter(None, map(os.environ.get, ("RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK")))))
    dist.init_process_group(args.backend, f"file://{args.worker}/store", rank=rank, world_size=args.ranks)
    dist.barrier()
    idle = resident("VmRSS")
    model, optimizer = build(case)
    sizes, batch, steps = (LARGE, 1, args.steps) if case in STRATEGIES else (DEEP, 16, 2)
    for _ in range(steps):
        if case not in STRATEGIES:
            idle = start_afresh()
        tokens = torch.randint(sizes["vocabulary"], (batch, sizes["context"] + 1))
        loss = torch.nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        if case in STRATEGIES:
            optimizer.step()
        assert loss.isfinite()
        optimizer.zero_grad()
    peak = resident("VmHWM") - idle
    with torch.device("meta"):
        counts = [sum(item.numel() for item in part.parameters()) for part in (model, Block(sizes["width"], 1))]
    Path(args.worker, f"{rank}.json").write_text(json.dumps([peak, *counts]), "ascii")
    dist.barrier()
    dist.destroy_process_group()


def measure(case, args, backend):
    """(peak bytes, parameters, parameters of a block) of a case's largest rank. The backend gloo is PyTorch's."""
    ranks = args.ranks if case in STRATEGIES else 1
    runner = [] if backend == "gloo" else ["-m", "torchshim", "run"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["mpirun", "-n", str(ranks), sys.executable, *runner, __file__, case, "--worker", folder,
                        "--backend", backend, "--ranks", str(ranks), "--steps", str(args.steps)], check=True,
                       env={**os.environ, "TORCHSHIM_EXECUTOR": case.partition("-")[2], "GLOO_SOCKET_IFNAME": "lo",
                            "TORCHSHIM_CACHE_DIR": f"{folder}/cache"})
        return max(json.loads(path.read_text("ascii")) for path in Path(folder).glob("*.json"))


def main():
    """Print a line for each case."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--backend", default="mpi")
    parser.add_argument("--pytorch", action="store_true", help="also measure PyTorch")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    args, peaks, good = parser.parse_args(), {}, True
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}, not {', '.join(unknown)}")
    if args.worker:
        return work(args)
    for case in args.cases:
        peaks[case], *counts = measure(case, args, args.backend)
        line = f"{case:20} {peaks[case] / MEGABYTE:5.0f} MB"
        base = "ddp" if case in STRATEGIES else case.replace("recompute", "plain")
        if base in peaks:
            line += f"  {peaks[case] / peaks[base]:4.0%} of {base}"
            good = good and peaks[case] <= LIMITS.get(case, float("inf")) * peaks[base]
        if case in STRATEGIES:
            line += f"  formula {formula(case, *counts, args.ranks) / MEGABYTE:5.0f} MB"
        if args.pytorch:
            theirs = measure(case, args, "gloo")[0]
            line += f"  PyTorch {theirs / MEGABYTE:5.0f} MB, ratio {peaks[case] / theirs:.2f}"
        print(line, flush=True)
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
