"""The interpreter's short cuts for large arrays: sums as products, and results written over dead operands."""

import math
import tracemalloc

import jax.numpy as jnp
import numpy as np
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients
from torchshim._engine.backends import numpy_rules
from torchshim._engine.ir.program import trace
from torchshim._engine.runtime import policy


@pytest.fixture(autouse=True)
def interpreted():
    with policy.using_executor("interpret"):
        yield


@pytest.mark.parametrize("shape, dims", [((300, 128), 1), ((50, 30, 4, 5), (2, 3)), ((1003, 70), 0),
                                         ((13, 31, 60), (0, 1)), ((40, 200, 9), 1), ((20_000, 2), 0)])
@pytest.mark.parametrize("odd", [0.0, math.inf, math.nan])
def test_sums(shape, dims, odd):
    def program(torch):
        values = torch.rand(shape)
        values.view(-1)[-3] = odd
        return values.sum(dims), values.flip(0).sum(dims), (values.mT.contiguous().mT * 2).sum(dims)

    agree(program)


@pytest.mark.parametrize("function", [
    lambda torch, x: torch.nn.functional.layer_norm(x, (96,)), lambda torch, x: x.softmax(1),
    lambda torch, x: x.log_softmax(0), lambda torch, x: x.var(0), lambda torch, x: x.logsumexp(1),
    lambda torch, x: torch.nn.functional.scaled_dot_product_attention(x[None], x[None] / 8, x[None], is_causal=True)])
def test_kernels_of_many_steps(function):
    agree_with_gradients(function, (200, 96))


def test_only_what_is_dead_and_has_no_view_is_overwritten():
    def function(x):
        viewed, kept = x + 1, x + 2
        view = viewed.T
        return [viewed * 2, view * 3, kept * 4, kept, x * 5]

    array = np.ones((128, 128), np.float32)
    results = numpy_rules.translate(trace(function, [array]))(array)
    assert [np.unique(item).tolist() for item in (*results, array)] == [[4], [6], [12], [3], [5], [1]]


def test_a_chain_of_steps_takes_one_array():
    array = np.ones((512, 512), np.float32)
    run = numpy_rules.translate(trace(lambda x: [jnp.exp(jnp.sin(x + 1) * 2) - x], [array]))
    tracemalloc.start()
    run(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * array.nbytes


def test_erf_is_within_two_units_in_the_last_place():
    points = np.concatenate([np.linspace(-5, 5, 200_001), np.logspace(-44, 0, 5000), [-math.inf, math.inf]])
    x = torchshim.tensor(points, dtype=torchshim.float32)
    actual, expected = x.erf().numpy(), np.array(list(map(math.erf, x.tolist())))
    assert np.all(np.abs(actual - expected) <= 2 * np.spacing(np.abs(expected).astype(np.float32)))
    assert np.abs(actual).max() == 1
    assert np.array_equal(x[:60_000].view(30, 40, 50).permute(2, 0, 1)[::2].erf().numpy(),
                          actual[:60_000].reshape(30, 40, 50).transpose(2, 0, 1)[::2])
    nan, zero = torchshim.tensor([math.nan, -0.0]).erf().tolist()
    assert math.isnan(nan) and math.copysign(1, zero) == -1


def test_every_bfloat16_number_is_widened_as_it_is():
    def program(torch):
        numbers = torch.arange(-1 << 15, 1 << 15).short().repeat(4).view(torch.bfloat16).view(512, 512)
        return [item.float().view(torch.int32) for item in (numbers, numbers.T, numbers[::2, 1::3])]

    agree(program)


def test_xla_reads_a_widened_weight_where_it_lies_and_never_writes_there():
    weight = torchshim.randn(512, 512).bfloat16().float()
    assert weight.isfinite().all()
    array, x = weight._storage.value.data, torchshim.randn(8, 512)
    before = array.copy()
    with policy.using_executor("compile"):
        for _ in range(3):
            assert (x @ weight).isfinite().all()
        assert weight._storage.value.data.unsafe_buffer_pointer() == array.ctypes.data
        for _ in range(4):
            assert weight.mul_(2).isfinite().all()
    assert np.array_equal(array, before) and np.array_equal(weight.numpy(), before * 16)
