"""`fully_shard` at the path that many programs still import it from."""

# The submodule is imported here, since a later first import would put it in the place of the function.
from torchshim.distributed._composable.fsdp.fully_shard import (FSDPModule, UnshardHandle, fully_shard,
                                                                register_fsdp_forward_method)
from torchshim.distributed.fsdp import CPUOffloadPolicy, MixedPrecisionPolicy, OffloadPolicy

__all__ = ["CPUOffloadPolicy", "FSDPModule", "MixedPrecisionPolicy", "OffloadPolicy", "UnshardHandle", "fully_shard",
           "register_fsdp_forward_method"]
