"""Convolutions, in what PyTorch's databases leave out."""
# pylint: disable=missing-function-docstring

import pytest

from testing.oracle import agree, agree_with_gradients, fail_alike

pytestmark = pytest.mark.usefixtures("executor")


@pytest.mark.parametrize("mode, padding", [("reflect", (1, 2)), ("replicate", "same"), ("circular", "same")])
def test_padding_modes(mode, padding):
    def call(torch, x):
        return torch.nn.Conv2d(4, 6, (2, 3), padding=padding, dilation=(3, 1), groups=2, padding_mode=mode)(x)

    agree_with_gradients(call, (2, 4, 6, 5))


def test_depthwise_strided_convolution_has_the_gradient_of_its_weight():
    agree_with_gradients(lambda torch, x, w, b: torch.conv2d(x, w, b, 2, 1, 1, 3), (2, 3, 7, 6), (6, 1, 3, 3), (6,))


def test_transposed_convolution_gives_the_requested_size():
    def call(torch, x):
        layer = torch.nn.ConvTranspose2d(4, 6, 3, 3, 1, groups=2, dilation=2)
        return layer(x, output_size=(2, 6, 13, 11)), layer(x[0], (12, 9))

    agree_with_gradients(call, (2, 4, 4, 3))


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
