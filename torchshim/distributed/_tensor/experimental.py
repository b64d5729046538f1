"""The older path to `torch.distributed.tensor.experimental`."""

from torchshim.distributed.tensor.experimental import implicit_replication, local_map

__all__ = ["implicit_replication", "local_map"]
