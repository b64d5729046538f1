"""`nn.grad`."""

import pytest

from testing.oracle import agree, agree_with_gradients, submodule

OPTIONS = {"stride": 2, "padding": 1, "groups": 2}


@pytest.mark.parametrize("count", [1, 2, pytest.param(3, marks=pytest.mark.thorough)])
def test_gradients_and_their_own_gradients(count):
    def both(torch, input, weight, grad):
        tools = submodule(torch, "nn.grad")
        return (getattr(tools, f"conv{count}d_input")(input.shape, weight, grad, **OPTIONS),
                getattr(tools, f"conv{count}d_weight")(input, weight.shape, grad, **OPTIONS))

    agree_with_gradients(both, (2, 4, *[6] * count), (6, 2, *[3] * count), (2, 6, *[3] * count))


def test_use_in_a_backward_pass():
    def program(torch):
        weight = torch.randn(2, 3, 3, 3, requires_grad=True)
        with torch.no_grad():
            return torch.nn.grad.conv2d_input((1, 3, 5, 5), weight, torch.randn(1, 2, 3, 3)), weight.grad

    agree(program)
