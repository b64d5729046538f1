"""The sampler that gives each rank its own part of a data set."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import torchshim as torch
from torchshim.utils.data.sampler import _Index_co, Sampler

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[_Index_co]):
    """Every `num_replicas`-th index, from the `rank`-th on, of an order that all ranks share.

    The order is padded with its own start, or with `drop_last` cut short, so that all ranks get equally many. Call
    `set_epoch` before each epoch, or every epoch is shuffled alike.
    """

    def __init__(self, dataset: Any, num_replicas: int | None = None, rank: int | None = None, shuffle: bool = True,
                 seed: int = 0, drop_last: bool = False) -> None:
        self.num_replicas: int = torch.distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank: int = torch.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"Invalid rank {self.rank}: it must be at least 0 and below num_replicas, which is "
                             f"{self.num_replicas}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        whole, rest = divmod(len(dataset), self.num_replicas)
        self.num_samples = whole + bool(rest and not drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[_Index_co]:
        order: Any = range(len(self.dataset))
        if self.shuffle:
            generator = torch.Generator().manual_seed(self.seed + self.epoch)
            order = torch.randperm(len(order), generator=generator, device="cpu").tolist()
        return itertools.islice(itertools.cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the next shuffle. Give every rank the same number."""
        self.epoch = epoch
