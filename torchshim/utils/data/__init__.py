"""Data sets, samplers and the DataLoader."""

from torchshim._namespace import populate as _populate
from torchshim.utils.data._utils.collate import default_collate, default_convert
from torchshim.utils.data._utils.worker import get_worker_info
from torchshim.utils.data.dataloader import DataLoader, _DatasetKind
from torchshim.utils.data.datapipes._decorator import (functional_datapipe, guaranteed_datapipes_determinism,
                                                       non_deterministic)
from torchshim.utils.data.datapipes.datapipe import DataChunk, IterDataPipe, MapDataPipe
from torchshim.utils.data.dataset import (ChainDataset, ConcatDataset, Dataset, IterableDataset, StackDataset, Subset,
                                          TensorDataset, random_split)
from torchshim.utils.data.distributed import DistributedSampler
from torchshim.utils.data.sampler import (BatchSampler, RandomSampler, Sampler, SequentialSampler, SubsetRandomSampler,
                                          WeightedRandomSampler)

__all__ = ["BatchSampler", "ChainDataset", "ConcatDataset", "DataChunk", "DataLoader", "Dataset", "DistributedSampler",
           "IterDataPipe", "IterableDataset", "MapDataPipe", "RandomSampler", "Sampler", "SequentialSampler",
           "StackDataset", "Subset", "SubsetRandomSampler", "TensorDataset", "WeightedRandomSampler", "default_collate",
           "default_convert", "functional_datapipe", "get_worker_info", "guaranteed_datapipes_determinism",
           "non_deterministic", "random_split"]

_populate(globals())
