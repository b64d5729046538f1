"""Show that recording and compiling grow in step with a model's depth.

    TORCHSHIM_CACHE_DIR= python -m torchshim run depth.py 4 40

It trains a narrow GPT, and gives for each depth the time to record a step and the time spent in steps that compiled.
"""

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
    recording, compiling = [], 0.0
    while len(recording) < STEADY_STEPS:
        before, start = torch.report(), time.perf_counter()
        compilations, interpreted = len(before.compilations), before.interpreted_runs
        optimizer.zero_grad()
        loss = F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
        loss.backward()
        recorded = time.perf_counter()
        optimizer.step()
        loss.item()
        if len(torch.report().compilations) > compilations:
            compiling += time.perf_counter() - start
        elif torch.report().interpreted_runs == interpreted:
            recording.append(recorded - start)
    return 1e3 * statistics.median(recording), compiling


def main():
    measure(1)  # traces every op
    print("depth  recording ms  compiling s")
    for depth in map(int, sys.argv[1:] or (4, 40)):
        recording, compiling = measure(depth)
        print(f"{depth:5} {recording:13.1f} {compiling:12.1f}", flush=True)


if __name__ == "__main__":
    main()
