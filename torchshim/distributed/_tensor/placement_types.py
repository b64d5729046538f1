"""The older path to `torch.distributed.tensor.placement_types`."""

from torchshim.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torchshim.distributed.tensor.placement_types import Partial, Placement, Replicate, Shard

__all__ = ["DTensorSpec", "Partial", "Placement", "Replicate", "Shard", "TensorMeta"]
