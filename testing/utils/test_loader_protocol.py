"""The DataLoader's private protocol, on which libraries build loaders of their own."""

import pickle

import pytest

import torchshim
from testing.oracle import agree, submodule
from torchshim.utils.data import DataLoader, IterableDataset

WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]


@pytest.mark.parametrize("options", WORKERS)
def test_iterator_shows_its_settings_and_counts_its_batches(options):
    def program(torch):
        module = submodule(torch, "utils.data.dataloader")
        loader = module.DataLoader(range(10), 3, shuffle=True, **options)
        batches = iter(loader)
        taken = [next(batches), next(batches)]
        return (taken, type(batches).__name__, isinstance(batches, module._BaseDataLoaderIter), len(batches),
                loader._iterator is batches, loader._dataset_kind == module._DatasetKind.Map, loader._auto_collation,
                [getattr(batches, f"_{name}") for name in ("num_yielded", "base_seed", "num_workers", "drop_last")],
                list(loader), iter(loader) is batches, list(batches), torch.rand(2))

    agree(program)


@pytest.mark.parametrize("options", WORKERS)
def test_sampler_that_draws_at_once_leaves_pytorchs_random_stream(options):
    def program(torch):
        class Shuffled:
            def __iter__(self):
                return iter(torch.randperm(6).view(3, 2).tolist())

        loader = submodule(torch, "utils.data").DataLoader(range(6), batch_sampler=Shuffled(), **options)
        return [list(loader) for _ in range(2)], torch.rand(2)

    agree(program)


def test_subclass_gives_its_own_iterator():
    def program(torch):
        module = submodule(torch, "utils.data.dataloader")

        class Skipping(module._BaseDataLoaderIter):
            def _next_data(self):
                self._next_index()
                return module._DatasetKind.create_fetcher(self._dataset_kind, self._dataset, self._auto_collation,
                                                          self._collate_fn, self._drop_last).fetch(self._next_index())

        class Loader(module.DataLoader):
            def _get_iterator(self):
                return Skipping(self)

        return list(Loader(range(9), 2))

    agree(program)


def test_stream_that_rewinds_in_iter_is_read_once():
    def program(torch):
        class Counter(submodule(torch, "utils.data").IterableDataset):
            count = 0

            def __iter__(self):
                self.count = 0
                return self

            def __next__(self):
                self.count += 1
                if self.count > 5:
                    raise StopIteration
                return self.count

        return [batch for batch, _ in zip(submodule(torch, "utils.data").DataLoader(Counter(), 2), range(9))]

    agree(program)


def test_workers_can_be_shut_down_and_start_again():
    loader = DataLoader(range(4), 2, num_workers=2, persistent_workers=True)
    workers = iter(loader)._workers
    loader._iterator._shutdown_workers()
    assert len(workers) == 2 and not any(worker.is_alive() for worker in workers)
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]


def test_exception_travels_with_its_type_and_traceback():
    def program(torch):
        with pytest.raises(KeyError) as caught:
            raise KeyError("absent")
        wrapped = submodule(torch, "_utils").ExceptionWrapper((caught.type, caught.value, caught.tb), "far away")
        wrapped = pickle.loads(pickle.dumps(wrapped))
        with pytest.raises(KeyError, match=r"(?s)far away.*\n.*in program.*absent"):
            wrapped.reraise()
        return wrapped.where, submodule(torch, "utils.data._utils.worker")._generate_state(2 ** 40 + 5, 3)

    agree(program)


def test_pinning_keeps_a_batchs_structure():
    batch = submodule(torchshim, "utils.data._utils.pin_memory").pin_memory({"x": [torchshim.ones(2)], "name": "ab"})
    assert batch["x"][0].is_pinned() and batch["x"][0].tolist() == [1, 1] and batch["name"] == "ab"


class Stream(IterableDataset):  # pylint: disable=abstract-method
    def __iter__(self):
        return iter(range(3))


def test_loader_that_the_first_release_pickled_still_runs():
    loader = DataLoader(Stream(), 2)
    state = {name: item for name, item in vars(loader).items() if not name.startswith("_")}
    state["batch_sampler"].sampler = pickle.loads(b"ctorchshim.utils.data.dataloader\n_Endless\n)R.")
    old = object.__new__(DataLoader)
    vars(old).update(state, _pool=None, _passes=0)
    assert [batch.tolist() for batch in old] == [[0, 1], [2]]
