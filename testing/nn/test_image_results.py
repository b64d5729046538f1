"""The strides of what layers on images return, and its dtype under autocast."""
# pylint: disable=missing-function-docstring

import pytest

from testing.oracle import agree

LAYERS = [
    lambda nn: nn.Conv2d(4, 6, 3), lambda nn: nn.ConvTranspose2d(4, 6, 3), lambda nn: nn.BatchNorm2d(4),
    lambda nn: nn.BatchNorm2d(4).eval(), lambda nn: nn.InstanceNorm2d(4), lambda nn: nn.GroupNorm(2, 4),
    lambda nn: nn.LayerNorm(8), lambda nn: nn.MaxPool2d(2), lambda nn: nn.AvgPool2d(2), lambda nn: nn.LPPool2d(2, 2),
    lambda nn: nn.AdaptiveAvgPool2d(4), lambda nn: nn.AdaptiveMaxPool2d(4), lambda nn: nn.Upsample(scale_factor=2),
    lambda nn: nn.ZeroPad2d(1), lambda nn: nn.ReflectionPad2d(1), lambda nn: nn.CircularPad2d(1),
    lambda nn: nn.PixelUnshuffle(2), lambda nn: nn.ChannelShuffle(2),
]


@pytest.mark.parametrize("build", LAYERS)
def test_strides_of_the_result(build):
    def program(torch):
        layer, x = build(torch.nn), torch.rand(2, 8, 8, 4, requires_grad=True)
        output = layer(x.permute(0, 3, 1, 2))
        output.backward(torch.rand(output.shape))
        return output, x.grad, output.stride(), layer(x.permute(0, 3, 2, 1)).stride()

    agree(program)


@pytest.mark.parametrize("build", [
    *LAYERS, lambda nn: nn.ReplicationPad2d(1), lambda nn: nn.ReflectionPad3d(1), lambda nn: nn.ReplicationPad3d(1),
    lambda nn: nn.MaxPool3d(2), lambda nn: nn.AvgPool3d(2), lambda nn: nn.AdaptiveAvgPool3d(2),
    lambda nn: nn.AdaptiveMaxPool3d(2), lambda nn: nn.FractionalMaxPool2d(2, 3), lambda nn: nn.LocalResponseNorm(2),
    lambda nn: nn.LPPool3d(2, 2), lambda nn: nn.Unfold(2), lambda nn: nn.RMSNorm(8)])
def test_dtype_of_the_result_under_autocast(build):
    def program(torch):
        with torch.autocast("cpu"):
            return build(torch.nn)(torch.rand(2, 4, 8, 8).bfloat16()).dtype

    agree(program)


def test_a_channels_last_weight_decides_too():
    agree(lambda torch: torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last)(torch.rand(2, 3, 5, 5)).stride())
