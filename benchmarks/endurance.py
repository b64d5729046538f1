"""Train for many steps over 120 random lengths, and print the time and the memory of each tenth of the run.

    python endurance.py 10000
    TORCHSHIM_CACHE_DIR= python -m torchshim run endurance.py 10000
"""

import resource
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F

import models


def main():
    steps, data = int(sys.argv[1]), np.random.default_rng(0)
    torch.manual_seed(0)
    model = models.GPT(width=64, depth=2)
    optimizer, began = torch.optim.AdamW(model.parameters()), time.perf_counter()
    print("steps  step ms  peak MB    loss")
    for part in range(1, 11):
        start = time.perf_counter()
        for length in data.integers(9, 129, steps // 10):
            ids = torch.from_numpy(data.integers(65, size=(8, length)))
            optimizer.zero_grad()
            loss = F.cross_entropy(model(ids[:, :-1]).flatten(0, 1), ids[:, 1:].flatten())
            loss.backward()
            optimizer.step()
            last = loss.item()
        print(f"{part * (steps // 10):5} {1e4 * (time.perf_counter() - start) / steps:8.2f}",
              f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:8.0f} {last:7.4f}", flush=True)
    print(f"whole run: {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
