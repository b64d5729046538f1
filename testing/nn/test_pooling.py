"""Pooling, in what PyTorch's databases leave out."""
# pylint: disable=missing-function-docstring

import math

import pytest

from testing.oracle import agree, agree_with_gradients, fail_alike

pytestmark = pytest.mark.usefixtures("executor")

MAXIMA = {
    "tiled": lambda F, x: F.max_pool2d(x, 2),
    "overlapping": lambda F, x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "dilated": lambda F, x: F.max_pool2d(x, (2, 3), 1, 1, 2),
    "large": lambda F, x: F.max_pool2d(x, 6, 1, 2),
    "global": lambda F, x: F.adaptive_max_pool2d(x, 1),
    "adaptive": lambda F, x: F.adaptive_max_pool2d_with_indices(x, (4, None)),
    "indices": lambda F, x: F.max_pool2d_with_indices(x, 3, 2, 1),
    "fractional": lambda F, x: F.fractional_max_pool2d_with_indices(x, 2, (4, 3)),
}


@pytest.mark.parametrize("name", MAXIMA)
def test_the_gradient_goes_to_the_first_maximum_or_the_last_nan(name):
    def call(torch, x):
        levels = torch.randint(3, x.shape).float()
        levels[:, 1], levels[:, 2, 2:4, 3] = -math.inf, math.nan
        return MAXIMA[name](torch.nn.functional, x - x.detach() + levels)

    agree_with_gradients(call, (2, 3, 7, 8))


def test_a_nan_survives_in_a_large_input():
    def program(torch):
        x = torch.rand(2, 8, 32, 32)
        x[1, 3, 7, 9] = math.nan
        return [MAXIMA[name](torch.nn.functional, x) for name in ("tiled", "overlapping", "global")]

    agree(program)


@pytest.mark.parametrize("pool", [MAXIMA["tiled"], MAXIMA["overlapping"], lambda F, x: F.avg_pool2d(x, 3, 2, 1),
                                  lambda F, x: F.adaptive_avg_pool2d(x, (3, 4))])
def test_second_derivatives(pool):
    agree_with_gradients(lambda torch, x: torch.autograd.grad(
        pool(torch.nn.functional, x).sin().sum(), x, create_graph=True), (1, 2, 5, 6), dtype="float64")


def test_other_spellings():
    def call(torch, x):
        F, rows = torch.nn.functional, x[0, 0]
        return (torch.max_pool1d(rows, 2), torch.max_pool2d(x, 2), torch.max_pool3d(x, 2), torch.avg_pool1d(rows, 2),
                torch.adaptive_avg_pool1d(rows, 3), *torch.adaptive_max_pool1d(rows, 3),
                *torch.max_pool1d_with_indices(rows, 2), *F.max_pool1d_with_indices(rows, 3),
                *F.max_pool3d_with_indices(x, 2), *F.adaptive_max_pool1d_with_indices(rows, 2),
                *F.adaptive_max_pool3d_with_indices(x, 3),
                *F.fractional_max_pool3d_with_indices(x, 2, output_ratio=0.5))

    agree_with_gradients(call, (2, 4, 5, 6))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unpooling_overlapping_windows(rank):
    def call(torch, x):
        unpool = (torch.nn.MaxUnpool1d, torch.nn.MaxUnpool2d, torch.nn.MaxUnpool3d)[rank - 1](3, 2)
        return unpool(*getattr(torch.nn, f"MaxPool{rank}d")(3, 2, return_indices=True)(x), x.shape), repr(unpool)

    agree_with_gradients(lambda torch, x: call(torch, x)[0], (2, 2, *(6,) * rank))
    agree(lambda torch: call(torch, torch.zeros(2, 2, *(6,) * rank))[1])


@pytest.mark.parametrize("power", [1, 1.5, 2, math.inf, -math.inf])
def test_power_pooling_with_zeros_and_partial_windows(power):
    agree_with_gradients(lambda torch, x: torch.nn.functional.lp_pool1d(x.relu(), power, 2, ceil_mode=True), (4, 9))


@pytest.mark.parametrize("count, shape, size", [(2, (4, 5), 1), (2, (2, 2, 3, 4, 5), (1, 1)), (3, (3, 4, 5), 1),
                                                (3, (2, 2, 2, 3, 4, 5), 1)])
def test_averaging_to_one_element_takes_any_leading_dimensions(count, shape, size):
    agree_with_gradients(lambda torch, x: getattr(torch.nn.functional, f"adaptive_avg_pool{count}d")(x, size), shape)


def test_an_infinity_stays_in_its_adaptive_windows():
    def program(torch):
        x = torch.rand(1, 1, 7, 40)
        x[0, 0, 1, 5] = math.inf
        return torch.nn.functional.adaptive_avg_pool2d(x, (5, 3))

    agree(program)


@pytest.mark.parametrize("call", [
    lambda nn, x: nn.MaxPool2d(6)(x),
    lambda nn, x: nn.MaxPool2d(2, padding=2)(x),
    lambda nn, x: nn.MaxPool2d(2.0)(x),
    lambda nn, x: nn.MaxPool1d(2)(x),
    lambda nn, x: nn.AvgPool2d(2, 0)(x),
    lambda nn, x: nn.AvgPool2d(2)(x.byte()),
    lambda nn, x: nn.AdaptiveAvgPool2d((2, 2))(x[0, 0]),
    lambda nn, x: nn.AdaptiveAvgPool2d(2)(x[0, 0]),
    lambda nn, x: nn.LPPool2d(0, 2)(x),
    lambda nn, x: nn.MaxUnpool2d(2)(x, x.long() * 100),
    lambda nn, x: nn.MaxUnpool2d(2)(x, x.int()),
    lambda nn, x: nn.MaxUnpool2d(2)(x, x.long(), (20, 20)),
    lambda nn, x: nn.FractionalMaxPool2d(2, 5)(x),
    lambda nn, x: nn.FractionalMaxPool2d(2),
    lambda nn, x: nn.FractionalMaxPool2d(2, output_ratio=1.5),
])
def test_bad_input_is_refused(call):
    fail_alike(lambda torch: call(torch.nn, torch.ones(2, 3, 5, 5)))


def test_power_average_pooling_in_two_and_three_dimensions():
    agree_with_gradients(lambda torch, x: (torch.nn.functional.lp_pool2d(x, 2, 2),
                                           torch.nn.functional.lp_pool3d(x, 4, 2, 1)), (2, 3, 4, 5))
