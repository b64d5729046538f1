"""Show how recording and compiling grow with a model's depth.

    TORCHSHIM_CACHE_DIR= python -m torchshim run depth.py 4 40

It trains a narrow GPT, and gives for each depth the time to record a step and how much longer the steps
after the first took until all was compiled.
Each depth has a process of its own, so that none finds the programs of another.
"""

import multiprocessing
import statistics
import sys
import time

import torch
import torch.nn.functional as F

import models

STEADY_STEPS = 10


def measure(depth):
    model, ids = models.GPT(width=32, depth=depth), torch.randint(65, (12, 65))
    optimizer = torch.optim.AdamW(model.parameters())
    steps, steady = [], 0
    while steady < STEADY_STEPS:
        before, start = torch.report(), time.perf_counter()
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()
        recorded = time.perf_counter()
        optimizer.step()
        loss.item()
        steps.append((recorded - start, time.perf_counter() - start))
        after = torch.report()
        unchanged = (after.compiles, after.interpreted_runs) == (before.compiles, before.interpreted_runs)
        steady = steady + 1 if unchanged else 0
    recording, usual = map(statistics.median, zip(*steps[-STEADY_STEPS // 2:]))
    return 1e3 * recording, sum(seconds - usual for _, seconds in steps[1:]), torch.report().compiles


def main():
    print("depth  recording ms  compiling s  programs")
    for depth in map(int, sys.argv[1:] or (4, 40)):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            recording, compiling, programs = pool.apply(measure, (depth,))
        print(f"{depth:5} {recording:13.1f} {compiling:12.1f} {programs:9}", flush=True)


if __name__ == "__main__":
    main()
