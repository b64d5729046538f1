"""Data parallelism: over processes, and over the devices of one process."""

from torchshim._namespace import populate as _populate
from torchshim.nn.modules._sync_batchnorm import SyncBatchNorm  # `torchshim.nn` takes it from here
from torchshim.nn.parallel.data_parallel import DataParallel, data_parallel
from torchshim.nn.parallel.distributed import DistributedDataParallel
from torchshim.nn.parallel.parallel_apply import parallel_apply
from torchshim.nn.parallel.replicate import replicate
from torchshim.nn.parallel.scatter_gather import gather, scatter

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel", "gather", "parallel_apply", "replicate",
           "scatter"]

_populate(globals())
