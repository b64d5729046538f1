"""Trains on every rank's part of one batch, in float64, and has rank 0 save the model.

    training.py OUTPUT BACKEND DEVICE MODEL

Without a launcher it is one process on the whole batch. It also runs on PyTorch.
"""

import os
import sys

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

from benchmarks import models

STEPS, BATCH = 10, 8


def main(output, backend, device, name):
    """Train."""
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    data = TensorDataset(torch.randn(STEPS * BATCH, 3, 8, 8), torch.randint(10, (STEPS * BATCH,)))
    torch.manual_seed(rank)
    model = wrapper = models.resnet20() if name == "resnet20" else nn.Sequential(nn.Flatten(), nn.Linear(192, 10))
    if size > 1:
        dist.init_process_group(backend)
        ids = [int(os.environ["LOCAL_RANK"])] if device == "cuda" else None
        if ids:
            torch.cuda.set_device(ids[0])
            model.to(ids[0])
        wrapper = nn.parallel.DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(model), device_ids=ids)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    for inputs, labels in DataLoader(data, BATCH // size, sampler=DistributedSampler(data, size, rank)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(wrapper(inputs), labels.to(device)).backward()
        optimizer.step()
    if rank == 0:
        torch.save(model.cpu().state_dict(), output)


if __name__ == "__main__":
    main(*sys.argv[1:])
