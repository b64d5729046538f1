"""What a DataLoader does for an IterDataPipe: all ranks and workers shuffle alike, and each keeps its own share."""

from __future__ import annotations

from typing import Any

import torchshim as torch
from torchshim.utils.data.graph_settings import apply_random_seed
from torchshim.utils.data.sampler import _draw_seed


def place() -> tuple[int, int]:
    """The number of ranks, and this one."""
    group = torch.distributed
    return (group.get_world_size(), group.get_rank()) if group.is_initialized() else (1, 0)


def shared_seed(generator: torch.Generator | None) -> int:
    """The first rank's seed for a pass."""
    seeds = [_draw_seed(generator)]
    if place()[0] > 1:
        torch.distributed.broadcast_object_list(seeds)
    return seeds[0]


def seed(pipe: Any, number: int) -> None:
    """Seed the steps for the next pass."""
    apply_random_seed(pipe, torch.Generator().manual_seed(number))
