"""Convolutions, in what PyTorch's databases leave out."""
# pylint: disable=missing-function-docstring

import random
import tracemalloc

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike
from torchshim._engine.backends.numpy_rules import contractions

pytestmark = pytest.mark.usefixtures("executor")


@pytest.mark.parametrize("mode, padding", [("reflect", (1, 2)), ("replicate", "same"), ("circular", "same")])
def test_padding_modes(mode, padding):
    def call(torch, x):
        return torch.nn.Conv2d(4, 6, (2, 3), padding=padding, dilation=(3, 1), groups=2, padding_mode=mode)(x)

    agree_with_gradients(call, (2, 4, 6, 5))


def test_depthwise_strided_convolution_has_the_gradient_of_its_weight():
    agree_with_gradients(lambda torch, x, w, b: torch.conv2d(x, w, b, 2, 1, 1, 3), (2, 3, 7, 6), (6, 1, 3, 3), (6,))


@pytest.mark.parametrize("dilation, groups", [(1, 1), (2, 1), (2, 4)])
def test_an_infinite_weight_gives_nan_at_the_padding(dilation, groups):
    """In float32 PyTorch does so too for some sizes, and skips the padding for others."""

    def program(torch):
        weight = torch.ones(4, 4 // groups, 3, 3, dtype=torch.float64)
        weight[0, 0, 0, 0] = float("inf")
        return torch.conv2d(torch.ones(2, 4, 8, 8, dtype=torch.float64), weight, None, 1, 2, dilation, groups)

    agree(program)


def test_transposed_convolution_gives_the_requested_size():
    def call(torch, x):
        layer = torch.nn.ConvTranspose2d(4, 6, 3, 3, 1, groups=2, dilation=2)
        return layer(x, output_size=(2, 6, 13, 11)), layer(x[0], (12, 9))

    agree_with_gradients(call, (2, 4, 4, 3))


@pytest.mark.parametrize("executor", ["interpret"], indirect=True)
@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.thorough] * (seed > 7)) for seed in range(150)])
def test_any_mix_of_strides_and_dilations_in_small_pieces(seed, monkeypatch):
    draw = random.Random(seed)
    monkeypatch.setattr(contractions, "_PATCH_ELEMENTS", draw.choice([1, 40, 300, 5000]))
    count, groups = draw.randint(1, 2), draw.randint(1, 2)
    taps, stride, padding, dilation = ([draw.randint(*ends) for _ in range(count)]
                                       for ends in ((1, 4), (1, 6), (0, 4), (1, 4)))
    extra = [draw.randrange(step) * (seed % 2) for step in stride]
    agree_with_gradients(
        lambda torch, x, w: torch.convolution(x, w, None, stride, padding, dilation, seed % 2 == 1, extra, groups),
        (2, 2 * groups, *(draw.randint(13, 16) for _ in taps)), (2 * groups, 2, *taps), dtype="float64")


@pytest.mark.parametrize("executor", ["interpret"], indirect=True)
@pytest.mark.parametrize("layer, shape", [((3, 16, 32, 32), (1, 3, 64, 64)), ((2, 1, 25), (1, 2, 256, 256))],
                         ids=["large stride", "large image"])
def test_scratch_space_stays_small(layer, shape):
    """Unrolled whole, each of these takes 250 MB."""
    images = torchshim.ones(shape, requires_grad=True)
    tracemalloc.start()
    try:
        torchshim.nn.Conv2d(*layer)(images).sum().backward()
        images.grad.sum().item()
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_general_and_time_major_forms():
    def call(torch, x, w, b):
        return (torch.convolution(x, w, b, [2], [1], [1], False, [0], 1),
                torch.convolution(x, w, b, [2], [1], [2], True, [1], 1),
                torch.conv_tbc(x, w, b, 1), torch.nn.functional.conv_tbc(x, w, b))

    agree_with_gradients(call, (5, 3, 3), (3, 3, 3), (3,))


def test_lazy_layers_load_a_checkpoint_before_their_first_call():
    def program(torch):
        nn = torch.nn
        lazy = nn.Sequential(nn.LazyConv1d(4, 3), nn.LazyBatchNorm1d(), nn.LazyConvTranspose1d(2, 2, bias=False))
        lazy.load_state_dict(nn.Sequential(nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4),
                                           nn.ConvTranspose1d(4, 2, 2, bias=False)).state_dict())
        return lazy(torch.rand(2, 3, 6)), repr(lazy)

    agree(program)


@pytest.mark.parametrize("call", [
    lambda nn, x: nn.Conv2d(4, 4, 3)(x),
    lambda nn, x: nn.Conv2d(3, 4, 7)(x),
    lambda nn, x: nn.Conv2d(3, 4, 3)(x.double()),
    lambda nn, x: nn.Conv2d(3, 4, 3)(x[0, 0]),
    lambda nn, x: nn.Conv2d(3, 4, 3, groups=2),
    lambda nn, x: nn.Conv2d(3, 4, 3, 2, "same"),
    lambda nn, x: nn.Conv2d(3, 4, 3, padding="full"),
    lambda nn, x: nn.Conv2d(3, 4, 3, padding_mode="mirror"),
    lambda nn, x: nn.Conv2d(3, 4, 3, stride=1.5)(x),
    lambda nn, x: nn.LazyConv2d(4, 3, groups=2)(x),
    lambda nn, x: nn.LazyConv1d(4, 3)(x),
    lambda nn, x: nn.ConvTranspose2d(3, 4, 3, padding_mode="reflect"),
    lambda nn, x: nn.ConvTranspose2d(3, 4, 3, output_padding=1)(x),
    lambda nn, x: nn.ConvTranspose2d(3, 4, 3, 2)(x, (20, 20)),
])
def test_bad_input_is_refused(call):
    fail_alike(lambda torch: call(torch.nn, torch.ones(2, 3, 5, 5)))
