"""Inputs that differ from rank to rank, and that any rank can work out for any other."""

import os

import numpy as np

from torchshim._ranks.environment import mpi_place

RANK, SIZE = mpi_place()[:2] if mpi_place() else (
    int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
LAST = SIZE - 1
# Left out of a job of one rank, where they have no meaning; `test_ranks.py` runs them.
with_peers = (lambda test: test) if SIZE > 1 else (lambda test: None)


def numbers(shape, rank=RANK, salt=0):
    """Small whole numbers, whose sums and products are exact in every dtype that holds them."""
    return np.random.default_rng([rank, salt]).integers(-3, 4, shape)


def tensor(torch, shape, dtype="float32", rank=RANK, salt=0):
    """`numbers` as a tensor."""
    result = torch.tensor(numbers(shape, rank, salt)).to(getattr(torch, dtype))
    return result + 1j * torch.tensor(numbers(shape, rank, salt + 1)) if result.is_complex() else result


def normal(torch, *shape, rank=RANK, salt=0):
    """Normal float64 numbers."""
    return torch.tensor(np.random.default_rng([rank, salt]).standard_normal(shape))
