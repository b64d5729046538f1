"""Activations and softmax: their layers, their corners and their in-place forms."""

import math

import pytest

from testing.nn.layer_runs import layer_agrees
from testing.oracle import agree, agree_with_gradients, fail_alike

CORNERS = [-100.0, -6.0, -3.0, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 3.0, 6.0, 20.0, 100.0]
LAYERS = {
    "ReLU": (), "ReLU6": (), "LeakyReLU": (0.2,), "PReLU": (), "ELU": (0.5,), "CELU": (2.0,), "SELU": (), "GELU": (),
    "SiLU": (), "Mish": (), "Hardtanh": (-0.5, 3.0), "Hardsigmoid": (), "Hardswish": (), "Hardshrink": (),
    "Softshrink": (1.0,), "Softplus": (2.0, 6.0), "Softsign": (), "Tanhshrink": (), "Tanh": (), "Sigmoid": (),
    "LogSigmoid": (), "Threshold": (0.5, -2.0), "RReLU": (0.1, 0.4), "Softmax": (0,), "LogSoftmax": (0,),
    "Softmin": (0,),
}


@pytest.mark.usefixtures("executor")
def test_values_and_gradients_at_corners_and_extremes():
    def program(torch):
        results = {}
        for name, arguments in LAYERS.items():
            layer, x = getattr(torch.nn, name)(*arguments).eval(), torch.tensor(CORNERS, requires_grad=True)
            y = layer(x)
            y.backward(torch.linspace(1, 2, len(CORNERS)))
            results[repr(layer)] = torch.cat([y, x.grad, layer(torch.tensor([math.nan]))])
        return list(results), torch.stack(list(results.values()))

    agree(program)


@pytest.mark.parametrize("name", ["ReLU", "ReLU6", "LeakyReLU", "ELU", "CELU", "SELU", "SiLU", "Mish", "Hardtanh",
                                  "Hardsigmoid", "Hardswish", "RReLU"])
def test_inplace_layer_writes_its_input(name):
    def call(_, layer, x):
        hidden = x * 4
        return layer(hidden) is hidden, hidden

    layer_agrees(lambda nn: getattr(nn, name)(inplace=True).eval(), (9,), call=call)


def test_inplace_and_top_level_functions():
    def function(torch, x):
        F = torch.nn.functional
        calls = [F.relu_, F.elu_, F.selu_, F.celu_, F.leaky_relu_, F.hardtanh_, F.rrelu_, torch.relu_, torch.selu_,
                 torch.celu_, torch.rrelu_, torch.Tensor.relu_, lambda t: F.threshold_(t, 0.1, 2),
                 lambda t: torch.threshold_(t, 0.1, 2), lambda t: F.threshold(t, 0.1, 2, inplace=True)]
        written = [x * 2 for _ in calls]
        assert all(call(item) is item for call, item in zip(calls, written))
        slope = torch.tensor([0.1, 0.2, 0.3])
        return [*written, torch.relu(x), x.relu(), torch.selu(x), torch.celu(x, 2), torch.rrelu(x), x.prelu(slope),
                torch.prelu(x, slope), torch.threshold(x, 0, 1), torch.hardshrink(x), x.hardshrink(0.2), F.tanh(x),
                F.sigmoid(x), F.softmax(x), F.log_softmax(x, 0, dtype=torch.float64), x.softmax(0), x.log_softmax(1),
                torch.special.softmax(x, 1), torch.special.log_softmax(x, 1)]

    with pytest.warns(UserWarning, match="was given no dim"):
        agree_with_gradients(function, (2, 3))


@pytest.mark.parametrize("name", ["gelu", "silu", "mish", "elu", "softplus", "logsigmoid", "softmax", "log_softmax"])
def test_second_derivative(name):
    def function(torch, x):
        y = getattr(torch.nn.functional, name)(x, *[1] * name.endswith("softmax"))
        return torch.autograd.grad(y.square().sum(), x, create_graph=True)

    agree_with_gradients(function, (2, 3))


@pytest.mark.usefixtures("executor")
def test_softmax_of_infinite_and_large_rows():
    def program(torch):
        rows = torch.tensor([[-math.inf, 0, 1], [-math.inf] * 3, [math.inf, 0, 0], [1e4, 1e4, -1e4]])
        long = torch.zeros(2, 5000)
        long[0, 4500] = math.nan
        return rows.softmax(1), rows.log_softmax(1), long.softmax(1), long.bfloat16().softmax(1)

    agree(program)


def test_layers_over_channels():
    layer_agrees(lambda nn: nn.Sequential(nn.PReLU(4, 0.1), nn.GLU(1), nn.GELU("tanh"), nn.Softmax2d()), (2, 4, 3, 2))


@pytest.mark.parametrize("program", [
    lambda torch: torch.nn.functional.gelu(torch.ones(2), approximate="fast"),
    lambda torch: torch.ones(2, dtype=torch.int64).softmax(0),
    lambda torch: torch.ones(2).softmax(1),
    lambda torch: torch.nn.functional.glu(torch.ones(3)),
    lambda torch: torch.nn.PReLU(2)(torch.ones(2, 3)),
    lambda torch: torch.nn.Hardtanh(1, 0),
    lambda torch: torch.nn.ReLU(True)(torch.ones(2, requires_grad=True)),
])
def test_bad_input(program):
    fail_alike(program)


@pytest.mark.usefixtures("executor")
@pytest.mark.parametrize("name", "sigmoid softplus logsigmoid silu mish elu selu celu gelu tanh softsign".split())
def test_two_derivatives_agree_far_in_the_tails_and_at_zero(name):
    def program(torch):
        x = torch.tensor([-200.0, -90.0, -20.0, 0.0, 20.0, 90.0, 200.0], requires_grad=True)
        y = getattr(torch.nn.functional, name)(x)
        (first,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        return y, first, torch.autograd.grad(first.sum(), x)[0]

    agree(program)
