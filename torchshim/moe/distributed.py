"""FastMoE's path to `DistributedGroupedDataParallel`."""

from torchshim.moe._parallel import DistributedGroupedDataParallel

__all__ = ["DistributedGroupedDataParallel"]
