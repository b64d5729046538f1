"""Reductions and sorting where op_db does not look: long inputs, NaN, ties and zeros."""

import math

import numpy as np
import pytest
import torch as pytorch

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike

NAN, INF = math.nan, math.inf
LONG = {
    "totals": lambda torch, x: [x.sum(), x.mean(), x.nansum(), x.nanmean(), x.logsumexp(0), x.count_nonzero(),
                                (x > 1.4999).any(), (x > 0.5001).all(), (1 + (x - 1) / 64).double().prod()],
    "extrema": lambda torch, x: [x.max(), x.min(), x.amax(), x.amin(), x.aminmax(), x.max(0), x.min(0), x.argmax(),
                                 x.argmin(), x.double().max(), x.half().max(), x.bfloat16().min()],
    "columns": lambda torch, x: [item(x.view(-1, 4), 0) for item in (torch.sum, torch.mean, torch.amax, torch.amin,
                                                                     torch.max, torch.var)],
    "rows": lambda torch, x: [item(x.view(4, -1), 1) for item in (torch.sum, torch.amax, torch.min, torch.std)],
    "spread": lambda torch, x: [x.var(), x.std(), torch.var_mean(x), torch.std_mean(x + 100), x.cov()],
    "running": lambda torch, x: [x.cumsum(0), x.cummax(0), x.cummin(0), x.logcumsumexp(0)],
    "ranks": lambda torch, x: [x.median(), x.nanmedian(), x.quantile(0.3), x.nanquantile(0.3),
                               x.sort(descending=True, stable=True), x.topk(3).values, x.topk(3, largest=False).values],
}


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize("name", LONG)
def test_100_000_elements_with_and_without_a_nan(name, spoiled):
    def program(torch):
        values = torch.rand(100_000) + 0.5
        if spoiled:
            values[70_001] = NAN
        return LONG[name](torch, values)

    agree(program)


def _gradients(functions, rows):
    """Each function's first result on each row, with its gradient."""

    def program(torch):
        found = []
        for row in rows:
            for function in functions:
                values = torch.tensor(row, requires_grad=True)
                result = function(values)
                result = result[0] if isinstance(result, tuple) else result
                result.sum().backward()
                found.append((result, values.grad))
        return found

    return program


@pytest.mark.usefixtures("executor")
def test_ties_and_nan_take_the_gradient_as_in_pytorch():
    agree(_gradients([lambda x: x.max(), lambda x: x.min(), lambda x: x.amax(), lambda x: x.max(0), lambda x: x.min(0),
                      lambda x: x.median(), lambda x: x.median(0), lambda x: x.nanmedian(), lambda x: x.cummax(0),
                      lambda x: x.nansum(), lambda x: x.nanmean()],
                     [[1.0, 8, 8, 1, 8], [1.0, NAN, 3, NAN, 2], [-INF, -INF, 0, INF, INF]]))


@pytest.mark.usefixtures("executor")
def test_zeros_leave_the_gradient_of_a_product_finite():
    agree(_gradients([lambda x: x.prod(), lambda x: x.cumprod(0)], [[2.0, 3, 4], [2.0, 0, 4], [0.0, 3, 0]]))


@pytest.mark.usefixtures("executor")
def test_equal_elements_have_no_spread_and_no_gradient():
    for result, grad in _gradients([lambda x: x.std(), lambda x: x.var()], [[0.1] * 7, [1e8 / 3] * 7])(torchshim):
        assert result.item() == 0 and grad.tolist() == [0] * 7


@pytest.mark.usefixtures("executor")
def test_masked_out_terms_do_not_spoil_log_sums():
    agree(_gradients([lambda x: x.logsumexp(0), lambda x: x.logcumsumexp(0)], [[1.0, -INF, 2], [80.0, -80, 90]]))
    agree(lambda torch: [torch.tensor(row).logsumexp(0) for row in ([-INF, -INF], [INF, 1], [INF, -INF])])


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16"])
def test_nan_of_either_sign_sorts_last(dtype):
    def program(torch):
        values = torch.tensor([1, -NAN, INF, -0.0, -INF, 0.0, NAN, 3e38, -2], dtype=getattr(torch, dtype))
        return (values.sort(stable=True), values.sort(descending=True, stable=True), values.topk(4).values,
                values.topk(7, largest=False).values, values.kthvalue(7))

    agree(program)


@pytest.mark.parametrize("function", [
    lambda x: x.prod(1), lambda x: x.cumprod(1), lambda x: x.std(1), lambda x: x.logsumexp(1), lambda x: x.max() ** 3,
    lambda x: x.logcumsumexp(1), lambda x: x.topk(2).values ** 3, lambda x: x.corrcoef(),
])
def test_second_derivatives_agree(function):
    def program(torch, values):
        result = function(values)
        return torch.autograd.grad(result, values, torch.randn(result.shape, dtype=result.dtype), create_graph=True)

    agree_with_gradients(program, (2, 3), dtype="float64")


def test_overloads_and_keywords():
    def program(torch):
        x, y, values, indices = torch.randn(2, 3), torch.randn(3), torch.empty(0), torch.empty(0, dtype=torch.long)
        torch.max(x, 1, out=(values, indices))
        return (x.max(y), torch.min(x, other=y), x.max(dim=1, keepdim=True).indices, x.min(axis=0).values, values,
                indices, x.var(False), x.std(0, False, True), x.var(dim=(0, 1), correction=0.5), x.any(dim=()),
                x.aminmax(dim=0).max, x.topk(torch.tensor(2)), x.sum([0, 1]), x.int().cumsum_(1), x.int().cumprod_(0),
                x.argmax(keepdim=True), x.sum_to_size(1, 3))

    agree(program)


def test_integer_coordinates_are_subtracted_before_they_are_rounded():
    def program(torch):
        times, values = torch.tensor([0, 2, 5]) + 1_700_000_000_000, torch.tensor([1.0, 4.0, 2.0])
        return (torch.trapezoid(values, times), torch.cumulative_trapezoid(values, times),
                torch.gradient(values, spacing=[times]))

    agree(program)


@pytest.mark.usefixtures("executor")
def test_histograms_and_counts():
    def program(torch):
        values, labels = torch.tensor([0.0, 0.5, 1, 1, 2.5, 4, NAN]), torch.tensor([1, 3, 1])
        return (values.histc(4, 0, 4), values[2:4].histc(4), values.histogram(4, range=(0, 4), density=True),
                values[:-1].histogram(2, weight=values[:-1]), labels.bincount(values[:3], 6), labels.bincount(labels))

    agree(program)


@pytest.mark.parametrize("call", [
    lambda x: x[:0].max(), lambda x: x[:0].max(0), lambda x: x[:0].argmax(), lambda x: x.topk(4),
    lambda x: x.kthvalue(0), lambda x: x.long().var(), lambda x: x.quantile(1.5), lambda x: x.bool().argmax(),
    lambda x: x.sum((0, 0)), lambda x: x.cumsum(2), lambda x: (x / 0).histc(), lambda x: x.histc(2, 3, 1),
    lambda x: x.cov(aweights=-x[0]), lambda x: (-x[0]).long().bincount(), lambda x: x.max(keepdim=True),
    lambda x: x.var(0, unbiased=False, correction=1), lambda x: x.prod((0, 1)),
])
def test_bad_arguments_are_refused(call):
    fail_alike(lambda torch: call(torch.ones(2, 3)))


@pytest.mark.usefixtures("executor")
def test_hash_tensor_joins_the_bits_of_the_elements():
    def program(torch):
        x = torch.randn(3, 4, requires_grad=True)
        return (torch.hash_tensor(x), x.half().hash_tensor(1, keepdim=True), (x * 9).char().hash_tensor((0, 1)),
                (x > 0).hash_tensor(0), x[:0].hash_tensor(1))

    agree(program)
    fail_alike(lambda torch: torch.ones(2).hash_tensor(mode=1))
    fail_alike(lambda torch: torch.ones(0, 2).hash_tensor(0))


@pytest.mark.parametrize("call", [
    lambda torch, x: x.norm(0), lambda torch, x: torch.linalg.norm(x, 0, 1),
    lambda torch, x: torch.linalg.vector_norm(x, 0), lambda torch, x: torch.linalg.householder_product(x, x[0, :0]),
    lambda torch, x: torch.randn(5).quantile(x[0], interpolation="lower"),
    lambda torch, x: torch.nn.functional.hinge_embedding_loss(torch.randn(3, 3), x),
])
def test_an_optimizer_does_not_decay_what_a_result_does_not_depend_on(call):
    def program(torch):
        x, other = torch.rand(3, 3, requires_grad=True), torch.ones((), requires_grad=True)
        result = call(torch, x)
        (result.sum() + other).backward()
        torch.optim.SGD([x], 0.1, weight_decay=1).step()
        return result, x, x.grad

    agree(program)


@pytest.mark.usefixtures("executor")
def test_logcumsumexp_keeps_its_gradient_beside_infinities_and_has_a_second():
    def program(torch):
        x = torch.tensor([[-np.inf, -np.inf, -300.0, -301.0], [1.0, -np.inf, 2.0, 0.5]], requires_grad=True)
        x.logcumsumexp(1)[:, 2:].sum().backward()
        y = torch.randn(5, dtype=torch.float64, requires_grad=True)
        return x.grad[:, 2:], torch.autograd.gradgradcheck(lambda item: item.logcumsumexp(0), y)

    agree(program)


def test_as_strided_scatter_has_the_gradient_that_pytorchs_values_imply():
    def scatter(input, src):
        return input.as_strided_scatter(src, (2,), (2,), 1)

    arrays = np.random.default_rng(0).standard_normal(5), np.ones(2)
    ours = torchshim.autograd.functional.jacobian(lambda x: scatter(x, torchshim.tensor(arrays[1])),
                                                  torchshim.tensor(arrays[0]))
    x, src = map(pytorch.tensor, arrays)
    assert ours.tolist() == [(scatter(x + step, src) - scatter(x, src)).round().tolist() for step in pytorch.eye(5)]


@pytest.mark.usefixtures("executor")
def test_the_norm_of_one_element_neither_overflows_nor_vanishes():
    agree(lambda torch: torch.tensor([[-3e-23], [3e30], [2.0]]).norm(dim=1), (1e-6, 0))
