"""Initializers give PyTorch's numbers for one seed, and leave the generator where PyTorch does."""

import pytest

from testing.oracle import agree, fail_alike

CALLS = [
    ("uniform_", (5,), (-1, 2)), ("normal_", (4, 6), (1, 2)), ("constant_", (2,), (3.5,)), ("ones_", (2,), ()),
    ("zeros_", (2,), ()), ("eye_", (2, 3), ()), ("dirac_", (6, 2, 3, 2), (2,)), ("dirac_", (2, 3, 3), ()),
    ("xavier_uniform_", (3, 4, 2), (2,)), ("xavier_normal_", (3, 4), ()), ("kaiming_uniform_", (3, 4, 2), (0.3,)),
    ("kaiming_normal_", (3, 4, 2), (0, "fan_out", "relu")), ("orthogonal_", (3, 2, 4), (2,)),
    ("orthogonal_", (5, 3), ()), ("sparse_", (6, 3), (0.4,)), ("trunc_normal_", (8, 8), (0, 0.02)),
    ("trunc_normal_", (8, 8), ()), ("trunc_normal_", (9,), (0, 1, -0.39, 0.39)),
    ("trunc_normal_", (9,), (0, 1, -0.38, 0.38)), ("trunc_normal_", (4, 5), (1, 2, 4, 7)), ("trunc_normal_", (), ()),
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name, shape, arguments", CALLS)
def test_values(name, shape, arguments, dtype):
    def program(torch):
        weight = torch.empty(shape, dtype=getattr(torch, dtype), requires_grad=True)
        return getattr(torch.nn.init, name)(weight, *arguments) is weight, weight, weight.is_leaf, torch.rand(2)

    agree(program)


@pytest.mark.parametrize("name, shape, arguments", CALLS)
def test_meta_tensors_draw_nothing(name, shape, arguments):
    agree(lambda torch: (getattr(torch.nn.init, name)(torch.empty(shape, device="meta"), *arguments).shape[:],
                         torch.rand(2)))


@pytest.mark.parametrize("name", ["uniform", "normal", "constant", "eye", "dirac", "xavier_uniform", "xavier_normal",
                                  "kaiming_uniform", "kaiming_normal", "orthogonal", "sparse"])
def test_deprecated_spellings(name):
    _, shape, arguments = next(call for call in CALLS if call[0] == f"{name}_")

    def program(torch):
        with pytest.warns(FutureWarning):
            return getattr(torch.nn.init, name)(torch.empty(shape), *arguments)

    agree(program)


@pytest.mark.parametrize("name", ["uniform_", "trunc_normal_", "kaiming_normal_", "xavier_uniform_", "orthogonal_"])
def test_own_generator(name):
    agree(lambda torch: (getattr(torch.nn.init, name)(torch.empty(3, 3), generator=torch.Generator().manual_seed(5)),
                         torch.rand(2)))


def test_gains():
    names = ["linear", "conv2d", "conv_transpose1d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
    agree(lambda torch: [torch.nn.init.calculate_gain(name, slope) for name in names for slope in (None, 0.2)])


@pytest.mark.parametrize("misuse", [
    lambda init, x: init.calculate_gain("gelu"), lambda init, x: init.calculate_gain("leaky_relu", True),
    lambda init, x: init.eye_(x), lambda init, x: init.dirac_(x), lambda init, x: init.dirac_(x.view(3, 1, 1), 2),
    lambda init, x: init.xavier_normal_(x), lambda init, x: init.kaiming_normal_(x[None], mode="both"),
    lambda init, x: init.orthogonal_(x), lambda init, x: init.sparse_(x, 0.5)])
def test_misuse(misuse):
    fail_alike(lambda torch: misuse(torch.nn.init, torch.empty(3)))


@pytest.mark.parametrize("call", [
    lambda torch, weight: torch.nn.init.normal_(weight), lambda torch, weight: torch.nn.init.zeros_(weight),
    lambda torch, weight: torch.nn.init.constant_(weight, 1), lambda torch, weight: weight.numel(),
])
def test_a_lazy_weight_is_not_silently_left_as_it_is(call):
    fail_alike(lambda torch: call(torch, torch.nn.LazyLinear(2).weight), "uninitialized")
