"""Data sets, samplers and the DataLoader."""

import collections
import multiprocessing
import os
import random
import signal
import time

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, fail_alike, submodule
from testing.processes import run_script
from torchshim.utils import data as ours

pytestmark = pytest.mark.filterwarnings("ignore:os.fork")  # PyTorch's own workers fork too
Pair = collections.namedtuple("Pair", "left right")


def on_both(program):
    agree(lambda torch: program(torch, submodule(torch, "utils.data")))


def mapped(data, function, length=7):
    return type("Mapped", (data.Dataset,), {"__len__": lambda _: length, "__getitem__": lambda _, i: function(i)})()


def streamed(data, function):
    return type("Streamed", (data.IterableDataset,), {"__iter__": lambda _: iter(function()), "__len__": lambda _: 5})()


def test_data_sets_combine_and_split():
    def program(torch, data):
        rows = data.TensorDataset(torch.arange(10), torch.rand(10, 2))
        joined, stream = data.ConcatDataset([rows, data.Subset(rows, [3, 1])]) + rows, streamed(data, lambda: range(5))
        return ([joined[index] for index in (0, 11, -1)], len(joined),
                list(data.ChainDataset([stream, stream + stream])),
                [part.indices for sizes in ([3, 7], [0.35, 0.35, 0.3]) for part in data.random_split(rows, sizes)],
                list(data.DataLoader(data.StackDataset(a=rows, b=range(10)), 4)), data.StackDataset(rows, rows)[2])

    on_both(program)


@pytest.mark.parametrize("make", [
    lambda data: data.SequentialSampler(range(5)), lambda data: data.RandomSampler(range(50)),
    lambda data: data.RandomSampler(range(5), num_samples=12), lambda data: data.RandomSampler(range(9), True, 70),
    lambda data: data.SubsetRandomSampler([5, 7, 9, 11]), lambda data: data.WeightedRandomSampler([0, 1, 0], 6),
    lambda data: data.BatchSampler(data.RandomSampler(range(7)), 3, False),
    lambda data: data.BatchSampler(range(7), 3, True),
])
def test_samplers_give_pytorchs_order(make):
    on_both(lambda _, data: (list(make(data)), list(make(data)), len(make(data)), isinstance(make(data), data.Sampler)))


def test_collation_keeps_the_structure():
    def program(torch, data):
        samples = [{"a": Pair(n, n / 2), "b": [np.ones(2) * n, "text"], "c": (np.float32(n), torch.tensor(n), True)}
                   for n in range(3)]
        batch = data.default_collate(samples)
        return batch, isinstance(batch["a"], Pair), data.default_convert(samples[1])

    on_both(program)


@pytest.mark.parametrize("options", [
    {}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True, "drop_last": True},
    {"batch_size": None}, {"num_workers": 1, "prefetch_factor": 1, "collate_fn": lambda batch: batch[::-1]},
])
def test_loader_gives_pytorchs_batches_and_worker_seeds(options):
    def program(torch, data):
        def item(index):
            info = data.get_worker_info()
            return index, torch.rand(2), (info.id, info.seed, random.random(), np.random.rand()) if info else 0

        loader = data.DataLoader(mapped(data, item), **{"batch_size": 2, "shuffle": True, **options})
        return list(loader), list(loader), len(loader), torch.rand(1)

    on_both(program)


@pytest.mark.parametrize("options", [{}, {"num_workers": 3}, {"num_workers": 2, "drop_last": True}])
def test_streams_of_uneven_length_are_interleaved(options):
    def program(_, data):
        def items():
            worker = data.get_worker_info().id if data.get_worker_info() else 1
            return range(100 * worker, 100 * worker + (9, 5, 0)[worker])

        loader = data.DataLoader(streamed(data, items), 2, **options)
        return [batch for batch in loader], len(loader)  # pylint: disable=unnecessary-comprehension

    on_both(program)


@pytest.mark.parametrize("program", [
    lambda data: data.DataLoader([1], shuffle=True, sampler=[0]), lambda data: data.DataLoader([1], 0),
    lambda data: data.DataLoader([1], prefetch_factor=2), lambda data: data.DataLoader([], shuffle=True),
    lambda data: data.DataLoader([1], 2, batch_sampler=[[0]]),
    lambda data: setattr(data.DataLoader([1]), "batch_size", 2),
    lambda data: data.default_collate([[1], [1, 2]]), lambda data: data.default_collate([None]),
    lambda data: data.random_split(range(5), [2, 2]), lambda data: data.DataLoader(streamed(data, list), shuffle=True),
])
def test_bad_arguments_raise(program):
    fail_alike(lambda torch: program(submodule(torch, "utils.data")))


def test_workers_exception_arrives_with_its_traceback_and_the_pass_goes_on():
    batches = iter(ours.DataLoader(mapped(ours, lambda index: 6 // (index - 1), 3), num_workers=2))
    assert next(batches).item() == -6
    with pytest.raises(ZeroDivisionError, match="(?s)worker process 1.*test_data.py"):
        next(batches)
    assert [batch.item() for batch in batches] == [6]


@pytest.mark.parametrize("options, kind, message", [
    ({"worker_init_fn": lambda _: {}["key"]}, KeyError, "worker process 0"),
    ({"collate_fn": lambda _: os.kill(os.getpid(), signal.SIGKILL)}, RuntimeError, "killed by signal"),
    ({"collate_fn": lambda _: lambda: 0}, AttributeError, "pickle"),
    ({"collate_fn": lambda _: next(iter(()))}, RuntimeError, "StopIteration"),
    ({"collate_fn": lambda _: time.sleep(1), "timeout": 0.1}, RuntimeError, "timed out"),
])
def test_workers_trouble_raises_and_does_not_hang(options, kind, message):
    with pytest.raises(kind, match=message):
        list(ours.DataLoader([1], num_workers=1, **options))


def test_abandoned_pass_stops_its_workers_and_unordered_pass_is_complete():
    before = set(multiprocessing.active_children())
    loader = ours.DataLoader(mapped(ours, lambda index: torchshim.full((100_000,), index), 12), num_workers=2,
                             in_order=False)
    next(iter(loader))
    assert set(multiprocessing.active_children()) <= before
    assert sorted(batch[0, 0].item() for batch in loader) == list(range(12))


def test_worker_runs_a_convolution_after_the_parent_has_compiled(tmp_path):
    done = run_script(tmp_path, """
        import torch

        class Filtered(torch.utils.data.Dataset):
            def __init__(self, layer):
                self.layer = layer
            def __len__(self):
                return 4
            def __getitem__(self, index):
                with torch.no_grad():
                    return torch.nn.functional.max_pool2d(self.layer(torch.full((3, 9, 9), float(index))), 2)

        if __name__ == "__main__":
            layer = torch.nn.Conv2d(3, 4, 3)
            optimizer = torch.optim.SGD(layer.parameters(), 0.01)
            for _ in range(2):
                layer(torch.ones(2, 3, 9, 9)).mean().backward()
                optimizer.step()
            assert torch.report().compiles
            expected = torch.stack([Filtered(layer)[index] for index in range(4)])
            for context in ("fork", "spawn"):
                loader = torch.utils.data.DataLoader(Filtered(layer), 2, num_workers=1, multiprocessing_context=context)
                assert torch.allclose(torch.cat(list(loader)), expected, atol=1e-5)
    """, TORCHSHIM_EXECUTOR="compile")
    assert not done.stderr
