"""Hugging Face's datasets, and torchdata."""

import itertools

import datasets
import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from torchdata import nodes
from torchdata.stateful_dataloader import StatefulDataLoader


def table():
    return datasets.Dataset.from_dict({"x": np.arange(24.0).reshape(12, 2) / 7, "label": range(12),
                                       "ragged": [[1] * (1 + row % 3) for row in range(12)]})


def formatted():
    data = table().with_format("torch").map(lambda row: {"y": row["x"].sin() * torch.tensor(2)})
    dense = data.remove_columns("ragged")
    return (data[3], data[:4], list(DataLoader(dense, 5, shuffle=True)),
            list(DataLoader(dense.to_iterable_dataset(4).with_format("torch"), 3, num_workers=2)))


class Noisy:
    def __len__(self):
        return 14

    def __getitem__(self, index):
        worker = get_worker_info()
        return index, torch.full((2,), index / 3), -1 if worker is None else worker.id


class Resumable(IterableDataset):  # pylint: disable=abstract-method
    position = 0

    def __iter__(self):
        while self.position < 9:
            self.position += 1
            yield torch.tensor(self.position)
        self.position = 0

    def state_dict(self):
        return {"position": self.position}

    def load_state_dict(self, state):
        self.position = state["position"]


def resumed(stream, **options):
    """The first batches, the rest, the rest again from a saved state, and the next epoch."""
    first, second = (StatefulDataLoader(Resumable() if stream else Noisy(), 2, None if stream else True, **options)
                     for _ in range(2))
    batches = iter(first)
    start, state = list(itertools.islice(batches, 2)), first.state_dict()
    second.load_state_dict(state)
    return start, list(batches), list(second), list(second)


def graph_of_nodes():
    source = nodes.SamplerWrapper(torch.utils.data.RandomSampler(range(14)))
    mapped = nodes.ParallelMapper(nodes.Batcher(source, 4), lambda rows: torch.tensor(rows).sqrt(), 2)
    return list(nodes.Loader(nodes.Prefetcher(mapped, 2)))
