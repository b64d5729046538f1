"""Tensor parallelism: sharding the layers of a model over one dimension of a mesh. See docs/global_tensors.md."""

from torchshim._namespace import populate as _populate
from torchshim.distributed.tensor.parallel.api import parallelize_module
from torchshim.distributed.tensor.parallel.loss import loss_parallel
from torchshim.distributed.tensor.parallel.style import (
    ColwiseParallel, ParallelStyle, PrepareModuleInput, PrepareModuleInputOutput, PrepareModuleOutput, RowwiseParallel,
    SequenceParallel)

__all__ = ["ColwiseParallel", "ParallelStyle", "PrepareModuleInput", "PrepareModuleInputOutput", "PrepareModuleOutput",
           "RowwiseParallel", "SequenceParallel", "loss_parallel", "parallelize_module"]

_populate(globals())
