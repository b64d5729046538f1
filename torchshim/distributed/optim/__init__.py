"""Optimizers whose state is divided among the ranks. See docs/sharding.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.optim.zero_redundancy_optimizer import ZeroRedundancyOptimizer

__all__ = ["ZeroRedundancyOptimizer"]

_populate(globals())
