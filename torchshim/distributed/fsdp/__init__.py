"""Training with parameters, gradients and optimizer state divided among the ranks. See docs/sharding.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.fsdp import api
from torchshim.distributed.fsdp._fully_shard import FSDPModule, UnshardHandle, fully_shard, register_fsdp_forward_method
from torchshim.distributed.fsdp._policies import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy
from torchshim.distributed.fsdp.api import *
from torchshim.distributed.fsdp.fully_sharded_data_parallel import FullyShardedDataParallel

__all__ = [*api.__all__, "CPUOffloadPolicy", "FSDPModule", "FullyShardedDataParallel", "MixedPrecisionPolicy",
           "OffloadPolicy", "UnshardHandle", "fully_shard", "register_fsdp_forward_method"]

_populate(globals())
