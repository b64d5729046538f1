"""The places where XLA or NumPy would silently differ from PyTorch, and the engine's own transformations."""

import numpy as np
import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients
from torchshim._engine.runtime import policy

pytestmark = pytest.mark.usefixtures("executor")
EXACT = (0, 0)


@pytest.mark.parametrize("size", [1000, 4096, 100_000])
def test_extremes_keep_nan(size):
    def program(torch):
        values = torch.rand(size)
        values[size // 2] = float("nan")
        return values.max(), values.min(), values.view(-1, 8).amax(0), values.view(8, -1).amin(1), values.relu()

    agree(program)


def test_nan_survives_extremes_next_to_sums_and_products():
    def program(torch):
        values = torch.rand(300, 100)
        values[200, 1] = float("nan")
        return (values.relu().sum(), values.clamp(0.1, 0.9).sum(1), (values @ values.t()).relu()[200],
                torch.minimum(values, values[0]) @ values[:50].t(), values.cummax(0).values.sum(0),
                torch.nn.functional.max_pool2d(values[None], 2), (values - float("inf")).amax(1))

    agree(program)


def test_algebra_does_not_hide_nan_or_overflow():
    def program(torch):
        values = torch.tensor([1.0, float("nan"), float("inf"), 200.0, -200.0])
        return ((values < 0).float() * values, (values < 0) * values, values.exp().log(), values * 0,
                values.exp() * (-values).exp(), values - values, values / values, values * 1e35 / 1e30 / 1e30 * 1e25)

    agree(program)


def test_division_by_a_broadcast_divisor_is_exact():
    def program(torch):
        values = torch.arange(1.0, 200.0)
        return torch.full((64,), 41.0) / 41, values.expand(3, -1) / values, values / torch.tensor(7.0)

    agree(program, EXACT)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16", "int32", "int64", "bool"])
def test_floats_wrap_when_cast_to_integers(dtype):
    agree(lambda torch: torch.tensor([300.0, -1.5, 70000.9, 0.5, -0.0]).to(getattr(torch, dtype)))


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_sixteen_bit_floats_round_after_every_op_and_sum_wide(dtype):
    def program(torch):
        ones = torch.ones(4096, dtype=getattr(torch, dtype))
        return (ones + 1e-4) - ones, ones.sum(), ones.view(-1, 2).sum(0), ones.view(1, -1) @ ones.view(-1, 1)

    agree(program, EXACT)


def test_overflow_does_not_warn(recwarn):
    agree(lambda torch: (torch.tensor([1e38]) * 1e10, torch.zeros(1) / 0, torch.tensor([2 ** 62]) * 4))
    assert not [item for item in recwarn if issubclass(item.category, RuntimeWarning)]


@pytest.mark.parametrize("after", [
    lambda torch, y: y.relu() + y.mean((2, 3), keepdim=True), lambda torch, y: y.flatten(2).transpose(1, 2) * 2,
    lambda torch, y: y.flatten(1) * 2, lambda torch, y: torch.cat([y, y * 2], 1)[:, 1:5, ::2] * 1,
    lambda torch, y: y.view(2, 2, 2, 5, 6).sum(2), lambda torch, y: torch.nn.functional.max_pool2d(y, 3, 2, 1),
    lambda torch, y: torch.nn.functional.pad(y, (1, 0, 2, -1)), lambda torch, y: y.permute(3, 0, 2, 1).amax(0),
    lambda torch, y: y.softmax(1) + y.argmax(1, keepdim=True), lambda torch, y: y.chunk(2, 1)[1] * 1,
])
def test_channels_last_is_carried_through_what_follows_a_convolution(after):
    agree_with_gradients(lambda torch, x, weight: after(torch, torch.nn.functional.conv2d(x, weight, padding=1)),
                         (2, 3, 5, 6), (4, 3, 3, 3))


@pytest.mark.parametrize("weight, options", [((4, 3, 1, 1), {}), ((2, 3, 1, 1), {}), ((4, 3, 1, 1), {"stride": 2}),
                                             ((4, 3, 1, 1), {"padding": 1}), ((6, 1, 1, 1), {"groups": 3}),
                                             ((4, 3, 5, 6), {})])
def test_convolutions_at_the_edge_of_being_a_matrix_product(weight, options):
    agree_with_gradients(lambda torch, x, w: torch.nn.functional.conv2d(x, w, **options), (2, 3, 5, 6), weight)


@pytest.mark.parametrize("rows, inputs, outputs", [(8, 3, 5), (8, 5, 3), (300, 3, 5)])
def test_each_form_of_a_weights_gradient(rows, inputs, outputs):
    agree_with_gradients(lambda torch, x, w: torch.nn.functional.linear(x, w), (rows, inputs), (outputs, inputs))


def test_small_writes_to_a_large_buffer_spare_earlier_copies():
    def program(torch):
        buffer = torch.zeros(100_000, 4)
        buffer[0] = 1.0
        kept, row = buffer.clone(), buffer[1] * 1
        for place in range(1, 4):
            buffer[place] = torch.arange(4.0) * place
        return buffer[:5], kept[:5], row

    with policy.using_executor("auto"):
        agree(program)


def test_large_shared_array_is_read_at_the_call():
    def program(torch):
        array = np.arange(2_000_000, dtype=np.float32).reshape(-1, 4)
        shared = torch.from_numpy(array)
        results = shared[torch.tensor([3, 1])], shared[5:7].clone(), (shared * 2)[:2], shared.flip(0)[:2]
        array[:] = 0
        return results

    agree(program)


def test_storage_stops_being_shared_once_its_array_is_gone():
    tensor = torchshim.ones(3)
    view = tensor.numpy()[1:]
    assert tensor.add_(1).tolist() == [2] * 3 and view.tolist() == [2] * 2
    del view
    assert tensor.add_(1).tolist() == [3] * 3 and tensor._storage.host is None
