"""Time a training step of a GPT under `fully_shard`, on PyTorch's gloo and on torchshim, in turns.

    mpirun -n 2 python benchmarks/sharding_speed.py [SIZE ...] [--backend xla] [--at-least 1]

A step has AdamW and clipping. Speed is PyTorch's time over torchshim's (above 1: torchshim is faster), the median of
the rounds. Exits 1 when the losses differ or a speed is below --at-least.
"""

import argparse
import importlib
import os
import re
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torchshim  # first, so that PyTorch too finds this rank's share of the cores
import torch  # pylint: disable=wrong-import-order

# The model, the shape of a rank's batch, the steps before timing, and the steps in a round.
SIZES = {"1M": ({"vocabulary": 65, "width": 128, "depth": 4, "heads": 4, "context": 64}, (8, 64), 30, 5),
         "15M": ({"vocabulary": 5000, "width": 384, "depth": 6, "heads": 6, "context": 128}, (4, 128), 5, 1),
         "100M": ({"vocabulary": 10_000, "width": 768, "depth": 12, "heads": 12, "context": 128}, (2, 128), 3, 1)}


class Trainer:
    """A sharded model and its optimizer, on either library."""

    def __init__(self, library, sizes, batch):
        source, scope = Path(__file__).with_name("models.py").read_text("utf-8"), {"torch": library}
        exec(re.sub(r"(?m)^(import|from) torch", rf"\1 {library.__name__}", source), scope)  # pylint: disable=exec-used
        library.manual_seed(0)
        self.library, self.vocabulary, self.batch = library, sizes["vocabulary"], batch
        self.model = scope["GPT"](**sizes)
        for module in (*self.model.blocks, self.model):
            importlib.import_module(f"{library.__name__}.distributed.fsdp").fully_shard(module)
        self.optimizer = library.optim.AdamW(self.model.parameters(), 1e-4)
        library.manual_seed(library.distributed.get_rank())

    def run(self, steps):
        """The seconds that a step takes, and the last loss."""
        library = self.library
        library.distributed.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            tokens = library.randint(self.vocabulary, (self.batch[0], self.batch[1] + 1))
            logits = self.model(tokens[:, :-1])
            loss = library.nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
            loss.backward()
            library.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.optimizer.zero_grad()
            value = loss.item()
        library.distributed.barrier()
        return (time.perf_counter() - start) / steps, value


def compare(name, args):
    """The line for one size, and whether it is good."""
    sizes, batch, warm_up, steps = SIZES[name]
    trainers = [Trainer(library, sizes, batch) for library in (torch, torchshim)]
    for trainer in trainers:
        trainer.run(warm_up)
    rounds = [[trainer.run(steps) for trainer in trainers] for _ in range(args.rounds)]
    speed = statistics.median(theirs[0] / ours[0] for theirs, ours in rounds)
    same = all(abs(ours[1] / theirs[1] - 1) < 1e-4 for theirs, ours in rounds)
    times = "/".join(f"{1e3 * statistics.median(pair[side][0] for pair in rounds):.0f}" for side in (0, 1))
    return (f"{name:>5}  speed {speed:5.2f}  ms (torch/shim) {times:>11}  {'same' if same else 'DIFFER'}",
            same and speed >= args.at_least)


def main():
    """Print the table on rank 0."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", default=list(SIZES), help=", ".join(SIZES))
    parser.add_argument("--backend", default="mpi", choices=("mpi", "xla"))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--at-least", type=float, default=0.0)
    args, dist, failures = parser.parse_args(), torchshim.distributed, 0
    warnings.filterwarnings("ignore", "FSDP2-wrapped module")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(args.backend)
    with tempfile.TemporaryDirectory() as folder:
        dist.broadcast_object_list(folders := [folder])
        torch.distributed.init_process_group("gloo", f"file://{folders[0]}/store", world_size=dist.get_world_size(),
                                             rank=dist.get_rank())
        for line, good in (compare(name, args) for name in args.sizes):
            failures += not good
            if dist.get_rank() == 0:
                print(line, flush=True)
        torch.distributed.destroy_process_group()
        dist.barrier()
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
