"""Tensors that lie on several ranks. See docs/global_tensors.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.device_mesh import DeviceMesh, init_device_mesh
from torchshim.distributed.tensor import _dispatch
from torchshim.distributed.tensor._distribute import (
    distribute_module, distribute_tensor, empty, full, ones, rand, randn, zeros)
from torchshim.distributed.tensor._dtensor import DTensor, _rebuild_dtensor
from torchshim.distributed.tensor.placement_types import Partial, Placement, Replicate, Shard

__all__ = ["DTensor", "Partial", "Placement", "Replicate", "Shard", "distribute_module", "distribute_tensor", "empty",
           "full", "ones", "rand", "randn", "zeros"]

_populate(globals())
