"""Padding, resizing, sampling and rearranging images, in what PyTorch's databases leave out."""
# pylint: disable=missing-function-docstring

import itertools
import math

import pytest

import torchshim
from testing.oracle import agree, agree_with_gradients, fail_alike
from torchshim._engine.runtime.policy import using_executor

FILTERS = [("bilinear", False), ("bicubic", False), ("bilinear", True), ("bicubic", True), ("lanczos", True)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_nearest_picks_the_same_pixels_at_near_ties(mode, dtype):
    def program(torch):
        rows = [torch.arange(size, dtype=getattr(torch, dtype))[None, None] for size in (2, 14, 26, 30)]
        settings = [*({"size": size} for size in (3, 22, 41, 46, 82)),
                    *({"scale_factor": factor} for factor in (0.7, 1.02, 1.1, 2.02, 10 / 3))]
        images = [*rows, *(row[None].expand(1, 1, 2, -1).contiguous() for row in rows)]
        return [torch.nn.functional.interpolate(x, mode=mode, **one) for x, one in itertools.product(images, settings)]

    with using_executor("interpret"):
        agree(program)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("mode, antialias", FILTERS)
def test_filters_at_uneven_factors(mode, antialias):
    agree_with_gradients(lambda torch, x: [torch.nn.functional.interpolate(x, None, factors, mode, antialias=antialias)
                                           for factors in ((0.23, 1.7), (1.15, 0.6))], (1, 2, 14, 9))


@pytest.mark.parametrize("mode, antialias", FILTERS)
def test_a_factor_that_leaves_the_size_as_it_is(mode, antialias):
    def resize(torch, x):
        return torch.nn.functional.interpolate(x, None, (1.05, 0.6), mode, antialias=antialias)

    agree(lambda torch: resize(torch, torch.rand(1, 2, 14, 9)))
    # PyTorch's own gradient fails this with antialias, so the reference is the identity <Ax, y> = <x, A'y>.
    x = torchshim.rand(1, 2, 14, 9, requires_grad=True)
    product = (resize(torchshim, x) * torchshim.rand(14, 5)).sum()
    product.backward()
    assert (x * x.grad).sum().item() == pytest.approx(product.item(), rel=1e-5)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("mode, antialias", FILTERS)
def test_bytes_are_resized_to_the_same_bytes(mode, antialias):
    agree(lambda torch: torch.nn.functional.interpolate(torch.randint(256, (1, 3, 23, 9), dtype=torch.uint8), (7, 20),
                                                        mode=mode, antialias=antialias))


@pytest.mark.usefixtures("executor")
def test_a_nan_only_reaches_its_neighbours():
    def program(torch):
        x = torch.rand(1, 1, 8, 8)
        x[0, 0, 4, 3] = math.nan
        return torch.nn.functional.interpolate(x, scale_factor=2, mode="bilinear")

    agree(program)


@pytest.mark.usefixtures("executor")
def test_second_derivative_of_resizing():
    agree_with_gradients(lambda torch, x: torch.autograd.grad(torch.nn.functional.interpolate(
        x, (7, 3), mode="bilinear").sin().sum(), x, create_graph=True), (1, 2, 4, 5), dtype="float64")


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("build, shape", [
    (lambda nn: nn.Upsample((3, 5, 2), mode="trilinear"), (1, 2, 2, 3, 4)),
    (lambda nn: nn.Upsample(scale_factor=(0.5, 1.5), mode="area", recompute_scale_factor=True), (1, 2, 5, 3)),
    (lambda nn: nn.UpsamplingNearest2d(scale_factor=2), (1, 2, 2, 3)),
    (lambda nn: nn.UpsamplingBilinear2d(5), (1, 2, 2, 3)),
    (lambda nn: nn.Unfold((2, 3), 2, 1, (1, 2)), (2, 5, 6)),
    (lambda nn: nn.Fold((5, 6), (2, 3), 2, 1, (1, 2)), (2, 12, 10)),
    (lambda nn: nn.Fold((5, 6), 2, stride=2), (8, 6)),
    (lambda nn: nn.PixelShuffle(2), (8, 2, 3)),
    (lambda nn: nn.PixelUnshuffle(2), (2, 1, 4, 6)),
    (lambda nn: nn.ChannelShuffle(2), (2, 6, 3)),
    (lambda nn: nn.ReflectionPad1d((-3, 4)), (2, 6)),
    (lambda nn: nn.ReplicationPad1d((3, -2)), (2, 6)),
    (lambda nn: nn.CircularPad1d((-2, 3)), (2, 6)),
])
def test_layers(build, shape):
    agree_with_gradients(lambda torch, x: build(torch.nn)(x), shape)
    agree(lambda torch: repr(build(torch.nn)))


@pytest.mark.usefixtures("executor")
def test_other_spellings():
    def call(torch, x):
        F = torch.nn.functional
        return (F.upsample(x, 5, mode="bicubic"), F.upsample_nearest(x, 5), F.upsample_bilinear(x, None, 2),
                torch.pixel_shuffle(x, 2), torch.pixel_unshuffle(x, 2), torch.channel_shuffle(x, 2),
                torch.native_channel_shuffle(x.detach(), 2), F.native_channel_shuffle(x.detach(), 4),
                F.fold(x[0], (2, 5), 2))

    with pytest.warns(UserWarning, match="deprecated"):
        agree_with_gradients(call, (1, 4, 4, 4))


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("size, align_corners", [((2, 3, 4, 1), True), ((2, 1, 2, 3, 4), False)])
def test_affine_grids(size, align_corners):
    def call(torch, theta, x):
        grid = torch.nn.functional.affine_grid(theta, size, align_corners)
        return (torch.affine_grid_generator(theta, size, align_corners),
                torch.grid_sampler(x, grid, 0, 2, align_corners),
                (torch.grid_sampler_2d if len(size) == 4 else torch.grid_sampler_3d)(x, grid, 0, 0, align_corners))

    agree_with_gradients(call, (2, len(size) - 2, len(size) - 1), (2, 2, *(3,) * (len(size) - 2)))


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_sampling_exactly_at_pixels_and_edges(padding):
    def call(torch, x, noise):
        grid = noise - noise.detach() + torch.randint(-6, 7, noise.shape) / 2
        return [torch.nn.functional.grid_sample(x, grid, mode, padding, True) for mode in ("bilinear", "nearest")]

    agree_with_gradients(call, (1, 2, 3, 5), (1, 8, 8, 2))


@pytest.mark.parametrize("call", [
    lambda F, x: F.interpolate(x),
    lambda F, x: F.interpolate(x, 2, 2),
    lambda F, x: F.interpolate(x, (2, 2, 2)),
    lambda F, x: F.interpolate(x, 2.5),
    lambda F, x: F.interpolate(x, 0),
    lambda F, x: F.interpolate(x, 2, align_corners=True),
    lambda F, x: F.interpolate(x, 2, antialias=True),
    lambda F, x: F.interpolate(x, 2, mode="linear"),
    lambda F, x: F.interpolate(x, 2, mode="lanczos"),
    lambda F, x: F.interpolate(x.long(), 2),
    lambda F, x: F.pad(x, (1, 1, 1)),
    lambda F, x: F.pad(x, (-3, -3)),
    lambda F, x: F.pad(x, (1, 1), "reflect"),
    lambda F, x: F.pad(x, (5, 0, 0, 0), "reflect"),
    lambda F, x: F.pad(x, (6, 0, 0, 0), "circular"),
    lambda F, x: F.pad(x, (1, 1, 1, 1), "replicate", 2),
    lambda F, x: F.pad(x, (1, 1, 1, 1), "mirror"),
    lambda F, x: F.pad(x.byte(), (1, 1), value=300),
    lambda F, x: F.pad(x.half(), (1, 1), value=-1e9),
    lambda F, x: F.unfold(x, 6),
    lambda F, x: F.fold(x[0], 4, 2),
    lambda F, x: F.pixel_shuffle(x, 2),
    lambda F, x: F.pixel_unshuffle(x, 2),
    lambda F, x: F.channel_shuffle(x, 2),
    lambda F, x: F.grid_sample(x, x, align_corners=True),
    lambda F, x: F.grid_sample(x, x[..., :2].double(), align_corners=True),
    lambda F, x: F.grid_sample(x, x[..., :2], "linear"),
    lambda F, x: F.affine_grid(x[0], x.shape, True),
])
def test_bad_input_is_refused(call):
    fail_alike(lambda torch: call(torch.nn.functional, torch.ones(2, 3, 5, 5)))
