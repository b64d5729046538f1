"""Data sets, samplers and the DataLoader."""

from torchshim._catalog.records import common as _common
from torchshim._namespace import populate as _populate
from torchshim.utils.data._utils.collate import default_collate, default_convert
from torchshim.utils.data._utils.worker import get_worker_info
from torchshim.utils.data.dataloader import DataLoader, _DatasetKind
from torchshim.utils.data.dataset import (ChainDataset, ConcatDataset, Dataset, IterableDataset, StackDataset, Subset,
                                          TensorDataset, random_split)
from torchshim.utils.data.distributed import DistributedSampler
from torchshim.utils.data.sampler import (BatchSampler, RandomSampler, Sampler, SequentialSampler, SubsetRandomSampler,
                                          WeightedRandomSampler)

__all__ = ["BatchSampler", "ChainDataset", "ConcatDataset", "DataLoader", "Dataset", "DistributedSampler",
           "IterableDataset", "RandomSampler", "Sampler", "SequentialSampler", "StackDataset", "Subset",
           "SubsetRandomSampler", "TensorDataset", "WeightedRandomSampler", "default_collate", "default_convert",
           "get_worker_info", "random_split"]

_common("torch.utils.data", "DataPipes are not provided.")
_populate(globals())
