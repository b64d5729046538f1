"""The older path to `torch.distributed.tensor.experimental`."""

from torchshim.distributed.tensor.experimental import implicit_replication

__all__ = ["implicit_replication"]
