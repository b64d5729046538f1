"""DataPipes, alone and in a DataLoader."""

import pytest

from testing.oracle import agree, fail_alike, submodule


def stream(torch, items=range(11)):
    return submodule(torch, "utils.data.datapipes.iter").IterableWrapper(items)


def table(torch, items=range(11)):
    return submodule(torch, "utils.data.datapipes.map").SequenceWrapper(list(items))


def is_odd(number):
    return number % 2 == 1


@pytest.mark.parametrize("source", [stream, table])
@pytest.mark.parametrize("steps", [
    lambda pipe: pipe.map(str), lambda pipe: pipe.batch(4), lambda pipe: pipe.batch(4, drop_last=True),
    lambda pipe: pipe.concat(pipe.map(float)), lambda pipe: pipe.shuffle(), lambda pipe: pipe.shuffle().set_seed(3),
    lambda pipe: pipe.shuffle().set_shuffle(False), lambda pipe: pipe.shuffle().batch(3).collate(),
    lambda pipe: pipe.shuffle().batch(2).batch(2).unbatch(-1).filter(is_odd).shuffle(buffer_size=3)])
def test_steps_agree_over_two_passes(source, steps):
    def program(torch):
        pipe = steps(source(torch))
        return [list(iter(pipe)) if isinstance(pipe, torch.utils.data.IterDataPipe)
                else [pipe[index] for index in range(len(pipe))] for _ in range(2)]

    agree(program)


@pytest.mark.parametrize("source", [stream, table])
def test_zip_and_lengths(source):
    def program(torch):
        pipe = source(torch).zip(source(torch, "abcde"))
        return [item for item, _ in zip(pipe, range(5))], len(pipe.batch(2)), len(pipe.concat(source(torch)).shuffle())

    agree(program)


@pytest.mark.parametrize("program", [
    lambda torch: stream(torch).batch(0), lambda torch: stream(torch).concat([1]), lambda torch: table(torch).zip([1]),
    lambda torch: list(stream(torch).filter(str)), lambda torch: list(stream(torch).unbatch()),
    lambda torch: table(torch).batch(4)[3], lambda torch: table(torch).concat(table(torch))[22],
    lambda torch: stream(torch).nonsense, lambda torch: torch.utils.data.non_deterministic(int),
    lambda torch: list(torch.utils.data.DataLoader(stream(torch).sharding_filter().map(str).sharding_filter()))])
def test_misuse_raises(program):
    fail_alike(program)


def test_own_steps(monkeypatch):
    def program(torch):
        data = torch.utils.data
        monkeypatch.setattr(data.IterDataPipe, "functions", dict(data.IterDataPipe.functions))

        @data.functional_datapipe("running_sum")
        class Sum(data.IterDataPipe):
            def __init__(self, source, careless=False):
                self.source, self.careless, self.total = source, careless, None

            def reset(self):
                self.total = 0

            def __iter__(self):
                for item in self.source:
                    self.total += item
                    yield self.total

        class Squares(data.MapDataPipe):
            def __getitem__(self, index):
                return index ** 2

        marked = data.non_deterministic(lambda source, careless=False: careless)(Sum)
        with data.guaranteed_datapipes_determinism():
            pipe = marked(stream(torch))
            with pytest.raises(TypeError):
                marked(pipe, True)
        chunk = data.DataChunk([1, 2])
        return (list(iter(pipe)), list(iter(pipe)), list(iter(pipe.running_sum())), Squares().map(str)[4],
                chunk.as_str(" "), list(chunk.raw_iterator()))

    agree(program)


@pytest.mark.parametrize("options", [
    {}, {"shuffle": False}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_loader_shuffles_alike_in_all_workers_and_shares_the_items_out(options):
    def program(torch):
        loader = torch.utils.data.DataLoader(stream(torch).shuffle().sharding_filter(), 2, **options)
        passes = [torch.cat(list(loader)).tolist() for _ in range(2)]
        assert sorted(passes[0]) == sorted(passes[1]) == list(range(11))
        return passes, torch.rand(1)

    agree(program)


def test_loader_warns_that_there_is_no_shuffle_to_switch_on():
    def program(torch):
        with pytest.warns(UserWarning, match="shuffle"):
            return list(torch.utils.data.DataLoader(stream(torch), 4, shuffle=True))

    agree(program)
