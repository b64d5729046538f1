"""Ops that take index tensors: range checks, repeated indices and searches."""

import math

import pytest

from testing.oracle import agree, agree_with_gradients, fail_alike

# Each takes a matrix of shape (2, 3) and a vector with one index.
INDEXED = {
    "gather": lambda x, i: x.gather(1, i[None]),
    "index_select rows": lambda x, i: x.index_select(0, i),
    "index_select columns": lambda x, i: x.index_select(1, i),
    "take": lambda x, i: x.take(i),
    "take_along_dim": lambda x, i: x.take_along_dim(i),
    "scatter": lambda x, i: x.scatter(1, i[None], 1.0),
    "scatter_add": lambda x, i: x.scatter_add(1, i[None], x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(1, i[None], x, "amax"),
    "index_add": lambda x, i: x.index_add(0, i, x[:1]),
    "index_add on a vector": lambda x, i: x[0].index_add(0, i, x[0, :1]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:1]),
    "index_fill": lambda x, i: x.index_fill(0, i, 1),
    "index_reduce": lambda x, i: x.index_reduce(0, i, x[:1], "prod"),
    "put": lambda x, i: x.put(i, x[0, :1]),
    "index_put": lambda x, i: x.index_put((i,), x[0]),
}


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name", INDEXED)
def test_index_out_of_range_raises(name):
    for index in (6, -7):
        fail_alike(lambda torch, index=index: INDEXED[name](torch.ones(2, 3), torch.tensor([index]) * 1), str(index))


@pytest.mark.parametrize("name", INDEXED)
def test_negative_index_counts_from_the_end_only_where_pytorch_allows(name):
    check = agree if name in ("take", "index_fill", "put", "index_put") else fail_alike
    check(lambda torch: INDEXED[name](torch.randn(2, 3), torch.tensor([-1])))


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("reduce", ["sum", "prod", "mean", "amax", "amin"])
def test_reducing_at_repeated_indices_with_ties_and_zeros(reduce):
    def program(torch):
        base = torch.tensor([2.0, 0, 3, 5, 1], requires_grad=True)
        source = torch.tensor([2.0, 2, 0, -1, 0, 0, 4], requires_grad=True)
        index = torch.tensor([0, 0, 1, 1, 2, 2, 4])
        results = torch.stack([base.scatter_reduce(0, index, source, reduce, include_self=flag)
                               for flag in (True, False)])
        results.backward(torch.randn(2, 5))
        return results, base.grad, source.grad

    agree(program)


@pytest.mark.usefixtures("executor")
def test_every_value_written_to_one_place_gets_its_gradient():
    def program(torch, base, source):
        index = torch.tensor([1, 1, 0])
        return base.scatter(0, index, source), base.index_copy(0, index, source), base.put(index, source)

    agree_with_gradients(program, (4,), (3,))


@pytest.mark.parametrize("call", [
    lambda torch: torch.ones(3).masked_scatter(torch.ones(3) > 0, torch.ones(2)),
    lambda torch: torch.ones(2).repeat_interleave(torch.tensor([1, -1])),
    lambda torch: torch.ones(2).repeat_interleave(torch.tensor([1, 2]), output_size=4),
    lambda torch: torch.searchsorted(torch.ones(2), 1, sorter=torch.tensor([0, 2])),
    lambda torch: torch.ones(2).scatter(0, torch.tensor([0]), torch.tensor([1])),
    lambda torch: torch.ones(2).gather(0, torch.tensor([0.0])),
    lambda torch: torch.ones(2).masked_select(torch.ones(2)),
    lambda torch: torch.ones(2, 2, 3).fill_diagonal_(1),
    lambda torch: torch.ones(2, 2).roll((1, 2)),
])
def test_bad_values_and_dtypes_are_refused(call):
    fail_alike(call)


@pytest.mark.usefixtures("executor")
def test_counts_may_come_with_their_total():
    def program(torch, values):
        counts = torch.tensor([0, 2, 0, 3, 0])
        return (values.repeat_interleave(counts, 0, output_size=5), torch.repeat_interleave(counts.int()),
                torch.repeat_interleave(counts, output_size=5), values.repeat_interleave(torch.tensor([2])))

    agree_with_gradients(program, (5, 2))


@pytest.mark.usefixtures("executor")
def test_searches_treat_nan_as_pytorch_does():
    def program(torch):
        values, many = torch.tensor([math.nan, math.inf, 2, -0.0, 2.5, math.nan, 2]), torch.arange(100.0)
        return (torch.searchsorted(many, values), torch.bucketize(values, many, right=True, out_int32=True),
                torch.isin(values, values), torch.isin(values, torch.cat([values[:1], many]), invert=True),
                torch.isin(2, values), torch.searchsorted(many.long(), 1.5), values.nonzero(as_tuple=True),
                values.nonzero_static(size=8, fill_value=-3), values.unique(return_counts=True),
                values.unique_consecutive(return_inverse=True))

    agree(program)


@pytest.mark.parametrize("shape, wrap", [((3, 4), False), ((7, 2), False), ((7, 2), True), ((2, 2, 2), False)])
def test_fill_diagonal(shape, wrap):
    agree(lambda torch: torch.randn(shape).fill_diagonal_(5, wrap))


def test_filled_diagonal_passes_no_gradient():
    agree_with_gradients(lambda _, x: x.clone().fill_diagonal_(0), (3, 3))


@pytest.mark.parametrize("columns", [None, 0, 1, 4])
def test_vander(columns):
    agree(lambda torch: [torch.vander(torch.tensor([2, 0, -3]).int(), columns),
                         torch.vander(torch.randn(3), columns, True)])


@pytest.mark.usefixtures("executor")
def test_take_along_dim_wraps_its_indices_round():
    agree_with_gradients(lambda torch, x: x.take_along_dim(torch.tensor([[-1, -4, 7, 3]]), 1), (2, 3))
